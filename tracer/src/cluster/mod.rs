//! Kubernetes: names for pods, their evictions, Events on them, and a look at a whole cluster.
//!
//! Only the `kubernetes` thread talks to the API server. The reporter shares two tables with it:
//! the `store` of pods, which it reads, and the `ledger` of Events, which it writes.

mod api;
pub mod audit;
mod events;
mod evictions;
mod files;
mod ledger;
mod names;
mod notice;
mod objects;
mod owners;
mod store;
mod tenant;
mod watch;

use anyhow::Result;

use self::api::Api;
pub use self::events::EventSink;
pub use self::evictions::Evictions;
pub use self::names::Names;
pub use self::notice::PodEvents;
use self::store::Store;
pub use self::tenant::tenant_view;
use crate::net;

/// A running watch of one node's pods.
#[derive(Clone)]
pub struct Cluster(Store);

impl Cluster {
    /// Does not wait for the API server, which may be away.
    pub fn watch(node: &str, wanted: PodEvents, evictions: Evictions) -> Result<(Self, EventSink)> {
        let runtime = net::runtime()?;
        let api = runtime.block_on(Api::configure())?;
        let (store, sink) = (Store::default(), EventSink::new(wanted));
        runtime.spawn(owners::follow(api.clone(), store.clone()));
        runtime.spawn(sink.clone().deliver(api.clone(), node.into()));
        net::spawn(
            "kubernetes",
            runtime,
            watch::follow(api, store.clone(), node.into(), evictions),
        )?;
        Ok((Self(store), sink))
    }

    pub fn names(&self) -> Names {
        Names::with_store(self.0.clone())
    }

    pub fn is_watching(&self) -> bool {
        self.0.is_current()
    }
}

#[cfg(test)]
mod tests;

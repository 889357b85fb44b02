//! Kubernetes: names for pods, their evictions, Events on them, and a look at a whole cluster.
//!
//! Only tasks on the network's thread talk to the API server. The pipeline shares two tables with
//! them: the `store` of pods, which it reads, and the `pending_events`, which it writes.

#[cfg(feature = "kubernetes")]
pub mod audit;
#[cfg(feature = "kubernetes")]
mod connection;
#[cfg(feature = "kubernetes")]
mod events;
mod evictions;
mod files;
mod manager;
mod names;
mod notice;
mod objects;
#[cfg(feature = "kubernetes")]
mod owners;
mod pending_events;
mod privacy;
mod store;
mod tenant;
#[cfg(feature = "kubernetes")]
mod watch;

use anyhow::Result;

use self::files::LogFolder;
use self::names::PodNames;
pub use self::notice::PodEvents;
use self::store::Store;
use super::{eviction_message, talos};
use crate::delivery::Sink;
use crate::event::KillerKind;
use crate::host::Procfs;
use crate::incident::Incident;
use crate::inspector::Handler;
use crate::platforms::platform::{Agent, LivePlatform, Platforms, Tracker};

#[derive(Default)]
pub struct Options {
    /// Whether to watch this node's pods on the API server, and write Events.
    pub uses_api: bool,
    pub pod_events: PodEvents,
}

pub struct Kubernetes {
    options: Options,
    store: Store,
}

impl Kubernetes {
    pub fn new(options: Options) -> Self {
        Self {
            options,
            store: Store::default(),
        }
    }
}

impl LivePlatform for Kubernetes {
    fn killer(&self, signal: &Incident) -> Option<KillerKind> {
        talos::is_its_kill(signal).then_some(KillerKind::Talos)
    }

    fn keeps_contents_private(&self, cgroup: &str) -> bool {
        self.options.uses_api && privacy::keeps_contents_private(&self.store, cgroup)
    }

    fn tenant_view(&self, incident: &Incident) -> Option<Incident> {
        tenant::view(incident)
    }

    fn inspector_handlers(&self) -> Vec<Handler> {
        vec![Handler::of::<LogFolder>()]
    }

    fn tracker(&self, _: &Procfs, all: &Platforms) -> Option<Box<dyn Tracker>> {
        Some(Box::new(PodNames {
            logs: LogFolder("/var/log".into()),
            files_wait: names::FILES_WAIT,
            store: self.store.clone(),
            uses_api: self.options.uses_api,
            platforms: all.clone(),
        }))
    }

    /// Does not wait for the API server, which may be away.
    fn connect(&self, agent: &Agent) -> Result<Vec<Box<dyn Sink>>> {
        if !self.options.uses_api {
            return Ok(Vec::new());
        }
        #[cfg(feature = "kubernetes")]
        return connection::start(self.options.pod_events, &self.store, agent);
        #[cfg(not(feature = "kubernetes"))]
        anyhow::bail!(
            "can't watch the pods of {}: this oomwhy was built without the feature `kubernetes`",
            agent.node
        )
    }
}

#[cfg(test)]
#[cfg(feature = "kubernetes")]
mod tests;

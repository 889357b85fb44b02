//! Starts the tasks that talk to the API server.

use anyhow::Result;

use super::events::EventSink;
use super::evictions::Evictions;
use super::notice::PodEvents;
use super::store::Store;
use super::{owners, watch};
use crate::delivery::{Sink, network};
use crate::platforms::kubernetes::access::Access;
use crate::platforms::kubernetes::api::Api;
use crate::platforms::platform::Agent;

pub fn start(pod_events: PodEvents, store: &Store, agent: &Agent) -> Result<Vec<Box<dyn Sink>>> {
    let runtime = network::runtime()?;
    let api = runtime.block_on(Api::configure(&Access::default()))?;
    let sink = EventSink::new(pod_events, agent.platforms.clone());
    let evictions = Evictions::new(agent.history_folder.clone(), agent.post.clone());
    runtime.spawn(owners::follow(api.clone(), store.clone()));
    runtime.spawn(sink.clone().deliver(api.clone(), agent.node.clone()));
    runtime.spawn(watch::follow(
        api,
        store.clone(),
        agent.node.clone(),
        evictions,
    ));
    Ok(vec![Box::new(sink)])
}

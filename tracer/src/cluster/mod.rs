//! `--cluster`: one question to every agent of a Kubernetes cluster, by `pods/exec`.
//!
//! The caller will `ask` each agent's container to run `oomwhy answer COMMAND QUESTION`. That process
//! shares the agent's memory limit, so its `reply` is only streamed. The `protocol` is between the two.

#[cfg(feature = "kubernetes")]
mod ask;
#[cfg(target_os = "linux")]
mod bounds;
mod options;
mod protocol;
#[cfg(target_os = "linux")]
mod reply;
mod silence;

use std::path::Path;

use anyhow::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;

#[cfg(feature = "kubernetes")]
pub use self::ask::ask;
pub use self::options::Cluster;
pub use self::protocol::{ANSWER, Command};
#[cfg(target_os = "linux")]
pub use self::reply::{Picker, Reply, answer};
pub use self::silence::Silence;
use crate::history::{self, Consumer};

#[cfg(not(feature = "kubernetes"))]
pub fn ask<Learned>(
    _: &Cluster,
    _: Command,
    _: &impl Serialize,
    _: impl Fn(&str) -> bool,
    _: impl FnMut(&str, crate::input::Input, Learned) -> Result<()>,
) -> Result<Silence> {
    anyhow::bail!("--cluster: this oomwhy was built without the feature `kubernetes`")
}

/// Gives the `consumer` the events that each node picks from its history, and what it learned from the
/// rest. Also returns whether all that the nodes sent could be read.
pub fn read_histories<C: Consumer, Learned: DeserializeOwned + Send>(
    cluster: &Cluster,
    (command, question): (Command, &(impl Serialize + Sync)),
    is_wanted: impl Fn(&str) -> bool + Sync,
    consumer: &mut C,
    learn: impl Fn(&mut C, &str, Learned),
) -> Result<(Silence, bool)> {
    let mut is_whole = true;
    let take = |node: &str, input, (learned, could_read): (Learned, bool)| {
        let tally = history::read_events(input, |event, text| consumer.take(event, text));
        let name = format!("the answer of {node}");
        is_whole &= history::conclude(Path::new(&name), tally, false, consumer)? && could_read;
        learn(consumer, node, learned);
        Ok(())
    };
    let silence = ask(cluster, command, question, is_wanted, take)?;
    Ok((silence, is_whole))
}

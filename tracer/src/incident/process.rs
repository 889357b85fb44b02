//! A victim, a trigger, a sender or a consumer.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::{CommandLine, Environment, Job, Pod, RayNode, Share};
use crate::event;

/// A process, with what must not be published as it is.
#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Process {
    /// What the event will say. Its `cmdline` stays empty until `publish` has applied the policy.
    pub facts: event::Process,
    /// When it started, on the clock that starts at boot. Pids are reused; with this they are not.
    pub started: Option<Duration>,
    pub parent_pid: Option<u32>,
    pub command_line: Option<CommandLine>,
    /// `None` when it could not be read whole, so that a missing variable proves nothing.
    pub environment: Option<Environment>,
    /// The outermost pod in its cgroup's path, which is the one to tell.
    #[serde(skip)]
    pub pod: Option<Arc<Pod>>,
    /// Its job, if Slurm itself made that job's cgroup.
    #[serde(skip)]
    pub job: Option<Arc<Job>>,
    /// Its executable was seen to be built by Go.
    pub is_go: bool,
    /// When it was last seen as the largest process of its scope.
    pub threads: Option<u32>,
    /// When the processes of its scope were last counted before a kill.
    pub earlier_heap_bytes: Option<u64>,
    /// What a `sender` did to it.
    #[serde(skip)]
    pub signalled: Option<Signalled>,
    /// The Ray node that it is a worker of.
    #[serde(skip)]
    pub ray_node: Option<Arc<RayNode>>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Signalled {
    /// Or else only SIGTERM.
    pub with_sigkill: bool,
    pub by_ancestor: bool,
    /// The kernel sent it for the sender, which did not call kill(2): it wrote to `cgroup.kill`, say.
    pub without_a_call: bool,
}

impl From<event::Process> for Process {
    fn from(facts: event::Process) -> Self {
        Self {
            facts,
            ..Self::default()
        }
    }
}

impl Process {
    /// None at all when its command line is unknown.
    pub fn arguments(&self) -> impl DoubleEndedIterator<Item = &str> + Clone {
        self.command_line
            .iter()
            .flat_map(|line| line.arguments.iter())
    }

    /// Whose share of the agent's resources the work for this process comes out of.
    pub fn share(&self) -> Share {
        Share::of_cgroup(self.facts.cgroup.as_deref().unwrap_or_default())
    }

    /// Shared memory is left out where that can be done: it shows in every process that maps it.
    pub fn heap_bytes(&self) -> u64 {
        self.facts
            .anon_rss_bytes
            .or(self.facts.rss_bytes)
            .unwrap_or(0)
    }

    /// The file name of its program.
    pub fn program(&self) -> Option<&str> {
        let path = self.arguments().next().or(self.facts.comm.as_deref())?;
        path.rsplit('/').next()
    }

    /// Tells it from every other process of this boot.
    pub fn id(&self) -> Option<(u32, Duration)> {
        self.facts.pid.zip(self.started)
    }

    pub fn ray(&self) -> Option<&event::Ray> {
        self.facts.workload.as_ref()?.ray.as_ref()
    }

    pub fn variable(&self, name: &str) -> Option<&str> {
        self.environment.as_ref()?.get(name)
    }
}

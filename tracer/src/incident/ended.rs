//! What is known of a process, a cgroup or a job once it has ended.

use std::sync::Arc;
use std::time::Duration;

use super::Job;
use super::runtimes::managed_runtime;
use crate::event::{Source, Summary};

/// The probes tell of a process's exit if it was started from outside its cgroup, or was large, or was
/// refused memory. Times are on the clock that starts at boot.
#[derive(Debug, Clone)]
pub struct Exit {
    pub cgroup: String,
    pub comm: String,
    pub started: Duration,
    pub at: Duration,
    /// As `wait` gives it.
    pub status: i32,
    pub parent: Parent,
    /// It was sent a signal to stop. That is not known where its parent is `Inside`.
    pub was_stopped: bool,
    /// It failed soon after it was refused memory.
    pub was_refused: bool,
}

/// Where the process is that started another.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Parent {
    /// In the same memory cgroup.
    Inside,
    Outside,
    SlurmStepDaemon,
}

impl Exit {
    /// Whether a Slurm job's peak is not its need, if this was one of its processes.
    pub fn tells_of_its_jobs_need(&self) -> bool {
        self.fails_its_job() || managed_runtime(&self.comm).is_some()
    }

    /// For a process of a Slurm job.
    pub fn fails_its_job(&self) -> bool {
        self.was_refused || self.parent == Parent::SlurmStepDaemon && self.status != 0
    }
}

/// The end of a process whose runtime has a limit of its own.
#[derive(Debug, Clone, Copy)]
pub struct LastWords {
    pub pid: u32,
    /// On the clock that starts at boot.
    pub at: Duration,
    /// As `wait` gives it.
    pub status: i32,
    pub anon_bytes: Option<u64>,
    /// What the probes read at the addresses that they were given.
    pub counters: Option<[u32; 4]>,
}

/// The last figures of a cgroup that was removed.
#[derive(Debug, Clone, PartialEq)]
pub struct EndedCgroup {
    pub id: u64,
    pub path: Option<String>,
    /// On the clock that starts at boot.
    pub at: Duration,
    pub limit_bytes: Option<u64>,
    pub peak_bytes: u64,
}

/// A job or one of its steps has ended.
pub struct JobSummary {
    pub job: Arc<Job>,
    /// On the clock that starts at boot.
    pub at: Duration,
    pub source: Source,
    pub summary: Summary,
}

/// The processes whose `LastWords` are to be sent.
pub trait LastWordsWanted: Send + Sync {
    /// Returns whether there was room.
    fn add(&self, pid: u32, addresses: oomwhy_common::CounterAddresses) -> bool;
    fn remove(&self, pid: u32);
}

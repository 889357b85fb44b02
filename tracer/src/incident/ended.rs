//! What is known of a process, a cgroup or a job once it has ended.

use std::sync::Arc;
use std::time::Duration;

use super::{Job, managed_runtime};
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

impl JobSummary {
    /// A kill that was lost while the job ran may have been its own. Then nobody can say that it
    /// had none, or that it could ask for less.
    pub fn allow_for_lost_kill(&mut self, lost_at: Duration) {
        let duration = self
            .summary
            .duration_ms
            .map_or(Duration::MAX, Duration::from_millis);
        if lost_at >= self.at.saturating_sub(duration) {
            self.summary.kills.take_if(|kills| *kills == 0);
            self.summary.advice.clear();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::event::Advice;

    #[test]
    fn only_a_loss_since_its_start_leaves_a_jobs_kills_unknown() {
        let after_loss_at = |seconds| {
            let summary = Summary {
                kills: Some(0),
                duration_ms: Some(10_000),
                advice: vec![Advice::new("lower_request", "Ask for less.")],
                ..Summary::default()
            };
            let (job, at, source) = (Arc::default(), Duration::from_secs(100), Source::Ebpf);
            let mut ended = JobSummary {
                job,
                at,
                source,
                summary,
            };
            ended.allow_for_lost_kill(Duration::from_secs(seconds));
            (ended.summary.kills, ended.summary.advice.len())
        };
        assert_eq!(
            [89, 95, 101].map(after_loss_at),
            [(Some(0), 1), (None, 0), (None, 0)]
        );
    }
}

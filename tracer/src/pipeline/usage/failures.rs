//! The workloads in which a process has failed, until their runs end. The peak of such a run says
//! little about what a whole one needs.

use std::collections::HashMap;
use std::time::Duration;

use crate::event::Level;
use crate::platforms::Platforms;

const MAX_WORKLOADS: usize = 4096;
/// A cgroup that is not watched by then never will be.
const UNWATCHED_FOR: Duration = Duration::from_mins(1);

/// By the path of the workload's cgroup, since a brief run can fail before it has been found.
#[derive(Default)]
pub struct Failures(HashMap<String, Duration>);

impl Failures {
    /// `cgroup` is that of the process, which may lie below its workload's.
    pub fn add(&mut self, platforms: &Platforms, cgroup: &str, now: Duration) {
        // The extern step only sleeps, until Slurm kills it at the end of every job.
        let job = platforms.place(cgroup).workload.slurm;
        if job.is_some_and(|job| job.step.as_deref() == Some("extern")) {
            return;
        }
        let ends = cgroup.match_indices('/').map(|(end, _)| end);
        for path in ends.chain([cgroup.len()]).map(|end| &cgroup[..end]) {
            let level = platforms.place(path).level;
            if matches!(
                level,
                Some(Level::Container | Level::SlurmJob | Level::Unit)
            ) && self.0.len() < MAX_WORKLOADS
            {
                self.0.insert(path.into(), now);
            }
        }
    }

    /// Whether the run that has just ended at `path` failed. The next one there starts clean.
    pub fn take(&mut self, path: &str) -> bool {
        self.0.remove(path).is_some()
    }

    pub fn forget_unwatched(&mut self, now: Duration, is_watched: impl Fn(&str) -> bool) {
        (self.0).retain(|path, at| now < *at + UNWATCHED_FOR || is_watched(path));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const JOB: &str = "/system.slice/slurmstepd.scope/job_7";

    fn after_one_in(cgroup: &str) -> Failures {
        let mut failures = Failures::default();
        failures.add(&Platforms::default(), cgroup, Duration::ZERO);
        failures
    }

    #[test]
    fn a_task_fails_one_run_of_its_job() {
        let mut failures = after_one_in(&format!("{JOB}/step_0/user/task_1"));
        assert_eq!([failures.take(JOB), failures.take(JOB)], [true, false]);
    }

    #[test]
    fn the_end_of_the_extern_step_is_no_failure() {
        assert!(!after_one_in(&format!("{JOB}/step_extern/user/task_0")).take(JOB));
    }

    #[test]
    fn it_is_kept_for_as_long_as_the_run_is_watched() {
        for is_watched in [true, false] {
            let mut failures = after_one_in("/system.slice/db.service");
            failures.forget_unwatched(Duration::from_hours(1), |_| is_watched);
            assert_eq!(failures.take("/system.slice/db.service"), is_watched);
        }
    }
}

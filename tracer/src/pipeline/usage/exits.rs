//! How a run ended, from the exits of its processes. The peak of a run that was cut short says little
//! about what a whole one needs.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use crate::event::{Ending, Level, ManagedRuntime};
use crate::incident::{Exit, Parent, managed_runtime};
use crate::platforms::Platforms;

const MAX_WORKLOADS: usize = 4096;
const KEPT_OF_A_RUN: usize = 16;
/// A cgroup that is not watched by then never will be.
const UNWATCHED_FOR: Duration = Duration::from_mins(1);
/// The exits that end a run lie within this time of each other, and of the cgroup's last sample.
const ENDING: Duration = Duration::from_secs(30);

/// By the path of the workload's cgroup, since a brief run can end before it has been found.
#[derive(Default)]
pub struct Exits(HashMap<String, RunExits>);

#[derive(Default)]
pub struct RunExits {
    /// Of the processes that a manager started, oldest first.
    latest: VecDeque<TopExit>,
    has_unclean: bool,
    /// A process failed in a way that fails the run, whatever comes after.
    has_failed: bool,
    /// A Slurm job's tasks run side by side.
    is_job: bool,
    noted_at: Duration,
    pub runtime: Option<ManagedRuntime>,
}

#[derive(Clone, Copy)]
struct TopExit {
    started: Duration,
    at: Duration,
    is_error: bool,
    was_stopped: bool,
}

impl Exits {
    pub fn add(&mut self, platforms: &Platforms, exit: &Exit) {
        // The extern step only sleeps, until Slurm kills it at the end of every job.
        let job = platforms.place(&exit.cgroup).workload.slurm;
        if job.is_some_and(|job| job.step.as_deref() == Some("extern")) {
            return;
        }
        // The process's cgroup may lie below its workload's.
        let ends = exit.cgroup.match_indices('/').map(|(end, _)| end);
        for path in ends
            .chain([exit.cgroup.len()])
            .map(|end| &exit.cgroup[..end])
        {
            if let Some(level @ (Level::Container | Level::SlurmJob | Level::Unit)) =
                platforms.place(path).level
                && (self.0.len() < MAX_WORKLOADS || self.0.contains_key(path))
            {
                self.0
                    .entry(path.into())
                    .or_default()
                    .add(exit, level == Level::SlurmJob);
            }
        }
    }

    /// For the run that has just ended at `path`. The next one there starts clean.
    pub fn take(&mut self, path: &str) -> RunExits {
        self.0.remove(path).unwrap_or_default()
    }

    pub fn runtime_in(&self, path: &str) -> Option<ManagedRuntime> {
        self.0.get(path)?.runtime.clone()
    }

    pub fn forget_unwatched(&mut self, now: Duration, is_watched: impl Fn(&str) -> bool) {
        (self.0).retain(|path, exits| now < exits.noted_at + UNWATCHED_FOR || is_watched(path));
    }
}

impl RunExits {
    fn add(&mut self, exit: &Exit, is_job: bool) {
        (self.noted_at, self.is_job) = (exit.at, is_job);
        self.runtime = self.runtime.take().or_else(|| managed_runtime(&exit.comm));
        self.has_failed |= exit.was_refused || is_job && exit.fails_its_job();
        if exit.parent == Parent::SlurmStepDaemon || exit.parent == Parent::Outside && !is_job {
            self.has_unclean |= exit.status != 0 || exit.was_stopped;
            if self.latest.len() == KEPT_OF_A_RUN {
                self.latest.pop_front();
            }
            self.latest.push_back(TopExit {
                started: exit.started,
                at: exit.at,
                is_error: exit.status != 0,
                was_stopped: exit.was_stopped,
            });
        }
    }

    /// `last_seen` is when the run was last known to go on.
    pub fn ending(&self, last_seen: Duration) -> Ending {
        let recent = self
            .latest
            .iter()
            .filter(|exit| last_seen <= exit.at + ENDING);
        let (beside, main): (Vec<&TopExit>, Vec<_>) =
            recent.partition(|exit| self.ran_beside_another(exit));
        // A container's runtime has stages that exit before the container's own process has begun.
        let began = main.iter().map(|exit| exit.started).max();
        let was_visited = beside.iter().any(|exit| Some(exit.started) > began);
        if self.has_failed || main.iter().any(|exit| exit.is_error && !exit.was_stopped) {
            Ending::Failed
        } else if main.is_empty() {
            Ending::Unknown
        } else if self.has_unclean || was_visited {
            Ending::Stopped
        } else {
            Ending::Completed
        }
    }

    /// Such a process is a probe, a shell, or a command that stops a service without any signal.
    fn ran_beside_another(&self, exit: &TopExit) -> bool {
        let life = |exit: &TopExit| exit.at.saturating_sub(exit.started);
        let is_main = |other: &TopExit| {
            (other.started..other.at).contains(&exit.started) && life(other) > life(exit)
        };
        !self.is_job && self.latest.iter().any(is_main)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const JOB: &str = "/system.slice/slurmstepd.scope/job_7";
    const UNIT: &str = "/system.slice/db.service";

    fn exit(cgroup: &str, [started, at]: [u64; 2], status: i32) -> Exit {
        Exit {
            cgroup: cgroup.into(),
            comm: "app".into(),
            started: Duration::from_secs(started),
            at: Duration::from_secs(at),
            status,
            parent: if cgroup.starts_with(JOB) {
                Parent::SlurmStepDaemon
            } else {
                Parent::Outside
            },
            was_stopped: false,
            was_refused: false,
        }
    }

    fn noted(all: &[Exit]) -> Exits {
        let mut exits = Exits::default();
        for exit in all {
            exits.add(&Platforms::default(), exit);
        }
        exits
    }

    fn ending(path: &str, all: &[Exit]) -> Ending {
        noted(all).take(path).ending(Duration::from_secs(100))
    }

    #[test]
    fn only_a_run_that_exits_with_0_by_itself_is_completed() {
        let main = |status| exit(UNIT, [2, 100], status);
        let stopped = |status| Exit {
            was_stopped: true,
            ..main(status)
        };
        let child = Exit {
            parent: Parent::Inside,
            ..exit(UNIT, [5, 99], 256)
        };
        for (exits, expected) in [
            (
                vec![
                    exit(UNIT, [0, 1], 0),
                    child,
                    main(0),
                    exit(UNIT, [100, 101], 0),
                ],
                Ending::Completed,
            ),
            // The stages of runc.
            (
                vec![
                    exit(UNIT, [91, 92], 0),
                    exit(UNIT, [90, 93], 0),
                    exit(UNIT, [92, 100], 0),
                ],
                Ending::Completed,
            ),
            (vec![main(256), exit(UNIT, [100, 101], 0)], Ending::Failed),
            (vec![stopped(0)], Ending::Stopped),
            (vec![stopped(15)], Ending::Stopped),
            // A command to stop it, and a probe that fails.
            (vec![exit(UNIT, [99, 99], 0), main(0)], Ending::Stopped),
            (
                vec![exit(UNIT, [98, 99], 256), stopped(15)],
                Ending::Stopped,
            ),
            // The exit of its main process was lost.
            (vec![exit(UNIT, [0, 1], 0)], Ending::Unknown),
        ] {
            assert_eq!(ending(UNIT, &exits), expected, "{exits:?}");
        }
    }

    #[test]
    fn any_task_fails_one_run_of_its_job_but_the_extern_step_does_not() {
        let task =
            |step, times, status| exit(&format!("{JOB}/step_{step}/user/task_0"), times, status);
        let script = task("batch", [0, 100], 0);
        let whole = [
            task("0", [80, 90], 0),
            script.clone(),
            task("extern", [0, 100], 9),
        ];
        assert_eq!(ending(JOB, &whole), Ending::Completed);
        let mut exits = noted(&[task("0", [1, 2], 256), script]);
        let endings = [(); 2].map(|()| exits.take(JOB).ending(Duration::from_secs(100)));
        assert_eq!(endings, [Ending::Failed, Ending::Unknown]);
    }

    #[test]
    fn a_jvm_is_known_from_its_exit_for_as_long_as_the_run_is_watched() {
        for is_watched in [true, false] {
            let mut exits = noted(&[Exit {
                comm: "java".into(),
                parent: Parent::Inside,
                ..exit(UNIT, [0, 1], 0)
            }]);
            exits.forget_unwatched(Duration::from_hours(1), |_| is_watched);
            assert_eq!(
                exits.runtime_in(UNIT),
                is_watched.then_some(ManagedRuntime::Jvm)
            );
        }
    }
}

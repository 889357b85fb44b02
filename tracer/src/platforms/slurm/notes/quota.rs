//! How much one job's owner is told.

use std::collections::HashMap;

use crate::event::{Body, Event, Level};
use crate::incident::{Incident, Job, Kind};

const MAX_JOBS: usize = 4096;

/// Keeps a job that is killed in a loop, or runs endless steps, from filling its owner's disk.
#[derive(Default)]
pub struct Quota(HashMap<String, [u32; 4]>);

/// Counted apart, so that none crowds out another.
#[derive(Clone, Copy)]
pub enum Topic {
    Kill,
    Signal,
    Warning,
    Step,
}

impl Topic {
    pub fn of(incident: &Incident) -> Self {
        match incident.kind {
            Kind::Signal { .. } => Self::Signal,
            _ if incident.is_kill() => Self::Kill,
            _ => Self::Warning,
        }
    }
}

pub fn is_end_of_job(summary: &Event) -> bool {
    matches!(&summary.body, Body::Summary(it) if it.scope.level == Some(Level::SlurmJob))
}

impl Quota {
    pub fn allows(&mut self, job: &Job, topic: Topic, most: u32) -> bool {
        if self.0.len() >= MAX_JOBS {
            self.0.clear();
        }
        let told = &mut self.0.entry(job.cgroup.clone()).or_default()[topic as usize];
        *told = told.saturating_add(1);
        *told <= most
    }

    /// A job that is requeued starts anew.
    pub fn forget_if_over(&mut self, summary: &Event, job: &Job) {
        if is_end_of_job(summary) {
            self.0.remove(&job.cgroup);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn steps_run_out_and_leave_room_for_kills() {
        let (mut quota, job) = (Quota::default(), Job::default());
        let topics = [Topic::Step, Topic::Step, Topic::Kill];
        assert_eq!(
            topics.map(|topic| quota.allows(&job, topic, 1)),
            [true, false, true]
        );
    }
}

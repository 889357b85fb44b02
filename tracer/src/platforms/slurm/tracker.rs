//! The table of jobs, as the pipeline uses it.

use std::time::Duration;
use std::{io, thread};

use super::discovery::Discovery;
use super::jobs::Jobs;
use crate::incident::{EndedCgroup, Incident, JobSummary};
use crate::platforms::platform::{Agent, Tracker};

pub struct JobTracker(pub Jobs);

impl Tracker for JobTracker {
    fn watch(&mut self, agent: &Agent) -> io::Result<()> {
        match Discovery::new(agent.procfs.clone(), self.0.clone(), &agent.thresholds) {
            Ok(Some(discovery)) => {
                let post = agent.post.clone();
                let thread = thread::Builder::new().name("slurm".into());
                thread.spawn(move || discovery.run(&*post))?;
            }
            Ok(None) => {}
            Err(error) => log::warn!("can't watch for new Slurm jobs, with inotify: {error}"),
        }
        Ok(())
    }

    fn add_to(&mut self, incident: &mut Incident) {
        self.0.add_to(incident);
    }

    fn cgroup_ended(&mut self, cgroup: &EndedCgroup) -> bool {
        self.0.end(cgroup)
    }

    fn process_failed(&mut self, cgroup: &str) {
        self.0.note_failure(cgroup);
    }

    fn take_summaries(&mut self, complete_until: Duration) -> Vec<JobSummary> {
        self.0.take_summaries(complete_until)
    }
}

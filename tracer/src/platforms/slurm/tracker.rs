//! The table of jobs, as the pipeline uses it.

use std::time::Duration;
use std::{io, thread};

use super::cgroup_path::JobPath;
use super::discovery::Discovery;
use super::jobs::Jobs;
use crate::incident::{EndedCgroup, Exit, Incident, JobSummary};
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

    fn process_exited(&mut self, exit: &Exit) {
        if exit.fails_its_job() {
            self.0.note_failure(&exit.cgroup);
        } else if let Some(place) = JobPath::parse(&exit.cgroup) {
            self.0.amend(&place, |job| job.has_managed_runtime = true);
        }
    }

    fn take_summaries(&mut self, complete_until: Duration) -> Vec<JobSummary> {
        self.0.take_summaries(complete_until)
    }
}

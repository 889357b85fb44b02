//! The flags of `trace` that tell a Slurm job's owner.

use std::io;
use std::path::{self, PathBuf};
use std::time::Duration;

use crate::agent::Agent;
use crate::history::PersonalHistory;
use crate::jobs::{JobHistory, JobNotes, Notes};

#[derive(clap::Args)]
#[command(next_help_heading = "Slurm")]
pub struct Jobs {
    /// At a kill or a stall, leave a note for the job's owner, written as that user
    #[arg(
        long,
        env = "OOMWHY_JOB_NOTES",
        value_name = "WHERE",
        value_enum,
        default_value_t
    )]
    #[arg(num_args = 0..=1, default_missing_value = "beside")]
    job_notes: Notes,
    /// Keep each user's own events in this shared folder, of mode 1777, for `oomwhy report --job`
    #[arg(long, env = "OOMWHY_JOB_HISTORY", value_name = "DIR")]
    job_history: Option<PathBuf>,
}

impl Jobs {
    pub fn connect(&self, agent: &mut Agent, max_age: Duration) -> io::Result<()> {
        let (node, policy) = (&agent.host.node, agent.policy);
        // Neither ever waits, so they go before a history on a disk that may hang.
        if let Some(folder) = &self.job_history {
            let history = PersonalHistory {
                shared_folder: path::absolute(folder)?,
                node: node.clone(),
                max_age,
            };
            agent
                .sinks
                .insert(0, Box::new(JobHistory::start(history, policy)?));
        }
        if self.job_notes != Notes::Off {
            let notes = JobNotes::start(self.job_notes, node, policy)?;
            agent.sinks.insert(0, Box::new(notes));
        }
        Ok(())
    }
}

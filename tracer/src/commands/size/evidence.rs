//! Whether enough has been seen of a workload to say that it needs less.

use super::timeline::Watched;
use crate::event::{Ending, Usage};

pub const DAY_MS: u64 = 86_400_000;
pub const ENOUGH_RUNS: usize = 3;

/// Only an event that tells of the run's page cache and runtimes counts. Earlier releases wrote
/// neither, and a run that came and went between two samples has neither.
#[derive(Default)]
pub struct SizeEvidence {
    watched: Watched,
    /// A few of the runs that ended by themselves with exit code 0. A Slurm job has an event from each
    /// of its nodes, so it is kept with its id.
    completed: Vec<Option<u64>>,
}

impl SizeEvidence {
    /// `job_id` is that of the latest run that the event stands for.
    pub fn add(&mut self, span_ms: Option<(i64, u64)>, usage: &Usage, job_id: Option<u64>) {
        let is_seen_well = usage.peak_cache_in_use_bytes.is_some() && usage.runtimes.is_some();
        if !is_seen_well
            || !matches!(
                usage.ending,
                None | Some(Ending::Completed | Ending::Stopped)
            )
        {
            return;
        }
        if let Some((start, length)) = span_ms {
            self.watched.add(start, length);
        }
        if usage.ending == Some(Ending::Completed) {
            let known = self
                .completed
                .iter()
                .filter(|&&id| job_id.is_some() && id == job_id)
                .count();
            let runs = usize::try_from(usage.whole_runs.unwrap_or(0)).unwrap_or(usize::MAX);
            let new = runs
                .saturating_sub(known)
                .min(ENOUGH_RUNS - self.completed.len());
            self.completed.reserve_exact(new);
            self.completed.extend(std::iter::repeat_n(job_id, new));
        }
    }

    pub fn is_enough(&self) -> bool {
        self.watched.ms() >= DAY_MS || self.completed.len() >= ENOUGH_RUNS
    }
}

//! What Slurm's users and accounts asked for, against what their jobs used.

use std::collections::BTreeMap;

use super::record::peak_of;
use crate::event::Summary;

/// A job can claim any account. Those past this many go under one name.
const MAX_ROWS: usize = 10_000;

#[derive(Default)]
pub struct Accounts(pub BTreeMap<(String, String), Totals>);

/// Weighted by time, since memory that is held for longer is kept from others for longer.
#[derive(Default)]
pub struct Totals {
    /// A job counts once on each of its nodes.
    pub jobs: u64,
    pub requested_byte_seconds: f64,
    pub used_byte_seconds: f64,
}

impl Accounts {
    /// Only a job that was seen whole, with a request or a limit, counts.
    pub fn add(&mut self, summary: &Summary) -> Option<()> {
        let job = summary.workload.as_ref()?.slurm.as_ref()?;
        let requested = job.memory_request_bytes.or(summary.scope.limit_bytes)?;
        let (peak, seconds) = (peak_of(summary)?, summary.duration_ms? as f64 / 1000.0);
        let user = job
            .user
            .clone()
            .or(job.uid.map(|uid| format!("uid {uid}")))?;
        let mut key = (user, job.account.clone().unwrap_or("-".into()));
        if self.0.len() >= MAX_ROWS && !self.0.contains_key(&key) {
            key = ("others".into(), "-".into());
        }
        let totals = self.0.entry(key).or_default();
        totals.jobs += 1;
        totals.requested_byte_seconds += requested as f64 * seconds;
        totals.used_byte_seconds += peak as f64 * seconds;
        Some(())
    }
}

//! Which runs are of the same work.

use super::{Workload, WorkloadKey};

/// A `WorkloadKey`, except that a user's Slurm jobs of one name are one workload.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum RecurringKey {
    SlurmJobs { uid: u32, name: String },
    Other(WorkloadKey),
}

impl Workload {
    pub fn recurring_key(&self) -> Option<RecurringKey> {
        let job = self.slurm.as_ref();
        match job.and_then(|job| job.uid.zip(job.job_name.clone())) {
            Some((uid, name)) => Some(RecurringKey::SlurmJobs { uid, name }),
            None => self.key().map(RecurringKey::Other),
        }
    }
}

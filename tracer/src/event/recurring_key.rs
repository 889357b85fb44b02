//! Which runs are of the same work.

use super::{Workload, WorkloadKey};

/// A `WorkloadKey`, except that a Slurm job that is submitted again, or a container that is made again,
/// keeps its key. Both get a new id, and are known by their owner and name.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum RecurringKey {
    SlurmJobs {
        uid: u32,
        name: String,
    },
    Containers {
        owner_uid: Option<u32>,
        name: String,
    },
    Other(WorkloadKey),
}

impl Workload {
    pub fn recurring_key(&self) -> Option<RecurringKey> {
        let key = self.key()?;
        let named = match (&key, &self.slurm, &self.container) {
            (WorkloadKey::SlurmJob { .. }, Some(job), _) => (job.uid.zip(job.job_name.clone()))
                .map(|(uid, name)| RecurringKey::SlurmJobs { uid, name }),
            (WorkloadKey::Container { .. }, _, Some(container)) => {
                let owner_uid = container.owner_uid;
                (container.name.clone()).map(|name| RecurringKey::Containers { owner_uid, name })
            }
            _ => None,
        };
        Some(named.unwrap_or(RecurringKey::Other(key)))
    }
}

//! Which runs are of the same work.

use super::{Workload, WorkloadKey};

/// A `WorkloadKey`, except that a Slurm job that is submitted again, or a container that is made again,
/// keeps its key. Both get a new id, and are known by their owner and name.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum RecurringKey<Name = String> {
    SlurmJobs { uid: u32, name: Name },
    Containers { owner_uid: Option<u32>, name: Name },
    Other(WorkloadKey<Name>),
}

impl Workload {
    pub fn recurring_key(&self) -> Option<RecurringKey> {
        self.recurring_key_as()
    }

    pub fn recurring_key_as<'a, Name: From<&'a str>>(&'a self) -> Option<RecurringKey<Name>> {
        let key = self.key_as()?;
        let named = match (&key, &self.slurm, &self.container) {
            (WorkloadKey::SlurmJob { .. }, Some(job), _) => {
                (job.uid.zip(job.job_name.as_deref().map(Name::from)))
                    .map(|(uid, name)| RecurringKey::SlurmJobs { uid, name })
            }
            (WorkloadKey::Container { .. }, _, Some(container)) => {
                let owner_uid = container.owner_uid;
                (container.name.as_deref().map(Name::from))
                    .map(|name| RecurringKey::Containers { owner_uid, name })
            }
            _ => None,
        };
        Some(named.unwrap_or(RecurringKey::Other(key)))
    }
}

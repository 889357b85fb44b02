//! Finds the records that are of one workload under fewer names. A kill that was recovered from the
//! kernel's log may know its pod only by the UID, or its job or container only by the id.

use std::collections::BTreeSet;

use foldhash::HashSet;

use crate::event::Workload;
use crate::fingerprint::fingerprint;

/// 16 bytes each, in a table that this fills.
const MAX_RUNS: usize = 900_000;

/// How well a record's key names its workload.
#[derive(Clone, Copy, Default)]
pub struct Naming {
    /// How many of the names it has that can come late.
    detail: u8,
    container: Option<u64>,
}

impl Naming {
    pub fn of(workload: &Workload) -> Self {
        if let Some(job) = &workload.slurm {
            let detail = u8::from(job.uid.is_some() && job.job_name.is_some());
            return Self {
                detail,
                container: None,
            };
        }
        let Some(pod) = &workload.kubernetes else {
            // A unit's name is its key. A container's name can come late.
            let is_unnamed = (workload.container.as_ref()).is_some_and(|it| it.name.is_none());
            return Self {
                detail: 2 - u8::from(is_unnamed),
                container: None,
            };
        };
        let kind = pod.owner.as_ref().map(|owner| owner.kind.as_str());
        let names = [
            pod.pod.is_some(),
            pod.container.is_some(),
            kind.is_some(),
            // These mostly have an owner themselves, which could not be read.
            kind.is_some_and(|kind| !["ReplicaSet", "Job"].contains(&kind)),
        ];
        Self {
            detail: names.into_iter().map(u8::from).sum(),
            container: pod.container.as_ref().map(fingerprint),
        }
    }

    /// It lacks even the names that filters go by.
    pub fn is_nameless(self) -> bool {
        self.detail == 0
    }

    fn is_vaguer_than(self, other: Self) -> bool {
        self.detail < other.detail
            && self
                .container
                .is_none_or(|own| Some(own) == other.container)
    }
}

#[derive(Default)]
pub struct Aliases {
    /// The hash of a pod's UID or of a job's or container's id, and the number of a record that has an event of it.
    runs: HashSet<(u64, u32)>,
    pub has_forgotten: bool,
}

impl Aliases {
    pub fn add(&mut self, workload: &Workload, record: u32) {
        let run = match (&workload.slurm, &workload.kubernetes) {
            (Some(job), _) => fingerprint(&(
                job.job_id,
                job.sluid.as_ref().filter(|_| job.job_id.is_none()),
            )),
            (None, Some(pod)) if !pod.pod_uid.is_empty() => fingerprint(&pod.pod_uid),
            (None, None) if let Some(container) = &workload.container => fingerprint(&container.id),
            _ => return,
        };
        if self.runs.len() < MAX_RUNS {
            self.runs.insert((run, record));
        } else {
            self.has_forgotten |= !self.runs.contains(&(run, record));
        }
    }

    /// Each vague record with each of the best-named ones that share a run with it, in order.
    pub fn pairs(self, naming: &impl Fn(u32) -> Naming) -> Vec<(u32, u32)> {
        let mut runs = Vec::from_iter(self.runs);
        runs.sort_unstable();
        let mut pairs = BTreeSet::new();
        for run in runs.chunk_by(|one, other| one.0 == other.0) {
            let records = run.iter().map(|&(_, record)| record);
            let better_than = |vague| {
                records
                    .clone()
                    .filter(move |&other| naming(vague).is_vaguer_than(naming(other)))
            };
            for vague in records.clone() {
                let best = better_than(vague).filter(|&named| better_than(named).next().is_none());
                pairs.extend(best.map(|named| (vague, named)));
            }
        }
        Vec::from_iter(pairs)
    }
}

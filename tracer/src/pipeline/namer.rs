//! Names cgroups when there is no incident, by the same steps that name a victim.

use std::sync::Arc;

use crate::event::Workload;
use crate::host::Procfs;
use crate::incident::{Pod, Process};
use crate::platforms::{Platforms, Tracker};

/// So many cgroups are named at a time, which bounds the memory that it takes.
const BATCH: usize = 256;

pub struct Namer {
    pub platforms: Platforms,
    pub trackers: Vec<Box<dyn Tracker>>,
}

#[derive(Debug, Clone, Default)]
pub struct Names {
    pub workload: Option<Box<Workload>>,
    pub pod: Option<Arc<Pod>>,
}

impl Namer {
    pub fn new(procfs: &Procfs, platforms: Platforms) -> Self {
        Self {
            trackers: platforms.trackers(procfs),
            platforms,
        }
    }

    /// Improves the names that go with each path. Those of a cgroup that is gone may be forgotten
    /// by now, and then the old ones stay.
    pub fn name<'a>(&mut self, cgroups: impl IntoIterator<Item = (&'a str, &'a mut Names)>) {
        let process_in = |cgroup: &str| {
            let mut process = Process::default();
            process.facts.workload = self.platforms.workload_of(&process, Some(cgroup));
            process.facts.cgroup = Some(cgroup.into());
            process
        };
        let mut cgroups: Vec<_> = cgroups.into_iter().collect();
        for batch in cgroups.chunks_mut(BATCH) {
            let mut processes: Vec<_> = batch.iter().map(|(path, _)| process_in(path)).collect();
            (self.trackers.iter_mut()).for_each(|tracker| tracker.name(&mut processes));
            for ((_, names), process) in batch.iter_mut().zip(processes) {
                let found = Names {
                    workload: process.facts.workload.map(Box::new),
                    pod: process.pod,
                };
                if found.detail() >= names.detail() {
                    **names = found;
                }
            }
        }
    }
}

impl Names {
    /// Whether it is in a known pod and is none of its containers, as the pod's sandbox is.
    pub fn is_sandbox(&self) -> bool {
        self.workload.as_ref().is_some_and(|workload| {
            let pod = workload.kubernetes.as_ref();
            workload.container.is_some()
                && pod.is_some_and(|pod| pod.pod.is_some() && pod.container.is_none())
        })
    }

    /// How many of the names that come late it has.
    fn detail(&self) -> Option<usize> {
        let workload = self.workload.as_ref()?;
        let of_pod = (workload.kubernetes.iter()).flat_map(|pod| {
            [
                pod.pod.is_some(),
                pod.container.is_some(),
                pod.owner.is_some(),
            ]
        });
        let of_job =
            (workload.slurm.iter()).flat_map(|job| [job.job_name.is_some(), job.user.is_some()]);
        Some(of_pod.chain(of_job).filter(|&is_known| is_known).count())
    }
}

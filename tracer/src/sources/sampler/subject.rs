//! One thing that is sampled: the node, a cgroup, or a tree of processes.

use std::collections::HashMap;

use super::census;
use super::history::ScopeId;
use super::past::Reading;
use crate::host::{self, Cgroup, Hierarchy, Meter, Procfs};
use crate::incident::{Incident, MAX_CONSUMERS};

#[derive(Debug, Clone)]
pub enum Subject {
    Node,
    Cgroup(Cgroup),
    /// A process and its descendants, which share a cgroup with others.
    Family(u32),
}

impl Subject {
    pub fn id(&self) -> ScopeId {
        match self {
            Self::Node => ScopeId::Node,
            Self::Cgroup(cgroup) => ScopeId::Cgroup(cgroup.id),
            Self::Family(pid) => ScopeId::Family(*pid),
        }
    }

    /// The reading, and the count of major faults so far.
    pub fn read(&self, procfs: &Procfs, meter: &mut Meter) -> Option<(Reading, u64)> {
        let reading = |usage, working_set, split| Reading {
            at: host::uptime(),
            usage,
            working_set,
            swap: 0,
            uses_zswap: false,
            split,
        };
        Some(match self {
            Self::Node => {
                let node = procfs.node_memory()?;
                let all_but = |bytes| node.total.saturating_sub(bytes);
                let usage = all_but(node.available.min(node.free));
                (reading(usage, all_but(node.available), Some(node.split)), 0)
            }
            Self::Cgroup(cgroup) => {
                let measured = meter.measure(cgroup)?;
                let stat = measured.stat;
                let reading = Reading {
                    swap: stat.split.swap_bytes.unwrap_or(0),
                    uses_zswap: stat.uses_zswap,
                    ..reading(measured.usage, measured.working_set, Some(stat.split))
                };
                (reading, stat.major_faults)
            }
            Self::Family(_) => {
                let anon = self.rank(procfs).iter().map(|&(_, bytes)| bytes).sum();
                (reading(anon, anon, None), 0)
            }
        })
    }

    /// Pids and their anonymous memory, largest first.
    pub(super) fn rank(&self, procfs: &Procfs) -> Vec<(u32, u64)> {
        let mut pids = Vec::new();
        match self {
            Self::Node => pids = procfs.pids(),
            Self::Cgroup(cgroup) => cgroup.walk(&mut |inner| pids.extend(inner.pids())),
            Self::Family(head) => pids = family(procfs, *head),
        }
        census::rank(procfs, pids)
    }

    /// Fills in who is using the memory now.
    pub fn add_consumers(
        &self,
        procfs: &Procfs,
        hierarchy: Option<&Hierarchy>,
        incident: &mut Incident,
    ) {
        let (ranked, now) = (self.rank(procfs), host::uptime());
        // Outside the host's pid namespace, the processes are not all to be seen.
        incident.process_anon_bytes = procfs
            .shows_all_processes()
            .then(|| ranked.iter().map(|&(_, bytes)| bytes).sum());
        let largest = ranked.iter().take(MAX_CONSUMERS);
        let read = |&(pid, _)| {
            let mut process = procfs.process(pid, now)?;
            process.facts.cgroup = hierarchy
                .and_then(|hierarchy| hierarchy.host_path(&hierarchy.cgroup_of(procfs, pid)?));
            Some(process)
        };
        incident.consumers = largest.filter_map(read).collect();
        incident.sort_consumers();
    }
}

fn family(procfs: &Procfs, head: u32) -> Vec<u32> {
    let mut children: HashMap<u32, Vec<u32>> = HashMap::new();
    for pid in procfs.pids() {
        if let Some(stat) = procfs.stat(pid) {
            children.entry(stat.parent_pid).or_default().push(pid);
        }
    }
    let (mut members, mut visited) = (vec![head], 0);
    while let Some(parent) = members.get(visited) {
        members.extend(children.remove(parent).unwrap_or_default());
        visited += 1;
    }
    members
}

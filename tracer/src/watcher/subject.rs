//! One thing that is sampled: the node, a cgroup, or a tree of processes.

use std::collections::HashMap;

use super::gauge::Reading;
use crate::host::{self, Cgroup, CgroupStat, Hierarchy, Limits, Procfs};
use crate::incident::{MAX_CONSUMERS, Process};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum ScopeId {
    Node,
    Cgroup(u64),
    Family(u32),
}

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

    /// The heaps of its processes added up, for where no cgroup counts them.
    pub fn read_processes(&self, procfs: &Procfs) -> Reading {
        let anon = self.rank(procfs).iter().map(|&(_, bytes)| bytes).sum();
        Reading {
            at: host::uptime(),
            usage: anon,
            working_set: anon,
            ..Reading::default()
        }
    }

    /// Pids and their anonymous memory, largest first.
    pub fn rank(&self, procfs: &Procfs) -> Vec<(u32, u64)> {
        let mut pids = Vec::new();
        match self {
            Self::Node => pids = procfs.pids(),
            Self::Cgroup(cgroup) => cgroup.walk(&mut |inner| pids.extend(inner.pids())),
            Self::Family(head) => pids = family(procfs, *head),
        }
        let sizes = (pids.into_iter()).filter_map(|pid| Some((pid, procfs.anon_bytes(pid)?)));
        let mut sizes: Vec<_> = sizes.filter(|&(_, bytes)| bytes > 0).collect();
        sizes.sort_unstable_by_key(|&(_, bytes)| std::cmp::Reverse(bytes));
        sizes
    }

    /// The largest processes now, largest first, and the heaps of all together if all can be seen.
    pub fn consumers(
        &self,
        procfs: &Procfs,
        hierarchy: Option<&Hierarchy>,
    ) -> (Vec<Process>, Option<u64>) {
        let (ranked, now) = (self.rank(procfs), host::uptime());
        // Outside the host's pid namespace, the processes are not all to be seen.
        let total = procfs
            .shows_all_processes()
            .then(|| ranked.iter().map(|&(_, bytes)| bytes).sum());
        let largest = ranked.iter().take(MAX_CONSUMERS);
        let read = |&(pid, _)| {
            let mut process = procfs.process(pid, now)?;
            process.facts.cgroup = hierarchy
                .and_then(|hierarchy| hierarchy.host_path(&hierarchy.cgroup_of(procfs, pid)?));
            Some(process)
        };
        let mut consumers: Vec<_> = largest.filter_map(read).collect();
        consumers.sort_by_key(|process| std::cmp::Reverse(process.facts.footprint()));
        (consumers, total)
    }
}

/// The node's RAM stands for its limit.
pub fn read_node(procfs: &Procfs) -> Option<(Reading, Limits)> {
    let node = procfs.node_memory()?;
    let reading = Reading {
        at: host::uptime(),
        usage: node.total.saturating_sub(node.available.min(node.free)),
        working_set: node.total.saturating_sub(node.available),
        swap: 0,
        stat: Some(CgroupStat {
            split: node.split,
            ..CgroupStat::default()
        }),
    };
    Some((
        reading,
        Limits {
            max: Some(node.total),
            high: None,
        },
    ))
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

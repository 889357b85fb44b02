//! Who or what holds a node's memory.

use std::collections::{BTreeMap, BTreeSet};

use crate::diagnosis::facts::Facts;
use crate::event::{Level, Memory, Workload, WorkloadKey};
use crate::format::{Size, process_name, workload_name};
use crate::incident::{NodeState, Process};

/// Whoever holds less than this percentage did not fill it.
const NOTABLE_PERCENT: u64 = 10;
/// A smaller remainder may be only what the kernel's counters always leave out.
const UNCOUNTED_PERCENT: u64 = 25;

pub struct Holder {
    pub name: String,
    pub bytes: u64,
    pub kind: HolderKind,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum HolderKind {
    Processes,
    SharedMemory,
    DirtyCache,
    Kernel,
    HugePages,
    Zfs,
    /// Pages that a driver took, which no counter has.
    Uncounted,
}

impl Holder {
    pub fn sentence(&self) -> String {
        let mut sentence = format!("{} held {}.", self.name, Size(self.bytes));
        if self.kind != HolderKind::Processes {
            sentence[..1].make_ascii_uppercase();
        }
        sentence
    }

    pub fn is_notable(&self, facts: &Facts) -> bool {
        (facts.percent(self.bytes)).is_none_or(|percent| percent >= NOTABLE_PERCENT)
    }
}

/// Workloads, processes that belong to none, and memory that belongs to no process. Largest first.
pub fn all(facts: &Facts) -> Vec<Holder> {
    let mut holders = processes(facts);
    if let Some(memory) = facts.memory() {
        // Beside an unknown amount for processes, the largest of the rest would be no answer.
        let has_processes = !holders.is_empty();
        let in_processes = holders
            .iter()
            .map(|holder| holder.bytes)
            .fold(0, u64::saturating_add);
        let rest = besides_processes(facts, memory, in_processes).into_iter();
        holders.extend(rest.filter(|holder| has_processes || facts.is_over_half(holder.bytes)));
    }
    holders.sort_by_key(|holder| std::cmp::Reverse(holder.bytes));
    holders
}

/// A workload counts as a whole: all the containers of a pod, all the steps of a job.
pub fn whole_workload(process: &Process) -> Workload {
    let mut workload = process.facts.workload.clone().unwrap_or_default();
    if let Some(job) = &mut workload.slurm {
        job.step = None;
    }
    if let Some(pod) = &mut workload.kubernetes {
        pod.container = None;
    }
    workload
}

fn processes(facts: &Facts) -> Vec<Holder> {
    let mut groups = BTreeMap::<Result<WorkloadKey, &str>, Vec<&Process>>::new();
    let consumers = &facts.incident.consumers;
    for process in consumers {
        let name = process_name(&process.facts);
        // A log has only the victim's cgroup, and the victim may be one of many alike.
        let is_unplaced_twin = |other: &&Process| {
            other.facts.workload.is_none()
                && other.facts.cgroup.is_none()
                && process_name(&other.facts) == name
        };
        let is_one_of_many = consumers.iter().filter(is_unplaced_twin).nth(1).is_some();
        let key = whole_workload(process).key().filter(|_| !is_one_of_many);
        groups.entry(key.ok_or(name)).or_default().push(process);
    }
    let holder = |(key, members): (Result<_, &str>, Vec<&Process>)| {
        // Shared memory is counted once, by itself.
        let heaps = members.iter().map(|process| process.heap_bytes());
        Holder {
            bytes: heaps.fold(0, u64::saturating_add),
            name: match key {
                Ok(_) => workload(&members),
                Err(name) if members.len() > 2 => format!("{} {name} processes", members.len()),
                Err(name) => name.into(),
            },
            kind: HolderKind::Processes,
        }
    };
    groups.into_iter().map(holder).collect()
}

fn workload(members: &[&Process]) -> String {
    let places = members
        .iter()
        .filter_map(|member| workload_name(&whole_workload(member)));
    let places: BTreeSet<_> = places.collect();
    let owner = whole_workload(members[0])
        .kubernetes
        .and_then(|pod| pod.owner);
    match owner {
        Some(owner) if places.len() > 1 => {
            format!("{} pods of {} {}", places.len(), owner.kind, owner.name)
        }
        _ => places.into_iter().next().unwrap_or_default(),
    }
}

fn besides_processes(facts: &Facts, memory: &Memory, in_processes: u64) -> Vec<Holder> {
    let unknown = NodeState::default();
    let node = facts.incident.node.as_deref().unwrap_or(&unknown);
    let kernel = match (&node.largest_slab, memory.kernel_bytes) {
        (Some((cache, bytes)), Some(all)) if *bytes > all / 2 => {
            (format!("the kernel's slab cache {cache}"), Some(*bytes))
        }
        _ => ("the kernel".into(), memory.kernel_bytes),
    };
    let huge_pages = match unused_huge_pages(facts) {
        Some(bytes) => ("unused huge pages", Some(bytes)),
        None => ("the pool of huge pages", memory.huge_page_bytes),
    };
    let parts = [
        (
            HolderKind::SharedMemory,
            "shared memory and tmpfs",
            memory.shmem_bytes,
        ),
        (
            HolderKind::DirtyCache,
            "data waiting to be written",
            memory.dirty_bytes,
        ),
        (HolderKind::Kernel, &kernel.0, kernel.1),
        (HolderKind::HugePages, huge_pages.0, huge_pages.1),
        (HolderKind::Zfs, "ZFS's cache, the ARC,", node.arc_bytes),
        (
            HolderKind::Uncounted,
            "something that no counter shows",
            uncounted(facts, in_processes).filter(|_| node.arc_bytes.is_none()),
        ),
    ];
    let holders = parts.into_iter().filter_map(|(kind, name, bytes)| {
        Some(Holder {
            name: name.into(),
            bytes: bytes.filter(|&bytes| bytes > 0)?,
            kind,
        })
    });
    holders.collect()
}

/// The huge pages that nothing uses, if they are most of the pool.
pub fn unused_huge_pages(facts: &Facts) -> Option<u64> {
    let unused = facts.incident.node.as_ref()?.unused_huge_page_bytes?;
    (unused > facts.memory()?.huge_page_bytes? / 2).then_some(unused)
}

fn uncounted(facts: &Facts, in_processes: u64) -> Option<u64> {
    let memory = facts
        .fresh_memory()
        .filter(|_| facts.level() == Some(&Level::Node))?;
    let counted = [
        // Locked pages are in the processes' figures, and not in the node's.
        memory.anon_bytes?.max(in_processes),
        memory.file_bytes?,
        memory.shmem_bytes?,
        memory.kernel_bytes?,
        memory.huge_page_bytes.unwrap_or(0),
        facts.incident.node.as_ref()?.free_bytes?,
    ];
    let rest = counted.into_iter().fold(facts.limit?, u64::saturating_sub);
    (facts.percent(rest)? >= UNCOUNTED_PERCENT).then_some(rest)
}

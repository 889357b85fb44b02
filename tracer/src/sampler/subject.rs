//! One thing that is sampled: the node, a cgroup, or a tree of processes.

use std::collections::HashMap;
use std::time::Duration;

use super::census::{self, Census};
use super::history::{History, Reading, ScopeId};
use crate::host::{self, Cgroup, Hierarchy, Meter, Procfs};
use crate::incident::{Incident, MAX_CONSUMERS};

/// The processes are counted again when the working set has moved by this share of the limit.
const CENSUS_STEP: u64 = 32;
/// Below this share of the limit it does not matter yet who holds it.
const CENSUS_FLOOR: u64 = 16;
const EXECUTABLE_WAIT: Duration = Duration::from_millis(100);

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
        let (usage, working_set, split, major_faults) = match self {
            Self::Node => {
                let node = procfs.node_memory()?;
                let all_but = |bytes| node.total.saturating_sub(bytes);
                let usage = all_but(node.available.min(node.free));
                (usage, all_but(node.available), Some(node.split), 0)
            }
            Self::Cgroup(cgroup) => {
                let it = meter.measure(cgroup)?;
                (
                    it.usage,
                    it.working_set,
                    Some(it.stat.split),
                    it.stat.major_faults,
                )
            }
            Self::Family(_) => {
                let anon = self.rank(procfs).iter().map(|it| it.1).sum();
                (anon, anon, None, 0)
            }
        };
        let reading = Reading {
            at: host::uptime(),
            usage,
            working_set,
            split,
        };
        Some((reading, major_faults))
    }

    fn rank(&self, procfs: &Procfs) -> Vec<(u32, u64)> {
        let mut pids = Vec::new();
        match self {
            Self::Node => pids = procfs.pids(),
            Self::Cgroup(cgroup) => cgroup.walk(&mut |it| pids.extend(it.pids())),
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
            .then(|| ranked.iter().map(|it| it.1).sum());
        let largest = ranked.iter().take(MAX_CONSUMERS);
        let read = |&(pid, _)| {
            let mut process = procfs.process(pid, now)?;
            process.facts.cgroup =
                hierarchy.and_then(|it| it.host_path(&it.cgroup_of(procfs, pid)?));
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

/// Writes a subject's readings into the history, with a census whenever it has changed much.
#[derive(Debug, Clone, Default)]
pub struct Scribe {
    at_last_census: u64,
    /// Its pid and name.
    largest: Option<(u32, String)>,
}

impl Scribe {
    pub fn write(
        &mut self,
        subject: &Subject,
        reading: &Reading,
        limit: u64,
        procfs: &Procfs,
        history: &History,
    ) {
        history.with(subject.id(), |past| past.add(reading));
        if reading.working_set < limit / CENSUS_FLOOR
            || reading.working_set.abs_diff(self.at_last_census) < limit / CENSUS_STEP
        {
            return;
        }
        self.at_last_census = reading.working_set;
        let ranked = subject.rank(procfs);
        let now = host::uptime();
        history.with(subject.id(), |past| {
            past.add_census(Census::new(now, &ranked));
        });

        history
            .words
            .note(procfs, ranked.iter().take(census::PROCESSES).map(|it| it.0));

        // After a kill, the executable can no longer be asked.
        let largest = (ranked.first()).and_then(|it| Some((it.0, procfs.stat(it.0)?.comm)));
        if let Some((pid, comm)) = largest.filter(|it| self.largest.as_ref() != Some(it)) {
            self.largest = Some((pid, comm.clone()));
            let procfs = procfs.clone();
            if host::gather_within(
                EXECUTABLE_WAIT,
                std::iter::once_with(move || procfs.is_go(pid)),
            ) == [true]
            {
                history.with(subject.id(), |past| past.note_go_process(pid, comm, now));
            }
        }
    }
}

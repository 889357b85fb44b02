//! Decodes the probes' records, from pages and nanoseconds into the incident's terms.

use std::time::Duration;

use bytemuck::Pod;
use oomwhy_common::{self as raw, NO_LIMIT, TRAIL_POINTS};

use super::gaps::{self, Gaps};
use crate::event::{self, Constraint, KillerKind, Point, Scope, Source};
use crate::format::millis;
use crate::incident::{EndedCgroup, Incident, Kind, Process};

const SYSRQ_ORDER: i32 = -1;

/// A record's fixed part, and the bytes that follow it.
pub fn split<T: Pod>(bytes: &[u8]) -> Option<(T, &[u8])> {
    let (head, tail) = bytes.split_at_checked(size_of::<T>())?;
    Some((bytemuck::pod_read_unaligned(head), tail))
}

#[derive(Clone, Copy)]
pub struct Decoder {
    page_bytes: u64,
    gaps: Gaps,
}

/// A process, with what identifies it and its memory while the incident is put together.
pub struct Seen {
    pub id: raw::ProcessId,
    pub mm: u64,
    pub process: Process,
}

impl Decoder {
    /// For a kernel that has every field.
    pub fn new(page_bytes: u64) -> Self {
        let gaps = Gaps::default();
        Self { page_bytes, gaps }
    }

    pub fn with_gaps(self, gaps: Gaps) -> Self {
        Self { gaps, ..self }
    }

    pub fn bytes(self, pages: u64) -> u64 {
        pages.saturating_mul(self.page_bytes)
    }

    fn limit(self, pages: u64) -> Option<u64> {
        (pages < NO_LIMIT).then(|| self.bytes(pages))
    }

    pub fn decision(self, bytes: &[u8]) -> Option<Incident> {
        let (decision, names) = split::<raw::Decision>(bytes)?;
        let kind = match decision.order {
            SYSRQ_ORDER => Kind::ForcedKill,
            _ => Kind::Kill(KillerKind::Kernel),
        };
        let mut incident = Incident::new(kind, Source::Ebpf);
        incident.uptime = Some(Duration::from_nanos(decision.boot_ns));
        let cgroup_id = self.gaps.known(&gaps::CGROUPS, decision.cgroup.id);
        incident.cgroup_id = cgroup_id.filter(|&id| id != 0);
        let nodes = self.gaps.known(&gaps::NUMA_NODES, &decision.numa_nodes[..]);
        let on_nodes = |constraint| Scope {
            constraint: Some(constraint),
            numa_nodes: nodes.map(set_bits).filter(|nodes| !nodes.is_empty()),
            ..Scope::default()
        };
        incident.scope = match self.gaps.known(&gaps::CONSTRAINTS, decision.constraint) {
            Some(0) => Scope {
                constraint: Some(Constraint::Global),
                ..Scope::default()
            },
            Some(1) => on_nodes(Constraint::Cpuset),
            Some(2) => on_nodes(Constraint::Mempolicy),
            Some(3) => self.memcg_scope(&decision, names),
            _ => Scope::default(),
        };
        incident.scope.group_kill =
            (self.gaps).known(&gaps::GROUP_KILLS, decision.is_group_kill != 0);
        incident
            .timeline
            .extend(incident.scope.usage_bytes.map(Point::at_kill));
        Some(incident)
    }

    fn memcg_scope(self, decision: &raw::Decision, names: &[u8]) -> Scope {
        let (memory, swap) = (decision.memory, decision.swap);
        let (swap_usage, swap_limit) = match decision.cgroup.is_v1 {
            0 => (swap.usage, self.limit(swap.limit)),
            _ => (
                swap.usage.saturating_sub(memory.usage),
                self.limit(swap.limit)
                    .map(|both| both.saturating_sub(self.bytes(memory.limit))),
            ),
        };
        let memory = self.gaps.known(&gaps::LIMITS, memory);
        let swap = memory.and(self.gaps.known(&gaps::SWAP, (swap_usage, swap_limit)));
        Scope {
            constraint: Some(Constraint::Memcg),
            // An ancestor's path would put the limit on the wrong cgroup.
            cgroup: self
                .path(&decision.cgroup, names)
                .filter(|_| decision.cgroup.is_cut == 0),
            limit_bytes: memory.and_then(|memory| self.limit(memory.limit)),
            usage_bytes: memory.map(|memory| self.bytes(memory.usage)),
            swap_limit_bytes: swap.and_then(|(_, limit)| limit),
            swap_usage_bytes: swap.map(|(usage, _)| self.bytes(usage)),
            ..Scope::default()
        }
    }

    /// Takes one process off the front of `bytes`.
    pub fn process(self, bytes: &mut &[u8], decided: Duration) -> Option<Seen> {
        let (record, rest) = split::<raw::Process>(bytes)?;
        let (names, rest) = rest.split_at_checked(record.cgroup.names_len as usize)?;
        *bytes = rest;

        let started = Duration::from_nanos(record.id.start_boot_ns);
        let started = self.gaps.known(&gaps::AGES, started);
        let age = started.map(|started| decided.saturating_sub(started));
        let comm = record.comm.split(|&byte| byte == 0).next()?;
        let cgroup = self.path(&record.cgroup, names);
        let resident = |pages| {
            let bytes = self.gaps.known(&gaps::SIZES, self.bytes(pages));
            bytes.filter(|_| record.mm != 0)
        };
        let facts = event::Process {
            pid: record.id.pid.try_into().ok(),
            tid: Some(record.tid),
            ns_pid: self
                .gaps
                .known(&gaps::INNER_PIDS, record.ns_pid)
                .filter(|&pid| pid != 0),
            comm: self
                .gaps
                .known(&gaps::NAMES, String::from_utf8_lossy(comm).into_owned()),
            uid: self.gaps.known(&gaps::USERS, record.uid),
            cgroup_truncated: (cgroup.is_some() && record.cgroup.is_cut != 0).then_some(true),
            cgroup,
            anon_rss_bytes: resident(record.rss.anon),
            file_rss_bytes: resident(record.rss.file),
            shmem_rss_bytes: resident(record.rss.shmem),
            swap_bytes: resident(record.rss.swap).filter(|&bytes| bytes > 0),
            oom_score_adj: self.gaps.known(&gaps::SCORES, record.oom_score_adj),
            age_ms: age.map(millis),
            ..event::Process::default()
        };
        let process = Process {
            started,
            parent_pid: self.gaps.known(&gaps::PARENTS, record.parent_pid),
            ..facts.into()
        };
        Some(Seen {
            id: record.id,
            mm: record.mm,
            process,
        })
    }

    /// The recorder's points, oldest first.
    pub fn trail(self, bytes: &[u8], decided: Duration) -> Option<Vec<Point>> {
        let (trail, _) = split::<raw::Trail>(bytes)?;
        let age = decided.saturating_sub(Duration::from_nanos(trail.latest_boot_ns));
        let mut offset_ms = -i64::try_from(age.as_millis()).ok()?;
        let mut points = Vec::new();
        for index in (0..trail.written as usize).rev().take(TRAIL_POINTS) {
            let point = trail.points[index % TRAIL_POINTS];
            if point.pages < u32::MAX {
                points.push(Point {
                    offset_ms,
                    usage_bytes: self.bytes(point.pages.into()),
                    working_set_bytes: None,
                });
            }
            // A gap too long to count leaves the earlier points without a time.
            if point.gap_ms == u32::MAX {
                break;
            }
            offset_ms -= i64::from(point.gap_ms);
        }
        points.reverse();
        Some(points)
    }

    pub fn cgroup_end(self, bytes: &[u8]) -> Option<EndedCgroup> {
        let (end, names) = split::<raw::CgroupEnd>(bytes)?;
        Some(EndedCgroup {
            id: end.cgroup.id,
            path: self
                .path(&end.cgroup, names)
                .filter(|_| end.cgroup.is_cut == 0),
            at: Duration::from_nanos(end.boot_ns),
            limit_bytes: self.limit(end.memory.limit),
            peak_bytes: self.bytes(end.memory.peak),
        })
    }

    fn path(self, cgroup: &raw::Cgroup, names: &[u8]) -> Option<String> {
        let names = self.gaps.known(&gaps::CGROUPS, names)?;
        let names = String::from_utf8_lossy(names);
        let outermost_first: Vec<_> = names.split_terminator('\0').rev().collect();
        let is_known = !outermost_first.is_empty() || cgroup.is_cut == 0 && cgroup.id != 0;
        is_known.then(|| format!("/{}", outermost_first.join("/")))
    }
}

fn set_bits(mask: &[u64]) -> Vec<u32> {
    let bits = mask
        .iter()
        .flat_map(|word| (0..64).map(move |bit| word >> bit & 1 == 1));
    (0..)
        .zip(bits)
        .filter_map(|(index, is_set)| is_set.then_some(index))
        .collect()
}

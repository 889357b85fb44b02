//! Decodes the probes' records, from pages and nanoseconds into the incident's terms.

use std::time::Duration;

use bytemuck::Pod;
use oomwhy_common::{self as raw, NO_LIMIT, TRAIL_POINTS};

use crate::event::{self, Constraint, KillerKind, Point, Scope, Source};
use crate::incident::{Incident, Kind, Process};

const SYSRQ_ORDER: i32 = -1;

/// A record's fixed part, and the bytes that follow it.
pub fn split<T: Pod>(bytes: &[u8]) -> Option<(T, &[u8])> {
    let (head, tail) = bytes.split_at_checked(size_of::<T>())?;
    Some((bytemuck::pod_read_unaligned(head), tail))
}

#[derive(Clone, Copy)]
pub struct Decoder {
    pub page_bytes: u64,
}

/// A process, with what identifies it and its memory while the incident is put together.
pub struct Seen {
    pub id: raw::ProcessId,
    pub mm: u64,
    pub process: Process,
}

/// The last figures of a cgroup that was removed.
#[derive(Debug, Clone, PartialEq)]
pub struct EndedCgroup {
    pub id: u64,
    pub path: Option<String>,
    /// On the clock that starts at boot.
    pub at: Duration,
    pub limit_bytes: Option<u64>,
    pub peak_bytes: u64,
}

impl Decoder {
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
        incident.cgroup_id = Some(decision.cgroup.id).filter(|&id| id != 0);
        let on_nodes = |constraint| Scope {
            constraint: Some(constraint),
            numa_nodes: Some(set_bits(&decision.numa_nodes)).filter(|nodes| !nodes.is_empty()),
            ..Scope::default()
        };
        incident.scope = match decision.constraint {
            0 => Scope {
                constraint: Some(Constraint::Global),
                ..Scope::default()
            },
            1 => on_nodes(Constraint::Cpuset),
            2 => on_nodes(Constraint::Mempolicy),
            3 => self.memcg_scope(&decision, names),
            _ => Scope::default(),
        };
        incident.scope.group_kill = Some(decision.is_group_kill != 0);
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
        Scope {
            constraint: Some(Constraint::Memcg),
            // An ancestor's path would put the limit on the wrong cgroup.
            cgroup: path(&decision.cgroup, names).filter(|_| decision.cgroup.is_cut == 0),
            limit_bytes: self.limit(memory.limit),
            usage_bytes: Some(self.bytes(memory.usage)),
            swap_limit_bytes: swap_limit,
            swap_usage_bytes: Some(self.bytes(swap_usage)),
            ..Scope::default()
        }
    }

    /// Takes one process off the front of `bytes`.
    pub fn process(self, bytes: &mut &[u8], decided: Duration) -> Option<Seen> {
        let (record, rest) = split::<raw::Process>(bytes)?;
        let (names, rest) = rest.split_at_checked(record.cgroup.names_len as usize)?;
        *bytes = rest;

        let started = Duration::from_nanos(record.id.start_boot_ns);
        let comm = record.comm.split(|&byte| byte == 0).next()?;
        let cgroup = path(&record.cgroup, names);
        let resident = |pages| (record.mm != 0).then(|| self.bytes(pages));
        let facts = event::Process {
            pid: record.id.pid.try_into().ok(),
            tid: Some(record.tid),
            ns_pid: Some(record.ns_pid).filter(|&pid| pid != 0),
            comm: Some(String::from_utf8_lossy(comm).into_owned()),
            uid: Some(record.uid),
            cgroup_truncated: (cgroup.is_some() && record.cgroup.is_cut != 0).then_some(true),
            cgroup,
            anon_rss_bytes: resident(record.rss.anon),
            file_rss_bytes: resident(record.rss.file),
            shmem_rss_bytes: resident(record.rss.shmem),
            swap_bytes: resident(record.rss.swap).filter(|&bytes| bytes > 0),
            oom_score_adj: Some(record.oom_score_adj),
            age_ms: decided.saturating_sub(started).as_millis().try_into().ok(),
            ..event::Process::default()
        };
        let process = Process {
            started: Some(started),
            parent_pid: Some(record.parent_pid),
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
            path: path(&end.cgroup, names).filter(|_| end.cgroup.is_cut == 0),
            at: Duration::from_nanos(end.boot_ns),
            limit_bytes: self.limit(end.memory.limit),
            peak_bytes: self.bytes(end.memory.peak),
        })
    }
}

fn path(cgroup: &raw::Cgroup, names: &[u8]) -> Option<String> {
    let names = String::from_utf8_lossy(names);
    let outermost_first: Vec<_> = names.split_terminator('\0').rev().collect();
    let is_known = !outermost_first.is_empty() || cgroup.is_cut == 0 && cgroup.id != 0;
    is_known.then(|| format!("/{}", outermost_first.join("/")))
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

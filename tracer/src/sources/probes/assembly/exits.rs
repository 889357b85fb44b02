//! Decodes the record of a process that exits, and of the memory that it was refused.

use std::collections::VecDeque;
use std::time::Duration;

use oomwhy_common::{self as raw, REFUSED_ARGUMENTS, Refuser, Tag};

use super::record::{Decoder, split};
use crate::event::{Source, WarningKind};
use crate::incident::{
    CommandLine, Exit, Incident, Kind, LastWords, Parent, Refusal, Refused, Resource,
};

/// A workload is warned of once in this time, however many of its processes fail.
const EPISODE: Duration = Duration::from_mins(1);
/// Past this many warnings in that time, there are no more.
const MAX_EPISODES: usize = 128;

pub struct Exited {
    /// `None` if its cgroup is unknown.
    pub exit: Option<Exit>,
    /// If it was refused memory, and that is news.
    pub warning: Option<Incident>,
}

pub struct ExitDecoder {
    decoder: Decoder,
    /// When each cgroup was last warned of, oldest first.
    warned: VecDeque<(Duration, u64, WarningKind)>,
}

impl ExitDecoder {
    pub fn new(decoder: Decoder) -> Self {
        Self {
            decoder,
            warned: VecDeque::new(),
        }
    }

    /// `None` for any other record.
    pub fn decode(&mut self, bytes: &[u8]) -> Option<Exited> {
        let (refusal, bytes) = match split::<Tag>(bytes)?.0 {
            Tag::REFUSAL => {
                split::<raw::Refusal>(bytes).map(|(refusal, rest)| (Some(refusal), rest))?
            }
            Tag::EXIT => (None, bytes),
            _ => return None,
        };
        let decoder = self.decoder;
        let (record, mut rest) = split::<raw::Exit>(bytes)?;
        let cgroup_id = split::<raw::Process>(rest)?.0.cgroup.id;
        let at = Duration::from_nanos(record.boot_ns);
        let mut process = decoder.process(&mut rest, at)?.process;
        let cgroup = process.facts.cgroup.clone();
        let exit = cgroup.clone().map(|cgroup| Exit {
            cgroup,
            comm: process.facts.comm.clone().unwrap_or_default(),
            started: process.started.unwrap_or(at),
            at,
            status: record.status.cast_signed(),
            parent: match record.parent {
                raw::Parent::OUTSIDE => Parent::Outside,
                raw::Parent::SLURM_STEP_DAEMON => Parent::SlurmStepDaemon,
                _ => Parent::Inside,
            },
            was_stopped: record.was_stopped != 0,
            was_refused: refusal.is_some(),
        });
        let Some(refusal) = refusal else {
            return Some(Exited {
                exit,
                warning: None,
            });
        };

        let reason = reason(decoder, &refusal);
        let reason = reason.filter(|reason| self.is_news(at, cgroup_id, reason.warning_kind()));
        let warning = reason.map(|reason| {
            let len = refusal.arguments_len as usize;
            let arguments = &refusal.arguments[..len.min(REFUSED_ARGUMENTS)];
            process.command_line = CommandLine::parse(arguments, len > REFUSED_ARGUMENTS);
            process.facts.anon_rss_bytes = Some(decoder.bytes(refusal.rss.anon));
            process.facts.file_rss_bytes = Some(decoder.bytes(refusal.rss.file));
            process.facts.shmem_rss_bytes = Some(decoder.bytes(refusal.rss.shmem));

            let mut warning = Incident::new(Kind::Failure(reason.warning_kind()), Source::Ebpf);
            warning.uptime = Some(at);
            warning.scope.cgroup = cgroup;
            warning.victims.push(process);
            warning.refusal = Some(Refusal {
                reason,
                status: record.status.cast_signed(),
            });
            warning
        });
        Some(Exited { exit, warning })
    }

    /// `None` for any other record.
    pub fn last_words(&self, bytes: &[u8]) -> Option<LastWords> {
        let (record, _) = split::<raw::LastWords>(bytes)?;
        (record.tag == Tag::LAST_WORDS).then(|| LastWords {
            pid: record.pid,
            at: Duration::from_nanos(record.boot_ns),
            status: record.status.cast_signed(),
            anon_bytes: Some(self.decoder.bytes(record.anon_pages)),
            counters: Some(record.counters),
        })
    }

    fn is_news(&mut self, now: Duration, cgroup_id: u64, kind: WarningKind) -> bool {
        self.warned
            .retain(|&(at, ..)| now < at.saturating_add(EPISODE));
        let is_known = self
            .warned
            .iter()
            .any(|(_, id, known)| (*id, known) == (cgroup_id, &kind));
        let is_news = !is_known && self.warned.len() < MAX_EPISODES;
        if is_news {
            self.warned.push_back((now, cgroup_id, kind));
        }
        is_news
    }
}

fn reason(decoder: Decoder, refusal: &raw::Refusal) -> Option<Refused> {
    let asked_bytes = decoder.bytes(refusal.asked_pages);
    let by_limit = |resource| Refused::ResourceLimit {
        resource,
        limit_bytes: refusal.limit,
        used_bytes: decoder.bytes(refusal.used_pages),
        asked_bytes,
    };
    Some(match refusal.by {
        Refuser::ADDRESS_SPACE => by_limit(Resource::AddressSpace),
        Refuser::DATA => by_limit(Resource::Data),
        Refuser::OVERCOMMIT => Refused::Overcommit { asked_bytes },
        Refuser::TMPFS => Refused::FullTmpfs {
            size_bytes: decoder.bytes(refusal.limit),
            path: None,
        },
        _ => return None,
    })
}

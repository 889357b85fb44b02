//! Writes a subject's readings into the history, with a closer look whenever it has changed much.

use serde::{Deserialize, Serialize};

use super::census::{self, Census};
use super::history::History;
use super::past::{Largest, Reading};
use super::subject::Subject;
use crate::host::{self, Procfs};
use crate::inspector::tmpfs::FindLargestFiles;
use crate::inspector::{self, ProcessFiles, Question, Reply};

/// The processes are counted again when the working set has moved by this share of the limit.
const CENSUS_STEP: u64 = 32;
/// Below this share of the limit it does not matter yet who holds it.
const CENSUS_FLOOR: u64 = 16;
/// The files in tmpfs are listed again when shared memory has moved by this share of the limit.
const FILES_STEP: u64 = 10;

#[derive(Debug, Clone, Default)]
pub struct HistoryWriter {
    at_last_census: u64,
    shared_at_last_listing: u64,
}

impl HistoryWriter {
    pub fn write(
        &mut self,
        subject: &Subject,
        reading: &Reading,
        limit: u64,
        procfs: &Procfs,
        history: &History,
    ) {
        history.with(subject.id(), |past| past.add(reading));
        let held = reading.working_set.saturating_add(reading.swap);
        if held < limit / CENSUS_FLOOR || held.abs_diff(self.at_last_census) < limit / CENSUS_STEP {
            return;
        }
        self.at_last_census = held;
        let ranked = subject.rank(procfs);
        let census = Census::new(host::uptime(), &ranked, reading.split.as_ref());
        history.with(subject.id(), |past| past.add_census(census));
        let pids = ranked.iter().map(|&(pid, _)| pid);
        history
            .command_lines
            .note(procfs, pids.take(census::PROCESSES));

        let Some(&(pid, _)) = ranked.first() else {
            return;
        };
        note_largest(subject, pid, procfs, history);
        let shared = reading.split.as_ref().and_then(|split| split.shmem_bytes);
        let has_moved =
            |bytes: &u64| bytes.abs_diff(self.shared_at_last_listing) >= limit / FILES_STEP;
        if let (Subject::Cgroup(_), Some(shared)) = (subject, shared.filter(has_moved)) {
            self.shared_at_last_listing = shared;
            history.with(subject.id(), |past| past.files.clear());
            let (history, scope) = (history.clone(), subject.id());
            let keep = move |files| history.amend(scope, |past| past.files = files);
            inspector::ask(procfs.share_of(pid), &FindLargestFiles(pid), keep);
        }
    }
}

fn note_largest(subject: &Subject, pid: u32, procfs: &Procfs, history: &History) -> Option<()> {
    let (stat, scope) = (procfs.stat(pid)?, subject.id());
    let known = history.with(scope, |past| {
        let known = past.largest.as_ref();
        Some(
            known
                .filter(|known| (known.pid, &known.comm) == (pid, &stat.comm))?
                .is_go,
        )
    });
    let history = history.clone();
    let keep = move |is_go| {
        let largest = Largest {
            pid,
            comm: stat.comm.clone(),
            seen: host::uptime(),
            is_go,
            threads: stat.threads,
        };
        history.amend(scope, |past| past.largest = Some(largest));
    };
    match known {
        Some(is_go) => keep(is_go),
        None => drop(inspector::ask(procfs.share_of(pid), &IsGo(pid), keep)),
    }
    Some(())
}

/// Whether the executable of the process with this pid has the ELF note of Go's linker.
#[derive(Serialize, Deserialize)]
pub struct IsGo(u32);

impl Question for IsGo {
    type Answer = bool;

    fn answer(self, reply: &mut Reply<bool>) -> Option<()> {
        let note = [4u32.to_ne_bytes(), *b"Go\0\0"].concat();
        let head = ProcessFiles::of(self.0)
            .read("exe", 8192)
            .unwrap_or_default();
        reply.send(&head.windows(note.len()).any(|bytes| bytes == note))
    }
}

//! Writes a subject's readings into the history, with a closer look whenever it has changed much.

use std::time::Duration;

use super::census::{self, Census};
use super::history::History;
use super::past::{Largest, Reading};
use super::subject::Subject;
use crate::host::{self, Procfs};

/// The processes are counted again when the working set has moved by this share of the limit.
const CENSUS_STEP: u64 = 32;
/// Below this share of the limit it does not matter yet who holds it.
const CENSUS_FLOOR: u64 = 16;
/// The files in tmpfs are listed again when shared memory has moved by this share of the limit.
const FILES_STEP: u64 = 10;
/// For a read of a workload's own files.
const WAIT: Duration = Duration::from_millis(100);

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
            let files = read(procfs, pid, host::tmpfs::largest_files).flatten();
            history.with(subject.id(), |past| past.files = files.unwrap_or_default());
        }
    }
}

fn note_largest(subject: &Subject, pid: u32, procfs: &Procfs, history: &History) -> Option<()> {
    let stat = procfs.stat(pid)?;
    let known = history.with(subject.id(), |past| {
        let known = past.largest.as_ref();
        Some(
            known
                .filter(|known| (known.pid, &known.comm) == (pid, &stat.comm))?
                .is_go,
        )
    });
    let largest = Largest {
        pid,
        comm: stat.comm,
        seen: host::uptime(),
        is_go: known.or_else(|| read(procfs, pid, Procfs::is_go))?,
        threads: stat.threads,
    };
    history.with(subject.id(), |past| past.largest = Some(largest));
    Some(())
}

/// `None` if the read takes too long.
fn read<T: Send + 'static>(procfs: &Procfs, pid: u32, what: fn(&Procfs, u32) -> T) -> Option<T> {
    let (share, procfs) = (procfs.share_of(pid), procfs.clone());
    host::gather_within(
        WAIT,
        share,
        std::iter::once_with(move || what(&procfs, pid)),
    )
    .pop()
}

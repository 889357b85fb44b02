//! Writes a subject's readings into its samples, with a closer look whenever it has changed much.

use super::census::{self, Census};
use super::observer::Fill;
use super::samples::Samples;
use crate::host::{self, Procfs};
use crate::inspector;
use crate::inspector::tmpfs::FindLargestFiles;
use crate::watcher::{Reading, Subject};

/// The processes are counted again when the working set has moved by this share of the limit.
const CENSUS_STEP: u64 = 32;
/// Below this share of the limit it does not matter yet who holds it.
const CENSUS_FLOOR: u64 = 16;
/// From this share of the limit, the files of the largest process are worth a look.
const FILLING_SHARE: u64 = 4;
/// A runtime gets advice only if it holds a third of the limit, so no more are identified.
const RUNTIMES_READ: usize = 3;
/// The files in tmpfs are listed again when shared memory has moved by this share of the limit.
const FILES_STEP: u64 = 10;

#[derive(Debug, Clone, Default)]
pub struct SampleWriter {
    at_last_census: u64,
    shared_at_last_listing: u64,
}

impl SampleWriter {
    pub fn write(
        &mut self,
        subject: &Subject,
        reading: &Reading,
        limit: u64,
        procfs: &Procfs,
        samples: &Samples,
    ) {
        samples.with(subject.id(), |past| past.add(reading));
        let held = reading.working_set.saturating_add(reading.swap);
        if held < limit / CENSUS_FLOOR || held.abs_diff(self.at_last_census) < limit / CENSUS_STEP {
            return;
        }
        self.at_last_census = held;
        let ranked = subject.rank(procfs);
        let split = reading.stat.as_ref().map(|stat| &stat.split);
        let census = Census::new(host::uptime(), &ranked, split);
        samples.with(subject.id(), |past| past.add_census(census));
        let pids = ranked.iter().map(|&(pid, _)| pid);
        samples
            .command_lines
            .note(procfs, pids.take(census::PROCESSES));

        let Some(&largest @ (pid, _)) = ranked.first() else {
            return;
        };
        let fill = if held < limit / FILLING_SHARE {
            Fill::Low
        } else if held < limit - limit / CENSUS_STEP {
            Fill::Filling
        } else {
            Fill::AtLimit
        };
        samples.observer.look(procfs, largest, fill);
        for &process in ranked.iter().take(RUNTIMES_READ) {
            samples.runtimes.identify(procfs, process, |_| {});
        }
        let shared = split.and_then(|split| split.shmem_bytes);
        let has_moved =
            |bytes: &u64| bytes.abs_diff(self.shared_at_last_listing) >= limit / FILES_STEP;
        if let (Subject::Cgroup(_), Some(shared)) = (subject, shared.filter(has_moved)) {
            self.shared_at_last_listing = shared;
            samples.with(subject.id(), |past| past.files.clear());
            let (samples, scope) = (samples.clone(), subject.id());
            let keep = move |files| samples.amend(scope, |past| past.files = files);
            inspector::ask(procfs.share_of(pid), &FindLargestFiles(pid), keep);
        }
    }
}

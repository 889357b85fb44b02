//! Finds the processes that may be a JVM or Node, at next to no cost for all others.

use std::collections::HashMap;
use std::time::Duration;

use crate::format::MIB;
use crate::host::Procfs;

/// Both runtimes start more threads than this, and take more memory, before any code of the program runs.
const LEAST_THREADS: u32 = 4;
const LEAST_BYTES: u64 = 4 * MIB;
/// A process is looked at again after this part of its age, since a script may wait before it runs one.
const AGE_PER_WAIT: u32 = 4;
const MAX_RETRIES: u8 = 16;
const LONGEST_WAIT: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Search {
    processes: HashMap<u32, Candidate>,
}

#[derive(Default)]
struct Candidate {
    due: Duration,
    /// Its size when it was last offered.
    bytes: u64,
    retries: u8,
}

impl Search {
    /// Those of `pids` that are worth a look: new ones, and those that have grown by half. `pids` are all
    /// that there are.
    pub fn sift(&mut self, procfs: &Procfs, pids: Vec<u32>, now: Duration) -> Vec<(u32, u64)> {
        let mut known = std::mem::take(&mut self.processes);
        let mut found = Vec::new();
        self.processes.reserve(pids.len());
        for pid in pids {
            let mut candidate = known.remove(&pid).unwrap_or_default();
            if now >= candidate.due {
                found.extend(candidate.look(procfs, pid, now).map(|bytes| (pid, bytes)));
            }
            self.processes.insert(pid, candidate);
        }
        found
    }

    /// Offers it again though it does not grow, since its runtime may not have finished starting.
    pub fn retry(&mut self, pid: u32) {
        if let Some(candidate) =
            (self.processes.get_mut(&pid)).filter(|it| it.retries < MAX_RETRIES)
        {
            (candidate.bytes, candidate.retries) = (0, candidate.retries + 1);
        }
    }
}

impl Candidate {
    fn look(&mut self, procfs: &Procfs, pid: u32, now: Duration) -> Option<u64> {
        let stat = procfs.stat(pid)?;
        self.due = now + LONGEST_WAIT.min(now.saturating_sub(stat.started) / AGE_PER_WAIT);
        stat.threads.filter(|&threads| threads >= LEAST_THREADS)?;
        let least = LEAST_BYTES.max(self.bytes / 2 * 3);
        self.bytes = procfs.anon_bytes(pid).filter(|&bytes| bytes >= least)?;
        Some(self.bytes)
    }
}

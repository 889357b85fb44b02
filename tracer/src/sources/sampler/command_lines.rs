//! The arguments and environment of large processes, read while they live.
//!
//! NUMA balancing unmaps pages to see who touches them next. Nobody touches these, so in a process
//! that has run for long they stay unmapped, and a probe can't fault them in.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crate::host::{self, Procfs};
use crate::incident::{CommandLine, Environment, Incident, Process};

const MAX_BYTES: usize = 1 << 20;
/// They are read again after this long, since a title can change.
const FRESH: Duration = Duration::from_secs(30);
const WAIT: Duration = Duration::from_millis(100);

/// Oldest first.
#[derive(Debug, Clone, Default)]
pub struct CommandLines(Arc<Mutex<VecDeque<Entry>>>);

#[derive(Debug)]
struct Entry {
    pid: u32,
    started: Duration,
    /// With another, the process has run another program or taken another title.
    comm: String,
    read: Duration,
    command_line: CommandLine,
    environment: Option<Environment>,
    bytes: usize,
}

impl Entry {
    fn read(procfs: &Procfs, mut process: Process) -> Option<Self> {
        procfs.read_command_line(&mut process)?;
        let ((pid, started), command_line) = (process.id()?, process.command_line?);
        Some(Self {
            bytes: size_of::<Self>()
                + command_line.arguments.bytes()
                + process.environment.as_ref().map_or(0, Environment::bytes),
            pid,
            started,
            comm: process.facts.comm?,
            read: host::uptime(),
            command_line,
            environment: process.environment,
        })
    }

    fn is_of(&self, process: &Process) -> bool {
        process.facts.pid == Some(self.pid)
            && process.facts.comm.as_ref() == Some(&self.comm)
            && process
                .started
                .is_some_and(|started| host::is_same_start(started, self.started))
    }
}

impl CommandLines {
    fn lock(&self) -> MutexGuard<'_, VecDeque<Entry>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Does nothing on a machine without NUMA balancing.
    pub fn note(&self, procfs: &Procfs, pids: impl Iterator<Item = u32>) {
        if procfs
            .read("sys/kernel/numa_balancing")
            .is_none_or(|setting| setting.trim() == "0")
        {
            return;
        }
        let now = host::uptime();
        let is_due = |process: &Process| {
            !self
                .lock()
                .iter()
                .any(|entry| entry.is_of(process) && now < entry.read + FRESH)
        };
        let due = pids.filter_map(|pid| Some((procfs.share_of(pid), procfs.process(pid, now)?)));
        let mut by_share = BTreeMap::<_, Vec<_>>::new();
        for (share, process) in due.filter(|(_, process)| is_due(process)) {
            by_share.entry(share).or_default().push(process);
        }
        let reads = by_share.into_iter().map(|(share, processes)| {
            // The reader keeps them itself, even late: a process that stays flat is not asked again.
            let (kept, procfs) = (self.clone(), procfs.clone());
            let read_all = move || {
                let entries = processes
                    .into_iter()
                    .filter_map(|process| Entry::read(&procfs, process));
                entries.for_each(|entry| kept.keep(entry));
            };
            (share, std::iter::once_with(read_all))
        });
        host::gather_each_within(WAIT, reads);
    }

    fn keep(&self, entry: Entry) {
        let mut entries = self.lock();
        entries.retain(|known| known.pid != entry.pid);
        entries.push_back(entry);
        let mut bytes: usize = entries.iter().map(|entry| entry.bytes).sum();
        while let Some(oldest) = entries.pop_front_if(|_| bytes > MAX_BYTES) {
            bytes -= oldest.bytes;
        }
    }

    /// Gives the incident's processes what could not be read of them at its own moment.
    pub fn fill_in(&self, incident: &mut Incident) {
        let (entries, time) = (self.lock(), incident.uptime.unwrap_or_default());
        for process in incident.processes_mut() {
            let is_whole = process.command_line.is_some() && process.environment.is_some();
            let Some(entry) = entries
                .iter()
                .find(|entry| !is_whole && entry.is_of(process))
            else {
                continue;
            };
            if process.command_line.is_none() {
                process.command_line = Some(entry.command_line.clone());
                process.facts.cmdline_age_ms =
                    time.saturating_sub(entry.read).as_millis().try_into().ok();
            }
            if process.environment.is_none() {
                process.environment.clone_from(&entry.environment);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Instant;
    use std::{fs, thread};

    use super::*;

    #[test]
    fn arguments_that_come_late_are_kept() {
        let root = tempfile::tempdir().unwrap();
        let stat = "7 (app) S 3 7 7 0 -1 0 0 0 0 0 0 0 0 0 20 0 1 0 1250 4096 1";
        for (name, text) in [
            ("sys/kernel/numa_balancing", "1"),
            ("7/stat", stat),
            ("7/status", "RssAnon: 4 kB"),
        ] {
            let path = root.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        let cmdline = root.path().join("7/cmdline");
        rustix::fs::mkfifoat(rustix::fs::CWD, &cmdline, 0o600.into()).unwrap();

        let command_lines = CommandLines::default();
        command_lines.note(&Procfs::at(root.path()), [7].into_iter());
        fs::write(cmdline, "app\0--late\0").unwrap();
        let began = Instant::now();
        while command_lines.lock().is_empty() {
            assert!(began.elapsed() < Duration::from_secs(20), "none were kept");
            thread::sleep(Duration::from_millis(5));
        }
        assert!(
            command_lines.lock()[0]
                .command_line
                .arguments
                .iter()
                .eq(["app", "--late"])
        );
    }

    #[test]
    fn the_oldest_make_room() {
        let command_lines = CommandLines::default();
        for pid in [1, 2, 3, 2] {
            command_lines.keep(Entry {
                pid,
                started: Duration::ZERO,
                comm: "app".into(),
                read: Duration::ZERO,
                command_line: CommandLine::default(),
                environment: None,
                bytes: MAX_BYTES / 2,
            });
        }
        assert!(
            command_lines
                .lock()
                .iter()
                .map(|entry| entry.pid)
                .eq([3, 2])
        );
    }
}

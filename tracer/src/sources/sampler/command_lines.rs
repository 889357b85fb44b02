//! The arguments and environment of large processes, read while they live.
//!
//! NUMA balancing unmaps pages to see who touches them next. Nobody touches these, so in a process
//! that has run for long they stay unmapped, and a probe can't fault them in.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use crate::format::millis;
use crate::host::{self, Procfs};
use crate::incident::{CommandLine, Environment, Incident, Process, QuotaKey};
use crate::inspector::{self, Pending, ProcessText, ReadCommandLine};

const MAX_BYTES: usize = 1 << 20;
/// They are read again after this long, since a title can change.
const FRESH: Duration = Duration::from_secs(30);

/// Oldest first.
#[derive(Debug, Clone, Default)]
pub struct CommandLines(Arc<Mutex<VecDeque<KeptCommandLine>>>);

#[derive(Debug)]
struct KeptCommandLine {
    pid: u32,
    started: Duration,
    /// With another, the process has run another program or taken another title.
    comm: String,
    read: Duration,
    command_line: CommandLine,
    environment: Option<Environment>,
    bytes: usize,
}

impl KeptCommandLine {
    fn new(process: &Process, text: ProcessText) -> Option<Self> {
        let (pid, started) = process.id()?;
        Some(Self {
            bytes: size_of::<Self>()
                + text.command_line.arguments.bytes()
                + text.environment.as_ref().map_or(0, Environment::bytes),
            pid,
            started,
            comm: process.facts.comm.clone()?,
            read: host::uptime(),
            command_line: text.command_line,
            environment: text.environment,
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
    /// Does nothing on a machine without NUMA balancing.
    pub fn note(&self, procfs: &Procfs, pids: impl Iterator<Item = u32>) {
        if procfs
            .read("sys/kernel/numa_balancing")
            .is_none_or(|setting| setting.trim() == "0")
        {
            return;
        }
        self.keep_fresh(procfs, pids);
    }

    /// For processes that may end before a probe can read them.
    pub fn keep_fresh(&self, procfs: &Procfs, pids: impl Iterator<Item = u32>) {
        let now = host::uptime();
        let is_due = |process: &Process| {
            !self
                .0
                .lock()
                .iter()
                .any(|entry| entry.is_of(process) && now < entry.read + FRESH)
        };
        for pid in pids {
            if let Some(process) = procfs.process(pid, now).filter(is_due) {
                self.read(procfs.share_of(pid), process);
            }
        }
    }

    /// The answer is kept however late it comes: a process that stays flat is not asked again.
    fn read(&self, share: QuotaKey, process: Process) -> Option<Pending> {
        let (question, kept) = (ReadCommandLine::of(&process)?, self.clone());
        Some(inspector::ask(share, &question, move |text| {
            if let Some(entry) = KeptCommandLine::new(&process, text) {
                kept.keep(entry);
            }
        }))
    }

    fn keep(&self, entry: KeptCommandLine) {
        let mut entries = self.0.lock();
        entries.retain(|known| known.pid != entry.pid);
        entries.push_back(entry);
        let mut bytes: usize = entries.iter().map(|entry| entry.bytes).sum();
        while let Some(oldest) = entries.pop_front_if(|_| bytes > MAX_BYTES) {
            bytes -= oldest.bytes;
        }
    }

    /// Gives the incident's processes what could not be read of them at its own moment.
    pub fn fill_in(&self, incident: &mut Incident) {
        let (entries, time) = (self.0.lock(), incident.uptime.unwrap_or_default());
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
                process.facts.cmdline_age_ms = Some(millis(time.saturating_sub(entry.read)));
            }
            if process.environment.is_none() {
                process.environment.clone_from(&entry.environment);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arguments_are_kept_though_nobody_waits_for_them() {
        let own = Procfs::own()
            .process(std::process::id(), Duration::ZERO)
            .unwrap();
        let command_lines = CommandLines::default();
        let pending = command_lines.read(QuotaKey::of(&"sampled"), own).unwrap();
        assert!(pending.wait_until(host::uptime() + Duration::from_mins(1)));
        assert!((command_lines.0.lock()[0].command_line.arguments.iter()).eq(std::env::args()));
    }

    #[test]
    fn the_oldest_make_room() {
        let command_lines = CommandLines::default();
        for pid in [1, 2, 3, 2] {
            command_lines.keep(KeptCommandLine {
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
                .0
                .lock()
                .iter()
                .map(|entry| entry.pid)
                .eq([3, 2])
        );
    }
}

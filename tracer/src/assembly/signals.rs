//! What one process sends in one go is one incident, however many victims it has.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use oomwhy_common::{self as raw, ProcessId, Tag};

use super::last_words::LastWords;
use super::record::{Decoder, Seen, split};
use crate::event::Source;
use crate::incident::{Incident, Kind, Process, Signalled};

/// A burst ends when its sender has been quiet for this long, in which its victims speak too.
const QUIET: Duration = Duration::from_millis(300);
const LONGEST: Duration = Duration::from_secs(1);
/// Senders and victims, of all bursts together.
const MAX_PROCESSES: usize = 4096;

#[derive(Default)]
pub struct Bursts {
    /// By when they began, and their sender's pid.
    all: BTreeMap<Key, Burst>,
    latest: HashMap<ProcessId, Key>,
    /// Of each process in a burst, with the number of bursts that it is in.
    words: HashMap<ProcessId, (usize, LastWords)>,
    processes: usize,
    /// The time of the latest signal, which moves on while a backlog is read.
    clock: Duration,
    pub dropped: u64,
}

type Key = (Duration, u64);

struct Burst {
    sender: Seen,
    is_from_kernel: bool,
    victims: Vec<Seen>,
    ends: Duration,
}

impl Bursts {
    pub fn push(&mut self, decoder: Decoder, bytes: &[u8]) -> Option<()> {
        let (signal, mut bytes) = split::<raw::Signal>(bytes)?;
        let is_victim = split::<Tag>(bytes)?.0 == Tag::VICTIM;
        let time = Duration::from_nanos(signal.boot_ns);
        let seen = decoder.process(&mut bytes, time)?;
        let id = seen.id;
        self.clock = self.clock.max(time);
        // By the signals' own times, which hold even if the agent was frozen.
        let is_open = |key: &&Key| self.all.get(key).is_some_and(|it| time < it.ends);
        let open = self.latest.get(&signal.sender).filter(is_open).copied();
        let open = open.filter(|key| is_victim || self.goes_on(*key, &seen));
        let has_room = self.processes < MAX_PROCESSES;
        let is_new = match (open, is_victim) {
            (None, false) if has_room => self.begin(&signal, seen, time),
            (Some(key), true) if has_room => self.all.get_mut(&key)?.add(&signal, seen, key.0),
            _ => {
                self.dropped += u64::from(is_victim);
                false
            }
        };
        if is_new {
            self.words.entry(id).or_default().0 += 1;
            self.processes += 1;
        }
        Some(())
    }

    /// A sender that has run another program since, or become another user, begins anew.
    fn goes_on(&mut self, key: Key, sender: &Seen) -> bool {
        let Some(earlier) = self.all.get_mut(&key).map(|it| &mut it.sender.process) else {
            return false;
        };
        let (then, now) = (&earlier.facts, &sender.process.facts);
        let is_same = (&then.comm, then.uid, &then.cgroup) == (&now.comm, now.uid, &now.cgroup);
        if let Some((_, words)) = self.words.get(&sender.id).filter(|_| !is_same) {
            words.give_to(earlier);
        }
        is_same
    }

    fn begin(&mut self, signal: &raw::Signal, sender: Seen, time: Duration) -> bool {
        let key = (time, sender.id.pid);
        self.latest.insert(sender.id, key);
        let burst = Burst {
            sender,
            is_from_kernel: signal.is_from_kernel != 0,
            victims: Vec::new(),
            ends: time + QUIET,
        };
        self.all.insert(key, burst).is_none()
    }

    pub fn hear(&mut self, text: &raw::Text, bytes: &[u8]) -> Option<()> {
        self.words.get_mut(&text.process)?.1.add(text, bytes);
        Some(())
    }

    pub fn deadline(&self) -> Option<Duration> {
        self.all.values().next().map(|it| it.ends)
    }

    pub fn pop(&mut self, now: Duration) -> Option<Incident> {
        let now = now.max(self.clock);
        loop {
            let oldest = self.all.first_entry().filter(|it| it.get().ends <= now)?;
            let (key, burst) = oldest.remove_entry();
            if self.latest.get(&burst.sender.id) == Some(&key) {
                self.latest.remove(&burst.sender.id);
            }
            let kind = Kind::Signal {
                may_be_for_memory: false,
            };
            let mut incident = Incident::new(kind, Source::Ebpf);
            incident.uptime = Some(key.0);
            incident.sender = Some(self.release(burst.sender)).filter(|_| !burst.is_from_kernel);
            incident.victims = (burst.victims.into_iter().map(|it| self.release(it))).collect();
            if !incident.victims.is_empty() {
                return Some(incident);
            }
        }
    }

    fn release(&mut self, seen: Seen) -> Process {
        let mut process = seen.process;
        self.processes = self.processes.saturating_sub(1);
        if let Some((bursts, words)) = self.words.get_mut(&seen.id) {
            if process.command_line.is_none() {
                words.give_to(&mut process);
            }
            *bursts -= 1;
            if *bursts == 0 {
                self.words.remove(&seen.id);
            }
        }
        process
    }
}

impl Burst {
    /// Whether the victim is a new one. It is kept as first seen, before it began to die.
    fn add(&mut self, signal: &raw::Signal, mut victim: Seen, began: Duration) -> bool {
        self.ends = (Duration::from_nanos(signal.boot_ns) + QUIET).min(began + LONGEST);
        let with_sigkill = signal.is_sigkill != 0;
        let known = self.victims.iter_mut().rfind(|it| it.id == victim.id);
        if let Some(signalled) = known.and_then(|it| it.process.signalled.as_mut()) {
            signalled.with_sigkill |= with_sigkill;
            return false;
        }
        victim.process.signalled = Some(Signalled {
            with_sigkill,
            by_ancestor: signal.is_to_descendant != 0,
        });
        self.victims.push(victim);
        true
    }
}

//! What one process sends in one go is one incident, however many victims it has.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use oomwhy_common::{self as raw, Means, ProcessId, SenderKind, Tag};

use super::process_text::Texts;
use super::record::{Decoder, Seen, split};
use crate::event::Source;
use crate::incident::{Incident, Kind, MAX_KILL_BYTES, Process, QuotaKey, Signalled};

/// A burst ends when its sender has been quiet for this long, in which its victims' texts come too.
const QUIET: Duration = Duration::from_millis(300);
const LONGEST: Duration = Duration::from_secs(1);
const MAX_TEXT_BYTES: usize = 1 << 20;

/// Each kind of sender has its own room, as in the ring buffer.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Room {
    Anyone,
    NamedKiller(QuotaKey),
    AllNamedKillers,
    KillerUnit,
}

impl Room {
    fn of(signal: &raw::Signal, sender: &Process) -> Self {
        match signal.sender_kind {
            SenderKind::KILLER_UNIT => Self::KillerUnit,
            SenderKind::NAMED_KILLER => Self::NamedKiller(sender.share()),
            _ => Self::Anyone,
        }
    }

    fn max_bytes(self) -> usize {
        match self {
            Self::Anyone | Self::AllNamedKillers => 3 << 20,
            Self::NamedKiller(_) => 256 << 10,
            Self::KillerUnit => MAX_KILL_BYTES,
        }
    }

    /// Itself, and the room that it is a part of.
    fn with_outer(self) -> impl Iterator<Item = Self> {
        let outer = matches!(self, Self::NamedKiller(_)).then_some(Self::AllNamedKillers);
        std::iter::once(self).chain(outer)
    }
}

pub struct Bursts {
    /// By when they began, and their sender's pid.
    all: BTreeMap<Key, Burst>,
    latest: HashMap<ProcessId, Key>,
    /// How many bursts each process is in. Texts are kept for these only.
    members: HashMap<ProcessId, usize>,
    texts: Texts,
    used_bytes: HashMap<Room, usize>,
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
    room: Room,
    bytes: usize,
}

impl Default for Bursts {
    fn default() -> Self {
        Self {
            all: BTreeMap::new(),
            latest: HashMap::new(),
            members: HashMap::new(),
            texts: Texts::new(MAX_TEXT_BYTES),
            used_bytes: HashMap::new(),
            clock: Duration::ZERO,
            dropped: 0,
        }
    }
}

impl Bursts {
    pub fn push(&mut self, decoder: Decoder, bytes: &[u8]) -> Option<()> {
        let (signal, mut bytes) = split::<raw::Signal>(bytes)?;
        let is_victim = split::<Tag>(bytes)?.0 == Tag::VICTIM;
        let time = Duration::from_nanos(signal.boot_ns);
        let seen = decoder.process(&mut bytes, time)?;
        self.clock = self.clock.max(time);
        // By the signals' own times, which hold even if the agent was frozen.
        let is_open = |key: &&Key| self.all.get(key).is_some_and(|burst| time < burst.ends);
        let open = self.latest.get(&signal.sender).filter(is_open).copied();
        if is_victim {
            let is_kept = open.and_then(|key| self.add_victim(key, &signal, seen));
            self.dropped += u64::from(is_kept.is_none());
        } else if !open.is_some_and(|key| self.goes_on(key, &seen)) {
            self.begin(&signal, seen, time);
        }
        Some(())
    }

    /// A sender that has run another program since, or become another user, begins anew.
    fn goes_on(&mut self, key: Key, sender: &Seen) -> bool {
        let Some(earlier) = self
            .all
            .get_mut(&key)
            .map(|burst| &mut burst.sender.process)
        else {
            return false;
        };
        let (then, now) = (&earlier.facts, &sender.process.facts);
        let is_same = (&then.comm, then.uid, &then.cgroup) == (&now.comm, now.uid, &now.cgroup);
        if !is_same {
            self.texts.give(sender.id, earlier);
        }
        is_same
    }

    fn begin(&mut self, signal: &raw::Signal, sender: Seen, time: Duration) {
        let (key, room) = ((time, sender.id.pid), Room::of(signal, &sender.process));
        let bytes = sender.process.bytes();
        self.latest.remove(&sender.id);
        if self.all.contains_key(&key) || !self.admit(room, sender.id, bytes) {
            return;
        }
        self.latest.insert(sender.id, key);
        let burst = Burst {
            sender,
            is_from_kernel: signal.means == Means::KERNEL,
            // Most have one victim, and a `Vec` would start with room for four.
            victims: Vec::with_capacity(1),
            ends: time + QUIET,
            room,
            bytes,
        };
        self.all.insert(key, burst);
    }

    /// A victim is kept as first seen, before it began to die. `None` if there is no room for it.
    fn add_victim(&mut self, key: Key, signal: &raw::Signal, mut victim: Seen) -> Option<()> {
        let burst = self.all.get_mut(&key)?;
        burst.ends = (Duration::from_nanos(signal.boot_ns) + QUIET).min(key.0 + LONGEST);
        let with_sigkill = signal.is_sigkill != 0;
        let known = burst
            .victims
            .iter_mut()
            .rfind(|other| other.id == victim.id);
        if let Some(signalled) = known.and_then(|known| known.process.signalled.as_mut()) {
            signalled.with_sigkill |= with_sigkill;
            return Some(());
        }
        victim.process.signalled = Some(Signalled {
            with_sigkill,
            by_ancestor: signal.is_to_descendant != 0,
            without_a_call: signal.means == Means::ON_BEHALF,
        });
        let (room, bytes) = (burst.room, victim.process.bytes());
        if !self.admit(room, victim.id, bytes) {
            return None;
        }
        let burst = self.all.get_mut(&key)?;
        burst.bytes += bytes;
        burst.victims.push(victim);
        Some(())
    }

    /// Takes room for a process, if there is any.
    fn admit(&mut self, room: Room, process: ProcessId, bytes: usize) -> bool {
        let used = |room| self.used_bytes.get(&room).unwrap_or(&0);
        if room
            .with_outer()
            .any(|room| used(room) + bytes > room.max_bytes())
        {
            return false;
        }
        for room in room.with_outer() {
            *self.used_bytes.entry(room).or_default() += bytes;
        }
        *self.members.entry(process).or_default() += 1;
        true
    }

    /// `None` if the text is of no process in a burst.
    pub fn add_text(&mut self, text: &raw::Text, bytes: &[u8]) -> Option<()> {
        self.members.get(&text.process)?;
        self.texts.add(text, bytes, 0);
        Some(())
    }

    pub fn take_dropped_texts(&mut self) -> u64 {
        std::mem::take(&mut self.texts.dropped)
    }

    pub fn oldest(&self) -> Option<Duration> {
        self.all.keys().next().map(|(began, _)| *began)
    }

    pub fn deadline(&self) -> Option<Duration> {
        self.all.values().next().map(|burst| burst.ends)
    }

    pub fn pop(&mut self, now: Duration) -> Option<Incident> {
        let now = now.max(self.clock);
        loop {
            let oldest = self
                .all
                .first_entry()
                .filter(|entry| entry.get().ends <= now)?;
            let (key, burst) = oldest.remove_entry();
            if self.latest.get(&burst.sender.id) == Some(&key) {
                self.latest.remove(&burst.sender.id);
            }
            for room in burst.room.with_outer() {
                *self.used_bytes.entry(room).or_insert(burst.bytes) -= burst.bytes;
            }
            self.used_bytes.retain(|_, bytes| *bytes > 0);
            // Until the killer's platform has found out.
            let may_be_for_memory = matches!(burst.room, Room::NamedKiller(_));
            let mut incident = Incident::new(Kind::Signal { may_be_for_memory }, Source::Ebpf);
            incident.uptime = Some(key.0);
            incident.sender = Some(self.release(burst.sender)).filter(|_| !burst.is_from_kernel);
            incident.victims = burst
                .victims
                .into_iter()
                .map(|victim| self.release(victim))
                .collect();
            incident.victims.shrink_to_fit();
            if !incident.victims.is_empty() {
                return Some(incident);
            }
        }
    }

    fn release(&mut self, seen: Seen) -> Process {
        let mut process = seen.process;
        if process.command_line.is_none() {
            self.texts.give(seen.id, &mut process);
        }
        if let Some(bursts) = self.members.get_mut(&seen.id) {
            *bursts -= 1;
            if *bursts == 0 {
                self.members.remove(&seen.id);
                self.texts.forget(seen.id);
            }
        }
        process
    }
}

//! Records in, incidents out. Pure: the caller brings the clock.

mod last_words;
mod record;
mod signals;

use std::collections::{HashMap, HashSet, VecDeque};
use std::time::Duration;

use oomwhy_common::{self as raw, ProcessId, Tag};

use self::last_words::LastWords;
pub use self::record::EndedCgroup;
use self::record::{Decoder, Seen, split};
use self::signals::Bursts;
use crate::incident::{Incident, MAX_CONSUMERS, Process};

/// How long a victim has to take its signal and give up its command line.
const VICTIM_WAIT: Duration = Duration::from_secs(1);
/// Thousands of victims can take longer. Each that speaks buys the others this much, for a while.
const QUEUE_WAIT: Duration = Duration::from_millis(250);
/// A verdict is only ever missing after an overflow, but a slow console can delay one.
const VERDICT_WAIT: Duration = Duration::from_secs(10);

pub struct Assembler {
    decoder: Decoder,
    decisions: u64,
    /// Oldest first. Records other than text belong to the last.
    pending: VecDeque<Pending>,
    last_words: HashMap<ProcessId, LastWords>,
    bursts: Bursts,
}

struct Pending {
    number: u64,
    incident: Incident,
    decided: Duration,
    trigger: Option<Seen>,
    candidates: Vec<Seen>,
    victims: Vec<Seen>,
    has_verdict: bool,
    deadline: Duration,
}

impl Assembler {
    pub fn new(page_bytes: u64) -> Self {
        Self {
            decoder: Decoder { page_bytes },
            decisions: 0,
            pending: VecDeque::new(),
            last_words: HashMap::new(),
            bursts: Bursts::default(),
        }
    }

    /// Takes one record. The end of a cgroup belongs to no incident, and is handed back.
    pub fn push(&mut self, bytes: &[u8], now: Duration) -> Option<EndedCgroup> {
        let (tag, _) = split::<Tag>(bytes)?;
        let understood = match tag {
            Tag::CGROUP_END => return self.decoder.cgroup_end(bytes),
            Tag::DECISION => self.open(bytes, now),
            Tag::SIGNAL => self.bursts.push(self.decoder, bytes),
            Tag::ARGUMENTS | Tag::TRIGGER_ARGUMENTS | Tag::ENVIRONMENT => self.hear(bytes, now),
            _ => (self.pending.back_mut()).and_then(|it| it.add(self.decoder, tag, bytes, now)),
        };
        if understood.is_none() {
            log::debug!("a record with {tag:?} fits no incident");
        }
        None
    }

    fn open(&mut self, bytes: &[u8], now: Duration) -> Option<()> {
        if let Some(previous) = self.pending.back_mut() {
            previous.close(now);
        }
        let incident = self.decoder.decision(bytes)?;
        self.decisions += 1;
        self.pending.push_back(Pending {
            number: self.decisions,
            decided: incident.uptime?,
            incident,
            trigger: None,
            candidates: Vec::new(),
            victims: Vec::new(),
            has_verdict: false,
            deadline: now + VERDICT_WAIT,
        });
        Some(())
    }

    fn hear(&mut self, bytes: &[u8], now: Duration) -> Option<()> {
        let (text, bytes) = split::<raw::Text>(bytes)?;
        let is_for_signal = self.bursts.hear(&text, bytes);
        if self.pending.is_empty() {
            return is_for_signal;
        }
        let words = self.last_words.entry(text.process).or_default();
        words.decision = self.decisions;
        words.add(&text, bytes);
        if let Some(oldest) = self
            .pending
            .front_mut()
            .filter(|_| text.tag == Tag::ARGUMENTS)
            && oldest.victims.iter().any(|it| it.id == text.process)
        {
            let later = (now + QUEUE_WAIT).min(oldest.decided + VERDICT_WAIT);
            oldest.deadline = oldest.deadline.max(later);
        }
        Some(())
    }

    /// When `pop` should be called though no record has come.
    pub fn deadline(&self) -> Option<Duration> {
        let of_decision = self.pending.front().map(|pending| pending.deadline);
        of_decision.into_iter().chain(self.bursts.deadline()).min()
    }

    /// The signals that there was no room for, since the last call.
    pub fn take_dropped_signals(&mut self) -> u64 {
        std::mem::take(&mut self.bursts.dropped)
    }

    /// The oldest incident, once it is whole or `now` is past its deadline. `now` must be a time
    /// before which every record has been pushed.
    pub fn pop(&mut self, now: Duration) -> Option<Incident> {
        self.pop_decision(now).or_else(|| self.bursts.pop(now))
    }

    fn pop_decision(&mut self, now: Duration) -> Option<Incident> {
        loop {
            let has_spoken = |it: &Seen| self.last_words.get(&it.id).is_some_and(|it| it.is_final);
            let oldest = self.pending.pop_front_if(|it| {
                now >= it.deadline || it.has_verdict && it.victims.iter().all(has_spoken)
            })?;
            let incident = oldest.finish(&self.last_words);
            let first_needed = self.pending.front().map_or(u64::MAX, |it| it.number);
            self.last_words
                .retain(|_, words| words.decision >= first_needed);
            // The kernel sends no signal to a chosen task that is already exiting.
            if !incident.victims.is_empty() {
                return Some(incident);
            }
        }
    }
}

impl Pending {
    fn add(&mut self, decoder: Decoder, tag: Tag, mut bytes: &[u8], now: Duration) -> Option<()> {
        match tag {
            _ if self.has_verdict => return None,
            Tag::TRIGGER => self.trigger = Some(decoder.process(&mut bytes, self.decided)?),
            Tag::SWEEP => {
                let (sweep, mut list) = split::<raw::Sweep>(bytes)?;
                self.incident.process_anon_bytes = Some(decoder.bytes(sweep.anon_pages));
                let candidates = std::iter::from_fn(|| decoder.process(&mut list, self.decided));
                self.candidates = candidates.collect();
            }
            Tag::TRAIL => drop(
                self.incident
                    .timeline
                    .splice(..0, decoder.trail(bytes, self.decided)?),
            ),
            Tag::VICTIM => {
                self.victims
                    .push(decoder.process(&mut bytes, self.decided)?);
                self.deadline = now + VERDICT_WAIT;
            }
            Tag::VERDICT => self.close(now),
            _ => return None,
        }
        Some(())
    }

    fn close(&mut self, now: Duration) {
        self.has_verdict = true;
        self.deadline = self.deadline.min(now + VICTIM_WAIT);
    }

    fn finish(self, last_words: &HashMap<ProcessId, LastWords>) -> Incident {
        let with_words = |seen: Seen| -> Process {
            let mut process = seen.process;
            if let Some(words) = last_words.get(&seen.id) {
                words.give_to(&mut process);
            }
            process
        };
        let mut incident = self.incident;
        incident.trigger = self.trigger.map(with_words);

        // Processes that share their memory each show all of it: one of them speaks for it.
        let mut memories = HashSet::new();
        for candidate in self.candidates {
            if memories.insert(candidate.mm) {
                incident.consumers.push(with_words(candidate));
            } else if let Some(total) = &mut incident.process_anon_bytes {
                *total = total.saturating_sub(candidate.process.facts.anon_rss_bytes.unwrap_or(0));
            }
        }
        incident.sort_consumers();
        incident.consumers.truncate(MAX_CONSUMERS);

        let is_group_kill = incident.scope.group_kill == Some(true);
        let mut cgroup_by_memory = HashMap::new();
        let mut ids = HashSet::new();
        for mut victim in self.victims.into_iter().filter(|it| ids.insert(it.id)) {
            let facts = &mut victim.process.facts;
            let owner = cgroup_by_memory.insert(victim.mm, facts.cgroup.clone());
            let dies_anyway = is_group_kill && owner.as_ref() == Some(&facts.cgroup);
            facts.shared_mm = Some(victim.mm != 0 && owner.is_some() && !dies_anyway);
            incident.victims.push(with_words(victim));
        }
        incident
    }
}

#[cfg(test)]
mod tests;

//! The records of one decision of the kernel's OOM killer, until all of them have come.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use oomwhy_common::{self as raw, ProcessId, Tag};

use super::process_text::Texts;
use super::record::{Decoder, Seen, split};
use crate::incident::{Incident, MAX_CONSUMERS, MAX_KILL_BYTES, MAX_VICTIMS, Process};

/// How long a victim has to take its signal and give up its command line.
pub const VICTIM_WAIT: Duration = Duration::from_secs(1);
/// Thousands of victims can take longer. Each victim's record extends the wait for the rest by this much.
pub const QUEUE_WAIT: Duration = Duration::from_millis(250);
/// A verdict is only ever missing after an overflow, but a slow console can delay one.
pub const VERDICT_WAIT: Duration = Duration::from_secs(10);

pub struct Pending {
    pub number: u64,
    incident: Incident,
    pub decided: Duration,
    trigger: Option<Seen>,
    weighed: Vec<Seen>,
    victims: Vec<Seen>,
    has_verdict: bool,
    pub deadline: Duration,
    /// What it takes of the agent's memory, without the texts.
    pub bytes: usize,
}

impl Pending {
    pub fn new(number: u64, incident: Incident, now: Duration) -> Option<Self> {
        Some(Self {
            number,
            decided: incident.uptime?,
            bytes: size_of::<Self>() + incident.bytes(),
            incident,
            trigger: None,
            weighed: Vec::new(),
            // Most kills have one victim, and a `Vec` would start with room for four.
            victims: Vec::with_capacity(1),
            has_verdict: false,
            deadline: now + VERDICT_WAIT,
        })
    }

    pub fn add(
        &mut self,
        decoder: Decoder,
        tag: Tag,
        mut bytes: &[u8],
        now: Duration,
    ) -> Option<()> {
        match tag {
            _ if self.has_verdict => return None,
            Tag::TRIGGER => self.trigger = Some(decoder.process(&mut bytes, self.decided)?),
            Tag::SWEEP => {
                let (sweep, mut list) = split::<raw::Sweep>(bytes)?;
                self.incident.process_anon_bytes = Some(decoder.bytes(sweep.anon_pages));
                let weighed = std::iter::from_fn(|| decoder.process(&mut list, self.decided));
                self.weighed = weighed.collect();
                self.weighed.shrink_to_fit();
                self.bytes += self
                    .weighed
                    .iter()
                    .map(|seen| seen.process.bytes())
                    .sum::<usize>();
            }
            Tag::TRAIL => drop(
                self.incident
                    .timeline
                    .splice(..0, decoder.trail(bytes, self.decided)?),
            ),
            Tag::VICTIM => {
                let victim = decoder.process(&mut bytes, self.decided)?;
                if self.victims.len() < MAX_VICTIMS && self.bytes < MAX_KILL_BYTES {
                    self.bytes += victim.process.bytes();
                    self.victims.push(victim);
                } else {
                    self.incident.victims_omitted += 1;
                }
                self.deadline = now + VERDICT_WAIT;
            }
            Tag::VERDICT => self.close(now),
            _ => return None,
        }
        Some(())
    }

    /// A process has taken its signal.
    pub fn note_death(&mut self, process: ProcessId, now: Duration) {
        if self.victims.iter().any(|victim| victim.id == process) {
            let later = (now + QUEUE_WAIT).min(self.decided + VERDICT_WAIT);
            self.deadline = self.deadline.max(later);
        }
    }

    pub fn is_ready(&self, texts: &Texts, now: Duration) -> bool {
        now >= self.deadline
            || self.has_verdict && self.victims.iter().all(|victim| texts.is_final(victim.id))
    }

    pub fn close(&mut self, now: Duration) {
        self.has_verdict = true;
        self.deadline = self.deadline.min(now + VICTIM_WAIT);
    }

    pub fn finish(self, texts: &Texts) -> Incident {
        let with_text = |seen: Seen| -> Process {
            let mut process = seen.process;
            texts.give(seen.id, &mut process);
            process
        };
        let mut incident = self.incident;
        incident.trigger = self.trigger.map(with_text);

        // Processes that share their memory each show all of it: only one of them counts.
        let mut memories = HashSet::new();
        incident.consumers.reserve_exact(self.weighed.len());
        for candidate in self.weighed {
            if memories.insert(candidate.mm) {
                incident.consumers.push(with_text(candidate));
            } else if let Some(total) = &mut incident.process_anon_bytes {
                *total = total.saturating_sub(candidate.process.facts.anon_rss_bytes.unwrap_or(0));
            }
        }
        incident.sort_consumers();
        incident.consumers.truncate(MAX_CONSUMERS);

        let is_group_kill = incident.scope.group_kill == Some(true);
        let mut cgroup_by_memory = HashMap::new();
        let mut ids = HashSet::new();
        incident.victims.reserve_exact(self.victims.len());
        for mut victim in self
            .victims
            .into_iter()
            .filter(|victim| ids.insert(victim.id))
        {
            let facts = &mut victim.process.facts;
            let owner = cgroup_by_memory.insert(victim.mm, facts.cgroup.clone());
            let dies_anyway = is_group_kill && owner.as_ref() == Some(&facts.cgroup);
            facts.shared_mm = Some(victim.mm != 0 && owner.is_some() && !dies_anyway);
            incident.victims.push(with_text(victim));
        }
        incident
    }
}

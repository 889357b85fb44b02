//! Records in, incidents out. Pure: the caller brings the clock.

mod decision;
mod exits;
pub mod gaps;
mod process_text;
mod record;
mod signals;

use std::collections::VecDeque;
use std::time::Duration;

use oomwhy_common::{self as raw, Tag};

use self::decision::Pending;
pub use self::exits::ExitDecoder;
use self::process_text::Texts;
pub use self::record::Decoder;
use self::record::split;
use self::signals::Bursts;
use crate::event::Lost;
use crate::incident::{EndedCgroup, Incident};

/// When the decisions behind a slow one take this much, it is passed on as it is.
const MAX_PENDING_BYTES: usize = 8 << 20;
const MAX_TEXT_BYTES: usize = 2 << 20;

pub struct Assembler {
    decoder: Decoder,
    decisions: u64,
    /// Oldest first. Records other than text belong to the last.
    pending: VecDeque<Pending>,
    /// Each is marked with how many decisions had been seen when it came.
    texts: Texts,
    bursts: Bursts,
}

impl Assembler {
    pub fn new(decoder: Decoder) -> Self {
        Self {
            decoder,
            decisions: 0,
            pending: VecDeque::new(),
            texts: Texts::new(MAX_TEXT_BYTES),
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
            Tag::ARGUMENTS | Tag::TRIGGER_ARGUMENTS | Tag::ENVIRONMENT => self.add_text(bytes, now),
            _ => (self.pending.back_mut())
                .and_then(|pending| pending.add(self.decoder, tag, bytes, now)),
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
        self.pending
            .push_back(Pending::new(self.decisions, incident, now)?);
        Some(())
    }

    fn add_text(&mut self, bytes: &[u8], now: Duration) -> Option<()> {
        let (text, bytes) = split::<raw::Text>(bytes)?;
        let is_for_signal = self.bursts.add_text(&text, bytes);
        let Some(oldest) = self.pending.front_mut() else {
            return is_for_signal;
        };
        self.texts.add(&text, bytes, self.decisions);
        if text.tag == Tag::ARGUMENTS {
            oldest.note_death(text.process, now);
        }
        Some(())
    }

    /// The time of the oldest kill or signal that has not been popped yet.
    pub fn unfinished_since(&self) -> Option<Duration> {
        let of_decision = self.pending.front().map(|pending| pending.decided);
        of_decision.into_iter().chain(self.bursts.oldest()).min()
    }

    /// When `pop` should be called though no record has come.
    pub fn deadline(&self) -> Option<Duration> {
        let of_decision = self.pending.front().map(|pending| pending.deadline);
        of_decision.into_iter().chain(self.bursts.deadline()).min()
    }

    /// What there was no room for, since the last call.
    pub fn take_losses(&mut self) -> [(Lost, u64); 2] {
        let details = std::mem::take(&mut self.texts.dropped) + self.bursts.take_dropped_texts();
        [
            (Lost::Signals, std::mem::take(&mut self.bursts.dropped)),
            (Lost::Details, details),
        ]
    }

    /// The oldest incident, once it is whole or `now` is past its deadline. `now` must be a time
    /// before which every record has been pushed.
    pub fn pop(&mut self, now: Duration) -> Option<Incident> {
        self.pop_decision(now).or_else(|| self.bursts.pop(now))
    }

    fn pop_decision(&mut self, now: Duration) -> Option<Incident> {
        loop {
            let is_full = self
                .pending
                .iter()
                .map(|pending| pending.bytes)
                .sum::<usize>()
                > MAX_PENDING_BYTES;
            let oldest = (self.pending)
                .pop_front_if(|pending| is_full || pending.is_ready(&self.texts, now))?;
            let incident = oldest.finish(&self.texts);
            let first_needed = self
                .pending
                .front()
                .map_or(u64::MAX, |pending| pending.number);
            self.texts.forget_before(first_needed);
            // The kernel sends no signal to a chosen task that is already exiting.
            if !incident.victims.is_empty() {
                return Some(incident);
            }
        }
    }
}

#[cfg(test)]
mod tests;

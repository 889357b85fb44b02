//! The Events that are owed to the API server. A repeat only raises a count. Pure.

use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::notice::Notice;
use crate::event::derive_id;

const MAX_ENTRIES: usize = 512;
/// How often one Event's count is brought up to date.
const UPDATE_INTERVAL: Duration = Duration::from_secs(30);
/// After this long without a repeat, the next one is news, in its own words.
const EPISODE_GAP: Duration = Duration::from_mins(30);

#[derive(Default)]
pub struct Ledger {
    entries: Vec<Entry>,
    dropped: u64,
    is_closing: bool,
}

#[derive(Debug, Clone)]
pub struct Entry {
    pub name: String,
    pub notice: Notice,
    pub first: Timestamp,
    pub last: Timestamp,
    pub count: u64,
    /// How much of `count` is no longer owed.
    settled: u64,
    pub is_created: bool,
    seen: Instant,
    due: Instant,
}

impl Ledger {
    pub fn add(&mut self, notice: Notice, time: Timestamp, now: Instant) {
        self.entries
            .retain(|it| it.is_owed() || now - it.seen < EPISODE_GAP);
        let is_same = |it: &&mut Entry| {
            let it = &it.notice;
            (&it.regarding, it.reason, &it.sameness)
                == (&notice.regarding, notice.reason, &notice.sameness)
        };
        if let Some(entry) = self.entries.iter_mut().find(is_same) {
            (entry.count, entry.last, entry.seen) = (entry.count + 1, entry.last.max(time), now);
            return;
        }
        if self.entries.len() >= MAX_ENTRIES {
            let Some(oldest) = self.entries.iter().position(|it| !it.is_owed()) else {
                self.dropped += 1;
                return;
            };
            self.entries.remove(oldest);
        }
        self.entries.push(Entry {
            name: format!(
                "oomwhy.{}",
                derive_id(&(&notice.regarding, notice.reason, &notice.note, time))
            ),
            notice,
            first: time,
            last: time,
            count: 1,
            settled: 0,
            is_created: false,
            seen: now,
            due: now,
        });
    }

    /// What to write next. News goes before counts.
    pub fn next(&self, now: Instant) -> Option<Entry> {
        let due = self
            .entries
            .iter()
            .filter(|it| it.is_owed() && (it.due <= now || self.is_closing));
        due.min_by_key(|it| (it.is_created, it.due)).cloned()
    }

    /// `written` came from `next`, and the API server has taken it, or refused it for good.
    pub fn settle(&mut self, written: &Entry, is_taken: bool, now: Instant) {
        if !is_taken {
            self.dropped += written.count - written.settled;
        }
        if let Some(entry) = self.original_of(written) {
            (entry.settled, entry.due) = (written.count, now + UPDATE_INTERVAL);
            entry.is_created |= is_taken;
        }
    }

    /// After a failure that may last for this one alone, so that the others get their turn.
    pub fn postpone(&mut self, failed: &Entry, until: Instant) {
        if let Some(entry) = self.original_of(failed) {
            entry.due = until;
        }
    }

    fn original_of(&mut self, copy: &Entry) -> Option<&mut Entry> {
        self.entries.iter_mut().find(|it| it.name == copy.name)
    }

    pub fn owed(&self) -> u64 {
        self.entries.iter().map(|it| it.count - it.settled).sum()
    }

    /// From now on, everything is due.
    pub fn close(&mut self) {
        self.is_closing = true;
    }

    pub fn take_dropped(&mut self) -> u64 {
        std::mem::take(&mut self.dropped)
    }
}

impl Entry {
    fn is_owed(&self) -> bool {
        self.count > self.settled
    }
}

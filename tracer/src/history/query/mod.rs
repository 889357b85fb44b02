//! Answers a question from stored events, keeping only 8 bytes of each that matches.

mod coverage;
mod duplicates;
mod endings;
mod evictions;
mod filter;
mod groups;
mod resolve;
mod verdict;

use jiff::Timestamp;

pub use self::coverage::Coverage;
use self::coverage::WatchedPeriod;
use self::duplicates::Duplicates;
use self::endings::Endings;
use self::evictions::Evictions;
pub use self::filter::Filter;
pub use self::groups::Group;
use self::groups::Groups;
use crate::event::{Body, Event, Origin, WarningKind};

/// Takes events in any order, and any number of times.
#[derive(Debug)]
pub struct Query {
    filter: Filter,
    duplicates: Duplicates,
    kills: Groups,
    /// A runtime that fails at its own limit is as bad as a kill, so no kill hides it.
    full_heaps: Groups,
    warnings: Groups,
    /// When the question is about a job.
    endings: Option<Endings>,
    signals: Groups,
    evictions: Evictions,
    doubtful_signals: u64,
    pub coverage: Coverage,
    /// The kills and warnings that a filter on time could not place.
    pub undated: u64,
}

impl Query {
    /// Shows at most `limit` groups. With `each`, every event is a group of its own.
    pub fn new(filter: Filter, limit: usize, each: bool) -> Self {
        Self {
            coverage: Coverage::new(filter.since, filter.until),
            endings: filter.job.as_ref().map(|id| Endings::new(id.contains('.'))),
            filter,
            duplicates: Duplicates::default(),
            kills: Groups::new(limit, each),
            full_heaps: Groups::new(limit, each),
            warnings: Groups::new(limit, each),
            signals: Groups::new(limit, each),
            evictions: Evictions::default(),
            doubtful_signals: 0,
            undated: 0,
        }
    }

    /// Returns whether the event is part of the answer, and new.
    pub fn admits(&mut self, event: &Event) -> bool {
        if !self.filter.matches_node(event.origin.node.as_deref()) {
            return false;
        }
        self.coverage.add(event);
        if !self.filter.matches_subject(event) {
            if self.filter.may_match_omitted_kills(event) {
                self.coverage.add_omitted_kills(event);
            }
            return false;
        }
        let is_in_time = self.filter.matches_time(event.origin.time);
        is_in_time != Some(false) && self.duplicates.is_new(event) && {
            self.undated += u64::from(is_in_time.is_none());
            is_in_time.is_some()
        }
    }

    /// Whether an event of which only this is known could be part of the answer.
    pub fn may_concern(&self, origin: &Origin) -> bool {
        (origin.node.is_none() || self.filter.matches_node(origin.node.as_deref()))
            && self.filter.matches_time(origin.time) != Some(false)
    }

    pub fn keep(&mut self, event: Event) {
        if let Some(endings) = &mut self.endings {
            endings.add(&event);
        }
        self.evictions.note_kill(&event);
        match &event.body {
            Body::Kill(_) => self.kills.add(event),
            Body::Warning(warning) if warning.kind == WarningKind::HeapLimit => {
                self.full_heaps.add(event);
            }
            Body::Warning(_) if self.kills.total() == 0 || self.endings.is_some() => {
                self.warnings.add(event);
            }
            Body::Signal(signal) => {
                self.doubtful_signals += u64::from(signal.may_be_for_memory == Some(true));
                if let Some(earlier) = self.evictions.hold(event) {
                    self.signals.add(earlier);
                }
            }
            _ => {}
        }
    }

    /// `is_whole` says that every input could be read.
    pub fn answer(mut self, now: Timestamp, is_whole: bool) -> Answer {
        for signal in self.evictions.finish() {
            self.signals.add(signal);
        }
        let has_kills = self.kills.total() > 0;
        let total = if has_kills {
            self.kills.total()
        } else {
            self.warnings.total()
        };
        let (mut groups, full_heaps) = (self.kills.finish(), self.full_heaps.total());
        groups.extend(self.full_heaps.finish());
        // A job's owner also needs to know if it hung after the kill.
        let is_hang = |group: &Group| match &group.latest.body {
            Body::Warning(warning) => matches!(
                warning.kind,
                WarningKind::Stalled | WarningKind::StuckVictim
            ),
            _ => false,
        };
        let warnings = self.warnings.finish().into_iter();
        groups.extend(
            warnings.filter(|group| !has_kills || self.endings.is_some() && is_hang(group)),
        );
        groups.sort_by_key(|group| group.latest.origin.time);
        Answer {
            has_kills,
            is_whole,
            is_filtered: self.filter.has_subject(),
            total,
            full_heaps,
            doubtful_signals: self.doubtful_signals,
            watch: self.coverage.finish(now),
            groups,
            signals: self.signals.finish(),
            endings: self.endings,
        }
    }
}

#[derive(Debug)]
pub struct Answer {
    /// If not, the groups are of warnings.
    has_kills: bool,
    /// The question was about some workloads only.
    is_filtered: bool,
    is_whole: bool,
    total: u64,
    full_heaps: u64,
    /// The SIGKILLs that may have been for memory.
    doubtful_signals: u64,
    /// The latest last.
    pub groups: Vec<Group>,
    /// The SIGKILLs that were no OOM kills.
    pub signals: Vec<Group>,
    watch: WatchedPeriod,
    endings: Option<Endings>,
}

#[cfg(test)]
mod tests;

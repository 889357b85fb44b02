//! Answers a question from stored events, keeping only 8 bytes of each that matches.

mod answer;
mod coverage;
mod duplicates;
mod endings;
mod evictions;
mod filter;
mod groups;
mod images;
mod overview;
mod resolve;
mod selection;
mod subject;
mod tally;

use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};

pub use self::answer::Answer;
use self::duplicates::Duplicates;
use self::endings::Endings;
use self::evictions::Evictions;
pub use self::filter::Filter;
use self::groups::Groups;
pub use self::selection::Selection;
use crate::event::{Body, Event, WarningKind};

/// A crash loop is warned of again as soon as it restarts.
const NEXT_ROUND: SignedDuration = SignedDuration::from_mins(10);

/// Takes events in any order, and any number of times.
#[derive(Debug)]
pub struct Query {
    pub selection: Selection,
    limit: usize,
    duplicates: Duplicates,
    kills: Groups,
    /// A runtime that fails at its own limit is as bad as a kill, so it is counted by itself.
    full_heaps: Groups,
    /// The warnings that a kill may come.
    forewarnings: Groups,
    warnings: Groups,
    /// When the question is about a job.
    endings: Option<Endings>,
    signals: Groups,
    evictions: Evictions,
    doubtful_signals: u64,
    /// The kills and warnings that a filter on time could not place.
    pub undated: u64,
}

impl Query {
    /// Shows at most `limit` groups. With `each`, every event is a group of its own.
    pub fn new(filter: Filter, limit: usize, each: bool) -> Self {
        Self {
            endings: filter.job.as_ref().map(|id| Endings::new(id.contains('.'))),
            selection: Selection::new(filter),
            limit,
            duplicates: Duplicates::default(),
            kills: Groups::new(limit, each),
            full_heaps: Groups::new(limit, each),
            forewarnings: Groups::new(limit, each),
            warnings: Groups::new(limit, each),
            signals: Groups::new(limit, each),
            evictions: Evictions::default(),
            doubtful_signals: 0,
            undated: 0,
        }
    }

    /// Returns whether the event is part of the answer, and new.
    pub fn admits(&mut self, event: &Event) -> bool {
        self.selection.admits(event) && self.duplicates.is_new(event) && {
            let is_placed = (self.selection.filter.matches_time(event.origin.time)).is_some();
            self.undated += u64::from(!is_placed);
            is_placed
        }
    }

    pub fn keep(&mut self, event: Event) {
        if let Some(endings) = &mut self.endings {
            endings.add(&event);
        }
        self.evictions.note_kill(&event);
        match &event.body {
            Body::Kill(_) => self.kills.add(event),
            Body::Warning(warning) => match warning.kind {
                WarningKind::HeapLimit => self.full_heaps.add(event),
                WarningKind::NearLimit | WarningKind::Forecast => self.forewarnings.add(event),
                _ => self.warnings.add(event),
            },
            Body::Signal(signal) => {
                self.doubtful_signals += u64::from(signal.may_be_for_memory == Some(true));
                if let Some(earlier) = self.evictions.hold(event) {
                    self.signals.add(earlier);
                }
            }
            _ => {}
        }
    }

    /// A kill says all that the warnings before it did.
    fn drop_what_came_true(&mut self) {
        let mut last_kills = HashMap::new();
        for tally in self.kills.tallies() {
            for mark in tally.outline.marks {
                let last = last_kills.entry(mark).or_default();
                *last = tally.last.0.max(*last);
            }
        }
        self.forewarnings.remove(|tally| {
            let mut kills = (tally.outline.marks.iter()).filter_map(|mark| last_kills.get(mark));
            kills.any(|killed| {
                let times = tally.last.0.zip(*killed);
                times.is_none_or(|(warned, killed)| warned.duration_since(killed) <= NEXT_ROUND)
            })
        });
    }

    /// `is_whole` says that every input could be read.
    pub fn answer(mut self, now: Timestamp, is_whole: bool) -> Answer {
        self.drop_what_came_true();
        for signal in self.evictions.finish() {
            self.signals.add(signal);
        }
        let others = [
            &self.full_heaps,
            &self.warnings,
            &self.signals,
            &self.forewarnings,
        ];
        let overview = overview::overview(&self.kills, &others, self.limit);
        let (kills, full_heaps) = (self.kills.total(), self.full_heaps.total());
        let warnings = (self.warnings.total()).saturating_add(self.forewarnings.total());
        let Selection { filter, background } = self.selection;

        let mut groups = self.kills.finish();
        for group in &mut groups {
            let began = group.latest.body.workload().zip(group.tally.first);
            group.new_image = began.and_then(|(workload, first)| {
                background.images.change(workload, filter.since, first)
            });
        }
        groups.extend(self.full_heaps.finish());
        let least_first = (self.forewarnings.finish().into_iter()).chain(self.warnings.finish());
        groups.extend(least_first.rev().take(self.limit));
        groups.sort_by_key(|group| group.latest.origin.time);
        Answer {
            is_whole: is_whole && !background.has_damaged_kill,
            is_filtered: filter.has_subject(),
            kills,
            warnings,
            full_heaps,
            doubtful_signals: self.doubtful_signals,
            watch: background.coverage.finish(now),
            overview,
            groups,
            signals: self.signals.finish(),
            endings: self.endings,
        }
    }
}

#[cfg(test)]
mod tests;

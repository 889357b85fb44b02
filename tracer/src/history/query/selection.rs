//! Picks the events that a question is about, and learns from all the others what the answer needs.
//! For a cluster, each node does that for its own.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::coverage::Coverage;
use super::filter::Filter;
use super::images::Images;
use crate::event::{Event, Origin};
use crate::history::Tally;

#[derive(Debug)]
pub struct Selection {
    pub filter: Filter,
    pub background: Background,
}

/// What the events say that are not part of the answer themselves.
#[derive(Debug, Serialize, Deserialize)]
pub struct Background {
    pub(super) coverage: Coverage,
    pub(super) images: Images,
    /// A damaged line may have been a kill that the question is about.
    pub(super) has_damaged_kill: bool,
}

impl Selection {
    pub fn new(filter: Filter) -> Self {
        let background = Background {
            coverage: Coverage::new(filter.since, filter.until),
            images: Images::default(),
            has_damaged_kill: false,
        };
        Self { filter, background }
    }

    /// Also admits an event that has no time, though the filter asks for one.
    pub fn admits(&mut self, event: &Event) -> bool {
        let (filter, background) = (&self.filter, &mut self.background);
        if !filter.matches_node(event.origin.node.as_deref()) {
            return false;
        }
        background.coverage.add(event);
        let may_be_in_time = filter.matches_time(event.origin.time) != Some(false);
        if may_be_in_time {
            background.images.add(event);
        }
        let is_about_it = filter.matches_subject(event);
        if !is_about_it && filter.may_match_omitted_kills(event) {
            background.coverage.add_omitted_kills(event);
        }
        is_about_it && may_be_in_time
    }

    /// `live_at` is the time of the question, if an agent still has the input open.
    pub fn end_input(&mut self, tally: Option<&Tally>, live_at: Option<Timestamp>) {
        let may_concern = |origin: &Origin| {
            (origin.node.is_none() || self.filter.matches_node(origin.node.as_deref()))
                && self.filter.matches_time(origin.time) != Some(false)
        };
        let mut damaged_kills = tally.iter().flat_map(|tally| &tally.damaged_kills);
        self.background.has_damaged_kill |= damaged_kills.any(may_concern);
        self.background.coverage.end_input(live_at);
    }

    pub fn merge(&mut self, other: Background) {
        let own = &mut self.background;
        own.coverage.merge(other.coverage);
        own.images.merge(other.images);
        own.has_damaged_kill |= other.has_damaged_kill;
    }
}

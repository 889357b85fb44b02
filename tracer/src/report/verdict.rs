//! An answer in sentences.

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::coverage::{NodeWatch, Period};
use super::endings::Endings;
use super::{Answer, Group};
use crate::event::Body;
use crate::words::{Harmless, count};

const MAX_NODES: usize = 10;
const MAX_GAPS: usize = 3;

impl Answer {
    pub fn is_empty(&self) -> bool {
        self.total == 0
            && self.signals.is_empty()
            && self.watch.nodes.is_empty()
            && self.endings.as_ref().is_none_or(Endings::is_empty)
    }

    /// A job's summaries vouch for it better than its nodes' heartbeats can.
    fn clean_end(&self) -> Option<String> {
        self.endings
            .as_ref()
            .filter(|_| self.is_whole && !self.has_kills)?
            .all_clean()
    }

    pub fn headline(&self) -> String {
        let is_counted = |it: &&Group| matches!(it.latest.body, Body::Kill(_)) == self.has_kills;
        let shown: u64 = self
            .groups
            .iter()
            .filter(is_counted)
            .map(Group::count)
            .sum();
        let noun = if self.has_kills { "kill" } else { "warning" };
        let mut total = count(self.total, noun);
        if shown < self.total {
            let hidden = self.total - shown;
            total = format!("{total}, with {hidden} not shown; raise --limit, or add a filter");
        }
        if self.has_kills {
            return format!("{total}.");
        }
        let kill = if !self.signals.is_empty() {
            "OOM kill"
        } else if self.is_filtered {
            "matching kill"
        } else {
            "kill"
        };
        let nodes = &self.watch.nodes;
        let verdict = if let Some(verdict) = self.endings.as_ref().and_then(Endings::counted_kills)
        {
            verdict
        } else if !self.is_whole {
            format!("Unknown: no {kill} was found, but not everything could be read.")
        } else if let Some(verdict) = self.clean_end() {
            verdict
        } else if nodes.is_empty() && self.endings.as_ref().is_some_and(|it| !it.is_empty()) {
            "No kill is on record so far.".into()
        } else if nodes.iter().all(is_unwatched) {
            format!("Unknown: no {kill} is on record, but nothing shows that oomwhy was watching.")
        } else if nodes.iter().all(is_watched) {
            format!("No {kill}, and oomwhy was watching.")
        } else {
            format!("No {kill} is on record, but oomwhy was not watching all of the time.")
        };
        match self.total {
            0 => verdict,
            _ => format!("{verdict} {total}."),
        }
    }

    /// What stands behind the headline. Beside kills, only what may hide more of them.
    pub fn coverage(&self, zone: &TimeZone) -> Vec<String> {
        let mut nodes: Vec<_> = self.watch.nodes.iter().collect();
        if self.has_kills || self.clean_end().is_some() {
            nodes.retain(|it| it.has_losses);
        }
        nodes.sort_by_key(|it| is_watched(it));
        let mut lines: Vec<_> = (nodes.iter().take(MAX_NODES))
            .map(|it| format!("{}: {}", Harmless(&it.name), describe(it, zone)))
            .collect();
        if let Some(more @ 1..) = nodes.len().checked_sub(MAX_NODES) {
            lines.push(format!(
                "and {}; choose one with --node",
                count(more, "more node")
            ));
        }
        match &self.endings {
            Some(_) if self.is_empty() => lines.push(
                "A job has no record before its first step ends or it meets trouble, and none that \
                 another user can read."
                    .into(),
            ),
            Some(endings) => lines.extend(endings.lines()),
            None => {}
        }
        lines
    }
}

fn is_watched(node: &NodeWatch) -> bool {
    node.gaps.is_empty() && !node.has_losses
}

fn is_unwatched(node: &NodeWatch) -> bool {
    node.gaps == [node.period]
}

fn describe(node: &NodeWatch, zone: &TimeZone) -> String {
    let time = |it: Timestamp| it.to_zoned(zone.clone()).strftime("%F %T %Z").to_string();
    let period = |it: &Period| format!("from {} to {}", time(it.from), time(it.to));
    if is_unwatched(node) {
        return format!("no sign of the agent {}", period(&node.period));
    }
    let (mut watched, mut gaps) = (node.period, node.gaps.as_slice());
    let (mut before, mut after) = ("", "");
    if let [first, rest @ ..] = gaps
        && first.from == watched.from
    {
        (watched.from, gaps, before) = (first.to, rest, "only ");
    }
    if let [rest @ .., last] = gaps
        && last.to == watched.to
    {
        (watched.to, gaps, after) = (last.from, rest, "; no sign of the agent after that");
    }
    let mut exceptions: Vec<_> = gaps.iter().rev().take(MAX_GAPS).rev().map(period).collect();
    if let Some(more @ 1..) = gaps.len().checked_sub(MAX_GAPS) {
        exceptions.push(format!("in {}", count(more, "earlier gap")));
    }
    let except = if gaps.is_empty() { "" } else { ", except " };
    let losses = if node.has_losses {
        "; it lost events, which may have been kills"
    } else {
        ""
    };
    format!(
        "watched {before}{}{except}{}{after}{losses}",
        period(&watched),
        exceptions.join(", and ")
    )
}

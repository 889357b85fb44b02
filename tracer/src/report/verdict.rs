//! An answer in sentences.

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::coverage::{NodeWatch, Period};
use super::{Answer, Group};
use crate::words::{Harmless, count};

const MAX_NODES: usize = 10;
const MAX_GAPS: usize = 3;

impl Answer {
    pub fn is_empty(&self) -> bool {
        self.total == 0 && self.watch.nodes.is_empty()
    }

    pub fn headline(&self) -> String {
        let shown: u64 = self.groups.iter().map(Group::count).sum();
        let noun = if self.has_kills { "kill" } else { "warning" };
        let mut total = count(self.total, noun);
        if shown < self.total {
            let hidden = self.total - shown;
            total = format!("{total}, with {hidden} not shown; raise --limit, or add a filter");
        }
        if self.has_kills {
            return format!("{total}.");
        }
        let kill = if self.is_filtered {
            "matching kill"
        } else {
            "kill"
        };
        let nodes = &self.watch.nodes;
        let verdict = if !self.is_whole {
            format!("Unknown: no {kill} was found, but not everything could be read.")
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
        if self.has_kills {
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

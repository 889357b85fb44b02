//! An answer, and its verdict in sentences.

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::coverage::{NodeWatch, Period, WatchedPeriod};
use super::endings::Endings;
use super::groups::Group;
use crate::event::{Body, WarningKind};
use crate::format::{Harmless, count};
use crate::render::overview::Overview;

const MAX_NODES: usize = 10;
const MAX_GAPS: usize = 3;

#[derive(Debug)]
pub struct Answer {
    /// The question was about some workloads only.
    pub(super) is_filtered: bool,
    pub(super) is_whole: bool,
    pub(super) kills: u64,
    pub(super) warnings: u64,
    pub(super) full_heaps: u64,
    /// The SIGKILLs that may have been for memory.
    pub(super) doubtful_signals: u64,
    pub overview: Overview,
    /// The latest last.
    pub groups: Vec<Group>,
    /// The SIGKILLs that were no OOM kills.
    pub signals: Vec<Group>,
    pub(super) watch: WatchedPeriod,
    pub(super) endings: Option<Endings>,
}

impl Answer {
    pub fn is_empty(&self) -> bool {
        self.kills == 0
            && self.warnings == 0
            && self.full_heaps == 0
            && self.signals.is_empty()
            && self.watch.nodes.is_empty()
            && self.endings.as_ref().is_none_or(Endings::is_empty)
    }

    /// A job's summaries prove more than its nodes' heartbeats, unless a node lost events meanwhile.
    fn clean_end(&self) -> Option<String> {
        let endings = self.endings.as_ref()?;
        let lost_events = |node: &NodeWatch| endings.ran_during(&node.name, &node.losses);
        let is_in_doubt = self.doubtful_signals > 0 || self.watch.nodes.iter().any(lost_events);
        if !self.is_whole || self.kills > 0 || self.full_heaps > 0 || is_in_doubt {
            return None;
        }
        endings.all_clean()
    }

    pub fn headline(&self) -> String {
        self.headline_with(|total, noun| {
            let is_counted = |group: &&Group| match &group.latest.body {
                Body::Warning(it) => noun == "warning" && it.kind != WarningKind::HeapLimit,
                _ => noun == "kill",
            };
            let shown = self.groups.iter().filter(is_counted);
            match shown.fold(total, |left, group| left.saturating_sub(group.tally.count)) {
                0 => count(total, noun),
                hidden => format!(
                    "{}, with {hidden} not shown; raise --limit, or add a filter",
                    count(total, noun)
                ),
            }
        })
    }

    /// The same, where no event is shown, so that none counts as left out.
    pub fn bare_headline(&self) -> String {
        self.headline_with(count)
    }

    fn headline_with(&self, counted: impl Fn(u64, &str) -> String) -> String {
        let heaps = (self.full_heaps > 0).then(|| {
            let failures = count(self.full_heaps, "failure");
            format!("{failures} at a runtime's own heap limit. ")
        });
        let kills = match self.kills {
            0 => self.without_kills(),
            kills => format!("{}.", counted(kills, "kill")),
        };
        let warnings =
            (self.warnings > 0).then(|| format!(" {}.", counted(self.warnings, "warning")));
        let doubt = (self.kills > 0 && self.watch.nodes.iter().any(has_losses))
            .then(|| "\noomwhy lost events, so it can't be sure that there were no more.".into());
        [heaps, Some(kills), warnings, doubt]
            .into_iter()
            .flatten()
            .collect()
    }

    fn without_kills(&self) -> String {
        let has_losses = self.watch.nodes.iter().any(has_losses);
        let kill = if !self.signals.is_empty() {
            "OOM kill"
        } else if self.is_filtered {
            "matching kill"
        } else {
            "kill"
        };
        let nodes = &self.watch.nodes;
        if let Some(verdict) = self.endings.as_ref().and_then(Endings::counted_kills) {
            verdict
        } else if !self.is_whole {
            format!("Unknown: no {kill} was found, but not everything could be read.")
        } else if let Some(verdict) = self.clean_end() {
            verdict
        } else if self.doubtful_signals > 0 {
            let signals = count(self.doubtful_signals, "SIGKILL");
            format!(
                "No {kill} is on record, but oomwhy can't be sure: {signals} may have been for memory."
            )
        } else if has_losses {
            format!("No {kill} is on record, but oomwhy lost events, so it can't be sure.")
        } else if nodes.is_empty()
            && self
                .endings
                .as_ref()
                .is_some_and(|endings| !endings.is_empty())
        {
            "No kill is on record so far.".into()
        } else if nodes.iter().all(is_unwatched) {
            format!("Unknown: no {kill} is on record, but nothing shows that oomwhy was watching.")
        } else if nodes.iter().all(is_watched) {
            format!("No {kill}, and oomwhy was watching.")
        } else {
            format!("No {kill} is on record, but oomwhy was not watching all of the time.")
        }
    }

    /// What stands behind the headline. Beside kills, only what may hide more of them.
    pub fn coverage(&self, zone: &TimeZone) -> Vec<String> {
        let mut nodes: Vec<_> = self.watch.nodes.iter().collect();
        if self.clean_end().is_some() {
            nodes.clear();
        } else if self.kills > 0 {
            nodes.retain(|node| has_losses(node));
        }
        nodes.sort_by_key(|node| is_watched(node));
        let mut lines: Vec<_> = (nodes.iter().take(MAX_NODES))
            .map(|node| format!("{}: {}", Harmless(&node.name), describe(node, zone)))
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
            Some(endings) => lines.extend(endings.lines(self.clean_end().is_some())),
            None => {}
        }
        lines
    }
}

fn has_losses(node: &NodeWatch) -> bool {
    !node.losses.is_empty()
}

fn is_watched(node: &NodeWatch) -> bool {
    node.gaps.is_empty() && !has_losses(node)
}

fn is_unwatched(node: &NodeWatch) -> bool {
    node.gaps == [node.period]
}

fn describe(node: &NodeWatch, zone: &TimeZone) -> String {
    let time = |time: Timestamp| time.to_zoned(zone.clone()).strftime("%F %T %Z").to_string();
    let period = |period: &Period| format!("from {} to {}", time(period.from), time(period.to));
    let losses = match node.losses.last() {
        Some(last) => format!(
            "; it lost events, which may have been kills, and last said so at {}",
            time(last.to)
        ),
        None => String::new(),
    };
    if is_unwatched(node) {
        return format!("no sign of the agent {}{losses}", period(&node.period));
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
    format!(
        "watched {before}{}{except}{}{after}{losses}",
        period(&watched),
        exceptions.join(", and ")
    )
}

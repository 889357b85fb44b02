//! What is known of all the events of one workload.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::subject;
use crate::event::{Body, Event, Situation};
use crate::format::{Size, count, span};

const NODES_NAMED: usize = 3;
const MAX_TEXT: usize = 300;

/// Events without a time keep the order in which they were read.
pub type Rank = (Option<Timestamp>, u64);

#[derive(Debug)]
pub struct Tally {
    pub count: u64,
    pub first: Option<Timestamp>,
    pub last: Rank,
    /// The lowest and the highest, while every event has one.
    limits: Option<(u64, u64)>,
    pub nodes: BTreeSet<Arc<str>>,
    pub may_be_short: bool,
    /// Of the latest event.
    pub outline: Outline,
}

/// An event in a few words.
#[derive(Debug, Default)]
pub struct Outline {
    pub name: String,
    /// A kill's cause, or a warning's kind.
    pub cause: String,
    /// The first advice. It may open with what was found, so no part of it will do.
    pub advice: Option<String>,
    pub marks: [u64; 2],
}

impl Outline {
    fn of(event: &Event) -> Self {
        let diagnosis = match &event.body {
            Body::Signal(signal) => signal.diagnosis.as_ref(),
            body => body.situation().and_then(|it| it.diagnosis.as_ref()),
        };
        let cause = match &event.body {
            Body::Warning(warning) => warning.kind.as_str(),
            Body::Signal(_) => "SIGKILL",
            _ => diagnosis.map_or("unknown", |it| it.cause.as_str()),
        };
        let advice = diagnosis.and_then(|it| it.advice.first());
        Self {
            name: short(&subject::name(event)),
            cause: short(cause),
            advice: advice.map(|it| short(&it.text)),
            marks: subject::marks(event),
        }
    }
}

fn short(text: &str) -> String {
    match text.floor_char_boundary(MAX_TEXT) {
        end if end < text.len() => format!("{}…", &text[..end]),
        _ => text.trim_end().into(),
    }
}

fn limit_of(event: &Event) -> Option<u64> {
    event.body.situation()?.scope.limit_bytes
}

impl Tally {
    /// The event still has to be added.
    pub fn new(event: &Event, rank: Rank, may_be_short: bool) -> Self {
        Self {
            count: 0,
            first: rank.0,
            last: rank,
            limits: limit_of(event).map(|limit| (limit, limit)),
            nodes: BTreeSet::new(),
            may_be_short,
            outline: Outline::default(),
        }
    }

    /// If the event is the latest so far, returns the rank of the one that was.
    pub fn add(&mut self, event: &Event, rank: Rank, node: Option<Arc<str>>) -> Option<Rank> {
        let count = event.body.situation().map_or(1, Situation::occurrences);
        self.count = self.count.saturating_add(count);
        self.first = self.first.min(rank.0);
        self.limits = (self.limits.zip(limit_of(event)))
            .map(|((low, high), limit)| (low.min(limit), high.max(limit)));
        self.nodes.extend(node);
        (rank >= self.last).then(|| {
            self.outline = Outline::of(event);
            std::mem::replace(&mut self.last, rank)
        })
    }

    /// `5 kills in 4 days, all at 320 MiB`, to go with the event that is `shown`.
    pub fn in_words(&self, shown: &Event, zone: &TimeZone) -> Option<String> {
        let noun = match shown.body {
            _ if self.count <= 1 => return None,
            Body::Kill(_) => "kill",
            Body::Signal(_) => "signal",
            _ => "warning",
        };
        let before_last =
            |time: Option<Timestamp>| Duration::try_from(self.last.0?.duration_since(time?)).ok();
        let limits =
            self.limits.map(
                |(low, high)| match [low, high].map(|bytes| Size(bytes).to_string()) {
                    [low, high] if low == high => format!(", all at {low}"),
                    [low, high] => format!(", at limits from {low} to {high}"),
                },
            );
        let later = before_last(shown.origin.time).filter(|later| !later.is_zero());
        let parts = [
            self.may_be_short.then(|| "At least ".into()),
            Some(count(self.count, noun)),
            before_last(self.first).map(|period| format!(" in {}", span(period))),
            self.spread(zone),
            limits,
            later.map(|later| {
                format!(
                    ". The last was {} after this one, and was stored without its details.",
                    span(later)
                )
            }),
        ];
        Some(parts.into_iter().flatten().collect())
    }

    /// ` on 12 nodes (n1, n2, n3 and 9 more), since 2026-03-14 22:51 UTC`
    fn spread(&self, zone: &TimeZone) -> Option<String> {
        let nodes = Some(self.nodes.len()).filter(|&nodes| nodes > 1)?;
        let named: Vec<_> = self
            .nodes
            .iter()
            .take(NODES_NAMED)
            .map(|it| &**it)
            .collect();
        let more = match nodes - named.len() {
            0 => String::new(),
            more => format!(" and {more} more"),
        };
        let since = self.first.map(|first| {
            let first = first.to_zoned(zone.clone());
            first.strftime(", since %F %R %Z").to_string()
        });
        let (named, since) = (named.join(", "), since.unwrap_or_default());
        Some(format!(" on {nodes} nodes ({named}{more}){since}"))
    }
}

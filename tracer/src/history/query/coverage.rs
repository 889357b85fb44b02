//! When the events prove that an agent was watching. Without that, no kill on record means nothing.
//!
//! A `start` covers the time up to the agent's later events in the same input, a `heartbeat`
//! the time that it names, and a file's lock the time up to now.

use std::time::Duration;

use hashbrown::HashMap;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::event::{Body, Event, Source};
use crate::history::{HEARTBEAT, LONGEST_COUNT};

/// Passing from one file to the next takes a moment, in which no event is lost.
const FILE_CHANGE: SignedDuration = SignedDuration::from_millis(250);
/// A running agent reports some losses only once a minute.
const LOSS_DELAY: SignedDuration = SignedDuration::from_mins(2);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Period {
    pub from: Timestamp,
    pub to: Timestamp,
}

impl Period {
    pub fn touches(self, other: Self) -> bool {
        self.from <= other.to && other.from <= self.to
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Coverage {
    since: Option<Timestamp>,
    until: Option<Timestamp>,
    nodes: HashMap<String, Node>,
    /// The agents that the current input has shown running, by node.
    #[serde(skip)]
    runs: HashMap<String, Run>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
struct Node {
    watched: Vec<Period>,
    /// When the agent may have dropped a kill.
    losses: Vec<Period>,
    /// The last start, and the last few heartbeats, that have been read.
    #[serde(skip)]
    started: Option<Timestamp>,
    #[serde(skip)]
    heartbeats: Vec<Timestamp>,
}

#[derive(Debug)]
struct Run {
    boot_id: Option<String>,
    period: Period,
    has_heartbeat: bool,
}

impl Run {
    /// An agent with a heartbeat is never silent for long, so lines are missing if it seems so.
    fn reaches(&self, time: Timestamp) -> bool {
        let silence = Duration::try_from(time.duration_since(self.period.to)).unwrap_or_default();
        !self.has_heartbeat || silence <= HEARTBEAT + Duration::from_mins(1)
    }
}

/// What can be said of the time in question.
#[derive(Debug, Default, PartialEq)]
pub struct WatchedPeriod {
    pub nodes: Vec<NodeWatch>,
}

#[derive(Debug, PartialEq)]
pub struct NodeWatch {
    pub name: String,
    /// The time in question. Without `--since`, it starts where this node's events do.
    pub period: Period,
    pub gaps: Vec<Period>,
    /// When the agent may have dropped a kill, or failed to store one.
    pub losses: Vec<Period>,
}

impl Coverage {
    pub fn new(since: Option<Timestamp>, until: Option<Timestamp>) -> Self {
        Self {
            since,
            until,
            nodes: HashMap::default(),
            runs: HashMap::default(),
        }
    }

    pub fn add(&mut self, event: &Event) {
        let (Some(time), Some(node)) = (event.origin.time, &event.origin.node) else {
            return;
        };
        let begin = |from, has_heartbeat| Run {
            boot_id: event.origin.boot_id.clone(),
            period: Period { from, to: time },
            has_heartbeat,
        };
        match &event.body {
            Body::Start(_) => {
                self.replace_run(node, Some(begin(time, false)));
                self.nodes.entry_ref(node).or_default().started = Some(time);
            }
            Body::Heartbeat(beat) => {
                let from = time.checked_sub(Duration::from_millis(beat.watched_ms));
                self.replace_run(node, Some(begin(from.unwrap_or(time), true)));
                self.note_heartbeat(node, time);
            }
            body => {
                if let Some(run) = self.runs.get_mut(node)
                    && run.boot_id == event.origin.boot_id
                    && event.source != Source::Message
                    && run.reaches(time)
                {
                    run.period.to = run.period.to.max(time);
                }
                match body {
                    Body::Stop(_) => self.replace_run(node, None),
                    Body::Loss(loss) if loss.what.may_hide_kills() => self.note_loss(node, time),
                    _ => {}
                }
            }
        }
    }

    /// For an event that counts kills which the history has no more of. They can be an hour older.
    pub fn add_omitted_kills(&mut self, event: &Event) {
        if let Some((node, to)) = event.origin.node.clone().zip(event.origin.time) {
            let from = to.checked_sub(LONGEST_COUNT).unwrap_or(to);
            extend(
                &mut self.nodes.entry(node).or_default().losses,
                Period { from, to },
            );
        }
    }

    /// A loss is reported after the fact, by an agent that may have been stopped for long. So it
    /// can be about any time since the agent was last known to be running.
    fn note_loss(&mut self, node: &str, time: Timestamp) {
        let node = self.nodes.entry_ref(node).or_default();
        let mut beats = node.heartbeats.iter().rev();
        let before = beats.find(|&&beat| time.duration_since(beat) > LOSS_DELAY);
        let started = node.started.filter(|&started| started <= time);
        let from = before.copied().max(started).unwrap_or(Timestamp::MIN);
        extend(&mut node.losses, Period { from, to: time });
    }

    fn note_heartbeat(&mut self, node: &str, time: Timestamp) {
        let beats = &mut self.nodes.entry_ref(node).or_default().heartbeats;
        beats.drain(..beats.len().saturating_sub(2));
        beats.push(time);
    }

    fn replace_run(&mut self, node: &str, next: Option<Run>) {
        let ended = match (self.runs.get_mut(node), next) {
            (Some(run), Some(next)) => Some(std::mem::replace(run, next)),
            (None, Some(next)) => self.runs.insert(node.into(), next),
            (_, None) => self.runs.remove(node),
        };
        if let Some(run) = ended {
            extend(
                &mut self.nodes.entry_ref(node).or_default().watched,
                run.period,
            );
        }
    }

    /// `live_at` is a time at which an agent still had the input open.
    pub fn end_input(&mut self, live_at: Option<Timestamp>) {
        for (name, mut run) in self.runs.drain() {
            let node = self.nodes.entry(name).or_default();
            // Only a history file is locked, and its writer has a heartbeat.
            run.has_heartbeat = true;
            if let Some(now) = live_at.filter(|&now| run.reaches(now)) {
                run.period.to = run.period.to.max(now);
            }
            extend(&mut node.watched, run.period);
        }
    }

    /// Takes over what was learned from other inputs, all of which have ended.
    pub fn merge(&mut self, other: Self) {
        for (name, theirs) in other.nodes {
            let node = self.nodes.entry(name).or_default();
            node.watched.extend(theirs.watched);
            node.losses.extend(theirs.losses);
        }
    }

    /// `now` is when the question was asked.
    pub fn finish(self, now: Timestamp) -> WatchedPeriod {
        let to = self.until.map_or(now, |until| until.min(now));
        let nodes = self.nodes.into_iter().filter_map(|(name, mut node)| {
            node.watched.sort_unstable();
            let from = self
                .since
                .or(node.watched.first().map(|first| first.from))
                .or(node.losses.first().map(|first| first.to))?
                .min(to);
            let period = Period { from, to };
            let touches = |other: &Period| other.touches(period);
            // Without `--since`, the question is also about the time before the first record.
            let asked = Period {
                from: self.since.unwrap_or(Timestamp::MIN),
                to: self.until.unwrap_or(Timestamp::MAX),
            };
            node.losses.retain(|loss| loss.touches(asked));
            Some(NodeWatch {
                name,
                period,
                gaps: if node.watched.iter().any(touches) {
                    gaps(&node.watched, period)
                } else {
                    vec![period]
                },
                losses: node.losses,
            })
        });
        let mut nodes: Vec<_> = nodes.collect();
        nodes.sort_unstable_by(|one, other| one.name.cmp(&other.name));
        WatchedPeriod { nodes }
    }
}

fn extend(periods: &mut Vec<Period>, next: Period) {
    match periods.last_mut() {
        Some(last) if last.touches(next) => {
            (last.from, last.to) = (last.from.min(next.from), last.to.max(next.to));
        }
        _ => periods.push(next),
    }
}

fn gaps(sorted: &[Period], within: Period) -> Vec<Period> {
    let end = Period {
        from: within.to,
        to: within.to,
    };
    let mut reached = within.from;
    let mut gaps = Vec::new();
    for period in sorted
        .iter()
        .filter(|period| period.from < within.to)
        .chain([&end])
    {
        if period.from.duration_since(reached) > FILE_CHANGE {
            gaps.push(Period {
                from: reached,
                to: period.from,
            });
        }
        reached = reached.max(period.to);
    }
    gaps
}

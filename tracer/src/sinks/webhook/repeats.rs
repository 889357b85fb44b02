//! Folds a death and its warnings into one or two notices, and a crash loop into those and a count.

use std::collections::HashMap;
use std::mem;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use bytes::Bytes;

use super::slack;
use crate::event::{Body, Event, WarningKind, Workload};
use crate::format::{count, recurring_name, span};
use crate::incident::QuotaKey;

/// A second kind of warning waits this long for the kill that would make it needless.
const HELD_FOR: Duration = Duration::from_mins(1);
/// Kubernetes waits up to 5 minutes before it restarts a container.
const FIRST_COUNT: Duration = Duration::from_mins(10);
const LATER_COUNTS: Duration = Duration::from_hours(1);
/// Past this many workloads in trouble at once, the events of others are not folded.
const MAX_LOOPS: usize = 1024;

/// By a hash of the workload.
#[derive(Default)]
pub struct Repeats(HashMap<QuotaKey, CrashLoop>);

struct CrashLoop {
    /// The workload and the node.
    subject: String,
    announced: Vec<(Topic, Notice)>,
    /// Since when it has waited, its topic and its text.
    held: Option<(Instant, Topic, Bytes)>,
    kills: u64,
    warnings: u64,
    counted_since: Instant,
    due: Instant,
}

/// A clone goes with the notice of an event. If that is dropped undelivered, the notice is lost.
#[derive(Clone, Default)]
pub struct Notice(Arc<AtomicBool>);

impl Notice {
    pub fn note_delivered(self) {
        self.0.store(true, Relaxed);
    }

    fn is_delivered(&self) -> bool {
        self.0.load(Relaxed)
    }

    fn is_lost(&self) -> bool {
        Arc::strong_count(&self.0) == 1 && !self.is_delivered()
    }
}

#[derive(PartialEq)]
enum Topic {
    Kill,
    Warning(WarningKind),
}

impl Repeats {
    /// `None` if the event was counted or held back, and needs no notice now.
    pub fn announce(
        &mut self,
        event: &Event,
        text: impl FnOnce() -> Bytes,
        now: Instant,
    ) -> Option<(Bytes, Notice)> {
        let topic = match &event.body {
            Body::Kill(_) => Topic::Kill,
            Body::Warning(warning) => Topic::Warning(warning.kind.clone()),
            _ => return Some((text(), Notice::default())),
        };
        let (process, workload) = (event.body.suspect(), event.body.suspects_workload());
        let key = match (workload.and_then(Workload::key), process) {
            (Some(key), Some(process)) if key.is_passing_unit() => {
                QuotaKey::of(&(&process.comm, process.uid))
            }
            (Some(_), _) => QuotaKey::of(&workload.and_then(Workload::recurring_key)),
            (None, _) => QuotaKey::of(&event.body.cgroup()),
        };
        if self.0.len() >= MAX_LOOPS && !self.0.contains_key(&key) {
            return Some((text(), Notice::default()));
        }
        let crash_loop = self.0.entry(key).or_insert_with(|| CrashLoop {
            subject: subject(event, workload),
            announced: Vec::new(),
            held: None,
            kills: 0,
            warnings: 0,
            counted_since: now,
            due: now + FIRST_COUNT,
        });
        crash_loop.announce(topic, text, now)
    }

    /// The warnings and counts whose time has come. A workload that had nothing to count is forgotten.
    pub fn take_due(&mut self, now: Instant) -> Vec<(Bytes, Option<Notice>)> {
        let mut due = Vec::new();
        self.0.retain(|_, crash_loop| {
            let waited = crash_loop.held.as_ref().map(|(since, ..)| now - *since);
            if waited >= Some(HELD_FOR) {
                due.extend(crash_loop.release());
            }
            if now < crash_loop.due {
                return true;
            }
            let count = crash_loop.take_count(now);
            let goes_on = count.is_some() || waited.is_some();
            due.extend(count);
            goes_on
        });
        due
    }

    pub fn take_all(&mut self, now: Instant) -> Vec<(Bytes, Option<Notice>)> {
        let loops = self.0.values_mut();
        (loops
            .flat_map(|it| [it.release(), it.take_count(now)])
            .flatten())
        .collect()
    }
}

fn subject(event: &Event, workload: Option<&Workload>) -> String {
    let cgroup = || Some(format!("cgroup {}", event.body.cgroup()?));
    let name = workload.and_then(recurring_name).or_else(cgroup);
    let node = event.origin.node.as_deref().unwrap_or("this machine");
    match name {
        Some(name) => format!("in {name:.300} on {node}"),
        None => format!("on {node}"),
    }
}

impl CrashLoop {
    fn announce(
        &mut self,
        topic: Topic,
        text: impl FnOnce() -> Bytes,
        now: Instant,
    ) -> Option<(Bytes, Notice)> {
        self.count_lost_notices();
        if topic == Topic::Kill && self.held.take().is_some() {
            self.warnings += 1;
        }
        let is_new = self.announced.iter().all(|(known, _)| *known != topic);
        if self.announced.is_empty() || is_new && topic == Topic::Kill {
            return Some((text(), self.note_announced(topic)));
        }
        // These two only say that the rest may come.
        let is_forewarning = matches!(
            topic,
            Topic::Warning(WarningKind::NearLimit | WarningKind::Forecast)
        );
        if is_new && !is_forewarning && self.held.is_none() {
            self.held = Some((now, topic, text()));
        } else {
            self.count(&topic);
        }
        None
    }

    fn note_announced(&mut self, topic: Topic) -> Notice {
        let notice = Notice::default();
        self.announced.push((topic, notice.clone()));
        notice
    }

    fn release(&mut self) -> Option<(Bytes, Option<Notice>)> {
        let (_, topic, text) = self.held.take()?;
        Some((text, Some(self.note_announced(topic))))
    }

    fn count(&mut self, topic: &Topic) {
        match topic {
            Topic::Kill => self.kills += 1,
            Topic::Warning(_) => self.warnings += 1,
        }
    }

    /// The next event of such a topic gets a notice again.
    fn count_lost_notices(&mut self) {
        let lost: Vec<_> = self
            .announced
            .extract_if(.., |(_, notice)| notice.is_lost())
            .collect();
        for (topic, _) in lost {
            self.count(&topic);
        }
    }

    fn take_count(&mut self, now: Instant) -> Option<(Bytes, Option<Notice>)> {
        self.count_lost_notices();
        // A count must make sense as the first message that its readers get.
        let is_known = |of_kills: bool| {
            let mut notices = self.announced.iter();
            notices.any(|(topic, notice)| {
                notice.is_delivered() && (!of_kills || *topic == Topic::Kill)
            })
        };
        let kill = if is_known(true) {
            "more OOM kill"
        } else {
            "OOM kill"
        };
        let counts = match (mem::take(&mut self.kills), mem::take(&mut self.warnings)) {
            (0, 0) => return None,
            // They were on the way to a kill, or repeats, and are not worth a message of their own.
            (0, _) if is_known(false) => return None,
            (kills, 0) => count(kills, kill),
            (0, warnings) => count(warnings, "memory warning"),
            (kills, warnings) => {
                format!("{} and {}", count(kills, kill), count(warnings, "warning"))
            }
        };
        let time = span(now - mem::replace(&mut self.counted_since, now));
        self.due = now + LATER_COUNTS;
        let text = format!("{counts} {}, in the last {time}.", self.subject);
        Some((slack::message(&[text]), None))
    }
}

//! Folds a crash loop into one notice and a count.

use std::collections::HashMap;
use std::mem;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crate::event::{Body, Event, WarningKind, Workload};
use crate::format::{count, recurring_name, span};
use crate::incident::QuotaKey;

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
    /// `None` if the event was counted, and needs no notice of its own.
    pub fn announce(&mut self, event: &Event, now: Instant) -> Option<Notice> {
        let (topic, workload) = match &event.body {
            Body::Kill(kill) => {
                let victim = kill.victims.first();
                (
                    Topic::Kill,
                    victim.and_then(|victim| victim.workload.as_ref()),
                )
            }
            Body::Warning(warning) => (
                Topic::Warning(warning.kind.clone()),
                warning.workload.as_ref(),
            ),
            _ => return Some(Notice::default()),
        };
        let key = match workload.and_then(Workload::recurring_key) {
            Some(key) => QuotaKey::of(&key),
            None => QuotaKey::of(&event.body.cgroup()),
        };
        if self.0.len() >= MAX_LOOPS && !self.0.contains_key(&key) {
            return Some(Notice::default());
        }
        let crash_loop = self.0.entry(key).or_insert_with(|| CrashLoop {
            subject: subject(event, workload),
            announced: Vec::new(),
            kills: 0,
            warnings: 0,
            counted_since: now,
            due: now + FIRST_COUNT,
        });
        crash_loop.announce(topic)
    }

    /// The counts whose time has come. A workload that had nothing to count is forgotten.
    pub fn take_due(&mut self, now: Instant) -> Vec<String> {
        let mut counts = Vec::new();
        self.0.retain(|_, crash_loop| {
            if now < crash_loop.due {
                return true;
            }
            let count = crash_loop.take_count(now);
            let goes_on = count.is_some();
            counts.extend(count);
            goes_on
        });
        counts
    }

    pub fn take_all(&mut self, now: Instant) -> Vec<String> {
        let loops = self.0.values_mut();
        (loops.filter_map(|crash_loop| crash_loop.take_count(now))).collect()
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
    fn announce(&mut self, topic: Topic) -> Option<Notice> {
        self.count_lost_notices();
        let is_announced = |wanted: &Topic| self.announced.iter().any(|(topic, _)| topic == wanted);
        // Each round of a loop passes these on its way to the next kill.
        let is_expected = is_announced(&Topic::Kill)
            && matches!(
                topic,
                Topic::Warning(WarningKind::NearLimit | WarningKind::Forecast)
            );
        if is_expected || is_announced(&topic) {
            self.count(&topic);
            return None;
        }
        let notice = Notice::default();
        self.announced.push((topic, notice.clone()));
        Some(notice)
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

    fn take_count(&mut self, now: Instant) -> Option<String> {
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
        let warning = if is_known(false) {
            "more warning"
        } else {
            "memory warning"
        };
        let counts = match (mem::take(&mut self.kills), mem::take(&mut self.warnings)) {
            (0, 0) => return None,
            (kills, 0) => count(kills, kill),
            (0, warnings) => count(warnings, warning),
            (kills, warnings) => {
                format!("{} and {}", count(kills, kill), count(warnings, "warning"))
            }
        };
        let time = span(now - mem::replace(&mut self.counted_since, now));
        self.due = now + LATER_COUNTS;
        Some(format!("{counts} {}, in the last {time}.", self.subject))
    }
}

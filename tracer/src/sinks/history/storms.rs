//! Keeps one workload's storm of events from pushing all others out of the history.
//!
//! A workload may fill a part of the history with whole events, and a further part with abridged
//! ones. After that its events are only counted, and now and then the latest is stored with the count.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use crate::delivery::View;
use crate::event::{
    Body, Diagnosis, Event, Loss, Lost, Process, RecurringKey, Situation, WarningKind, Workload,
};
use crate::history::{LONGEST_COUNT, Retention};
use crate::incident::QuotaKey;

/// What a workload may take at once, as shares of the history. It earns as much again over the time
/// for which the history is kept.
const WHOLE_SHARE: u64 = 16;
const ABRIDGED_SHARE: u64 = 32;
/// A count is stored after this long, and each further one after twice as long as the one before.
const FIRST_COUNT: Duration = Duration::from_secs(10);
/// Past this many, the workload that has taken the least is forgotten.
const MAX_WORKLOADS: usize = 1024;

pub struct Storms {
    retention: Retention,
    /// Kills have the kind `None`.
    workloads: HashMap<(QuotaKey, Option<WarningKind>), Storm>,
}

/// Times are uptimes.
#[derive(Default)]
struct Storm {
    /// When the room that its whole events have taken is earned back.
    whole_until: Duration,
    abridged_until: Duration,
    counted: Option<Box<Count>>,
    count_wait: Duration,
}

/// The events that are only counted.
struct Count {
    latest: Event,
    /// A `loss` for those of other units or containers in the same share, which are no repeats.
    others: Option<Event>,
    due: Duration,
}

pub enum Verdict {
    Whole,
    Abridged(Box<View>),
    Counted,
}

impl Storms {
    pub fn new(retention: Retention) -> Self {
        Self {
            retention,
            workloads: HashMap::new(),
        }
    }

    pub fn judge(&mut self, view: &View, now: Duration) -> Verdict {
        let Some(key) = key_of(&view.event) else {
            return Verdict::Whole;
        };
        if self.workloads.len() >= MAX_WORKLOADS && !self.workloads.contains_key(&key) {
            let quiet = self
                .workloads
                .iter()
                .filter(|(_, storm)| storm.counted.is_none());
            let Some((least, _)) = quiet.min_by_key(|(_, storm)| storm.whole_until) else {
                return Verdict::Abridged(Box::new(View::new(abridged(view.event.clone()))));
            };
            self.workloads.remove(&least.clone());
        }
        let Retention {
            max_bytes, max_age, ..
        } = self.retention;
        let take = |until: &mut Duration, share: u64, view: &View| {
            let has_room = until.saturating_sub(now) < max_age;
            if has_room {
                let part = view.json().len() as f64 / (max_bytes / share) as f64;
                let cost = Duration::try_from_secs_f64(max_age.as_secs_f64() * part);
                *until = now
                    .max(*until)
                    .saturating_add(cost.unwrap_or(Duration::MAX));
            }
            has_room
        };
        let storm = self.workloads.entry(key).or_default();
        if take(&mut storm.whole_until, WHOLE_SHARE, view) {
            return Verdict::Whole;
        }
        let view = View::new(abridged(view.event.clone()));
        if storm.counted.is_none() && take(&mut storm.abridged_until, ABRIDGED_SHARE, &view) {
            return Verdict::Abridged(Box::new(view));
        }
        storm.count(view.event, now);
        Verdict::Counted
    }

    /// The counts that are to be stored by `now`.
    pub fn take_due(&mut self, now: Duration) -> Vec<Event> {
        let due = (self.workloads.values_mut())
            .filter_map(|storm| storm.counted.take_if(|count| count.due <= now));
        due.flat_map(|count| [count.latest].into_iter().chain(count.others))
            .collect()
    }
}

impl Storm {
    fn count(&mut self, mut event: Event, now: Duration) {
        let Some(count) = &mut self.counted else {
            self.count_wait = (2 * self.count_wait).clamp(FIRST_COUNT, LONGEST_COUNT);
            let due = now + self.count_wait;
            self.counted = Some(Box::new(Count {
                latest: event,
                others: None,
                due,
            }));
            return;
        };
        if subjects(&event) == subjects(&count.latest) {
            if let Some((situation, earlier)) = event
                .body
                .situation_mut()
                .zip(count.latest.body.situation())
            {
                situation.repeats_omitted = Some(earlier.occurrences());
            }
            count.latest = event;
            return;
        }
        let earlier = match count.others.as_ref().map(|others| &others.body) {
            Some(Body::Loss(loss)) => loss.count,
            _ => 0,
        };
        let what = if matches!(event.body, Body::Kill(_)) {
            Lost::History
        } else {
            Lost::Warnings
        };
        let loss = Body::Loss(Loss {
            what,
            count: earlier + 1,
        });
        count.others = Some(Event::new(event.origin, event.source, loss));
    }
}

fn subjects(event: &Event) -> Vec<Option<RecurringKey>> {
    match &event.body {
        Body::Kill(kill) => kill.victims.iter().map(key_of_process).collect(),
        Body::Warning(warning) => vec![warning.workload.as_ref().and_then(Workload::recurring_key)],
        _ => Vec::new(),
    }
}

fn key_of_process(process: &Process) -> Option<RecurringKey> {
    process.workload.as_ref()?.recurring_key()
}

/// `None` for an event that is always stored whole.
fn key_of(event: &Event) -> Option<(QuotaKey, Option<WarningKind>)> {
    let (workload, kind) = match &event.body {
        Body::Kill(kill) => (
            kill.victims
                .first()
                .and_then(|victim| victim.workload.as_ref()),
            None,
        ),
        Body::Warning(warning) => (warning.workload.as_ref(), Some(warning.kind.clone())),
        _ => return None,
    };
    // Each new pod or job of a workload has another cgroup, and a user can make any number of units.
    let key = workload.filter(|workload| workload.kubernetes.is_some() || workload.slurm.is_some());
    let key = key.and_then(Workload::recurring_key);
    let of_cgroup = || QuotaKey::of_cgroup(event.body.cgroup().unwrap_or_default());
    Some((key.map_or_else(of_cgroup, |key| QuotaKey::of(&key)), kind))
}

/// Keeps one victim of each workload, the limit, the cause and the advice.
fn abridged(mut event: Event) -> Event {
    let abridge = |victims: &mut Vec<Process>| {
        let (all, mut seen) = (victims.len(), HashSet::new());
        victims.retain(|victim| seen.insert(key_of_process(victim)));
        let omitted = (all - victims.len()) as u64;
        victims.shrink_to_fit();
        for victim in victims {
            (
                victim.cmdline,
                victim.cmdline_truncated,
                victim.cmdline_age_ms,
            ) = (None, None, None);
        }
        omitted
    };
    match &mut event.body {
        Body::Kill(kill) => {
            let omitted = abridge(&mut kill.victims) + kill.victims_omitted.unwrap_or(0);
            (kill.victims_omitted, kill.trigger) = ((omitted > 0).then_some(omitted), None);
        }
        Body::Warning(warning) => drop(abridge(&mut warning.victims)),
        _ => {}
    }
    if let Some(situation) = event.body.situation_mut() {
        *situation = Situation {
            scope: situation.scope.clone(),
            heap: situation.heap.take(),
            diagnosis: (situation.diagnosis.take()).map(|diagnosis| Diagnosis {
                evidence: Vec::new(),
                ..diagnosis
            }),
            abridged: Some(true),
            ..Situation::default()
        };
    }
    event
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::delivery::topics::tests::kill_in;
    use crate::event::Point;

    #[test]
    fn a_month_of_storm_takes_a_quarter_of_the_history_and_every_kill_is_counted() {
        let retention = Retention {
            max_bytes: 8 << 20,
            max_age: Duration::from_hours(30 * 24),
            others_max_age: None,
        };
        let large = |unit: &str| {
            let mut event = kill_in(unit);
            event.body.situation_mut().unwrap().timeline = vec![Point::at_kill(1); 100];
            if let Body::Kill(kill) = &mut event.body {
                kill.victims[0].cgroup = Some(format!("/system.slice/{unit}"));
            }
            View::new(event)
        };
        let (mut storms, storm, mut stored) =
            (Storms::new(retention), large("storm.service"), Vec::new());
        let minutes = 30 * 24 * 60;
        for now in (0..minutes).map(Duration::from_mins) {
            stored.extend(storms.take_due(now).into_iter().map(View::new));
            match storms.judge(&storm, now) {
                Verdict::Whole => stored.push(View::new(storm.event.clone())),
                Verdict::Abridged(view) => stored.push(*view),
                Verdict::Counted => {}
            }
        }
        assert!(matches!(
            storms.judge(&large("quiet.service"), retention.max_age),
            Verdict::Whole
        ));
        stored.extend(storms.take_due(Duration::MAX).into_iter().map(View::new));

        let situations: Vec<_> = stored
            .iter()
            .map(|view| view.event.body.situation().unwrap())
            .collect();
        assert_eq!(
            situations
                .iter()
                .map(|situation| situation.occurrences())
                .sum::<u64>(),
            minutes
        );
        let first = |is: fn(&&Situation) -> bool| situations.iter().position(is).unwrap();
        let abridged = first(|situation| situation.abridged.is_some());
        assert!(
            abridged > 50 && first(|situation| situation.repeats_omitted.is_some()) > 2 * abridged
        );
        let bytes: usize = stored.iter().map(|view| view.json().len()).sum();
        assert!(bytes as u64 <= retention.max_bytes / 4, "{bytes}");
    }

    #[test]
    fn a_neighbours_kill_is_never_counted_as_a_repeat() {
        let mut storm = Storm::default();
        for unit in ["a", "b", "a", "c", "a"] {
            storm.count(kill_in(unit), Duration::ZERO);
        }
        let count = storm.counted.unwrap();
        assert_eq!(count.latest.body.situation().unwrap().occurrences(), 3);
        assert!(matches!(
            count.others.unwrap().body,
            Body::Loss(Loss {
                what: Lost::History,
                count: 2
            })
        ));
    }

    #[test]
    fn an_abridged_kill_names_every_workload() {
        let victim = |unit| match kill_in(unit).body {
            Body::Kill(mut kill) => kill.victims.remove(0),
            _ => unreachable!(),
        };
        let mut event = kill_in("a");
        if let Body::Kill(kill) = &mut event.body {
            kill.victims.extend(["a", "b", "b"].map(victim));
        }
        assert_eq!(
            subjects(&abridged(event)),
            ["a", "b"].map(|unit| key_of_process(&victim(unit)))
        );
    }
}

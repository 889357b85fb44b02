//! What has been sampled, and how it joins an incident.

use std::collections::{HashMap, VecDeque};
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use super::census::{Census, Censuses};
use super::series::Series;
use super::words::Words;
use crate::event::{Constraint, KillerKind, Memory, Point};
use crate::host::{Cgroup, Limits};
use crate::incident::{Incident, Kind};

/// A kill is explained up to 1.5 s late, and the samples since then show its aftermath.
const SPLITS_KEPT: usize = 3;
/// An older sample says too little about the moment of a kill.
const OLDEST_SPLIT: Duration = Duration::from_secs(30);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum ScopeId {
    Node,
    Cgroup(u64),
    Family(u32),
}

/// One look at a scope. It is timed when it ends, so that nothing seen after a kill predates it.
#[derive(Debug, Clone)]
pub struct Reading {
    pub at: Duration,
    pub usage: u64,
    pub working_set: u64,
    pub split: Option<Memory>,
}

/// The past of one scope, in at most about 3 KiB.
#[derive(Debug, Clone, Default)]
pub struct Past {
    pub series: Series,
    /// Which cgroup it is, for a killer that names none.
    pub cgroup: Option<(Cgroup, Limits)>,
    censuses: Censuses,
    splits: VecDeque<(Duration, Memory)>,
    /// A process of the latest census that was built by Go, and its name. With another name it has
    /// run another program since, as runc does to become a container's first process.
    go_process: Option<(u32, String, Duration)>,
}

impl Past {
    pub fn add(&mut self, reading: &Reading) {
        self.series
            .push(reading.at, reading.usage, reading.working_set);
        let Some(split) = &reading.split else { return };
        if self.splits.len() == SPLITS_KEPT {
            self.splits.pop_front();
        }
        self.splits.reserve_exact(1);
        self.splits.push_back((reading.at, split.clone()));
    }

    pub fn add_census(&mut self, census: Census) {
        self.censuses.push(census);
    }

    pub fn note_go_process(&mut self, pid: u32, comm: String, seen: Duration) {
        self.go_process = Some((pid, comm, seen));
    }

    fn join(&self, incident: &mut Incident, time: Duration) {
        incident.timeline.splice(..0, self.series.points(time));
        incident.timeline.sort_by_key(|point| point.offset_ms);

        let split = self
            .splits
            .iter()
            .rev()
            .find_map(|(at, split)| Some((time.checked_sub(*at)?, split)));
        if let Some((age, split)) = split.filter(|(age, _)| *age <= OLDEST_SPLIT) {
            // A warning's own sample is as fresh as can be.
            let age_ms = age
                .as_millis()
                .try_into()
                .ok()
                .filter(|_| incident.is_kill());
            incident.memory.get_or_insert_with(|| Memory {
                age_ms,
                ..split.clone()
            });
        }

        let baseline = self.baseline(incident, time);
        for process in incident.processes_mut() {
            process.is_go = self.go_process.as_ref().is_some_and(|(pid, comm, seen)| {
                (process.facts.pid, process.facts.comm.as_ref()) == (Some(*pid), Some(comm))
                    && process.started.is_some_and(|it| it <= *seen)
            });
        }
        for consumer in &mut incident.consumers {
            consumer.facts.growth_bytes = baseline.and_then(|census| census.growth_of(consumer));
        }
    }

    /// The census from the foot of the rise that led to the incident.
    fn baseline(&self, incident: &Incident, end: Duration) -> Option<&Census> {
        let curve = incident.curve()?;
        let at = |seconds: f64| {
            end.saturating_sub(Duration::try_from_secs_f64(-seconds).unwrap_or_default())
        };
        if let Some(spike) = curve.spike() {
            return self.censuses.last_before(at(spike.from.time));
        }
        // The very start may still hold the end of another process's warm-up.
        let rise = curve.growth()?.rise;
        self.censuses
            .first_within(at(rise.from.time + rise.seconds() / 10.0)..end)
    }
}

/// Shared between the sampler and the explainer. Nobody reads a file while holding the lock.
#[derive(Debug, Clone, Default)]
pub struct History {
    pasts: Arc<Mutex<HashMap<ScopeId, Past>>>,
    pub words: Words,
}

impl History {
    fn lock(&self) -> MutexGuard<'_, HashMap<ScopeId, Past>> {
        self.pasts.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn with<T>(&self, scope: ScopeId, change: impl FnOnce(&mut Past) -> T) -> T {
        change(self.lock().entry(scope).or_default())
    }

    pub fn forget(&self, scope: ScopeId) {
        self.lock().remove(&scope);
    }

    /// The cgroup that was in `folder` at `time`. It may be gone, or another may have its name.
    pub fn cgroup_in(&self, folder: &Path, time: Duration) -> Option<(Cgroup, Limits)> {
        let pasts = self.lock();
        let sampled = pasts
            .values()
            .filter(|it| it.series.points(time).next().is_some());
        let there = sampled.filter_map(|it| it.cgroup.as_ref().filter(|it| it.0.folder == folder));
        there.max_by_key(|it| it.0.id).cloned()
    }

    pub fn last_before(&self, scope: ScopeId, time: Duration) -> Option<Point> {
        self.lock().get(&scope)?.series.points(time).last()
    }

    /// Adds the samples from before the incident: never what cgroupfs says after a kill.
    pub fn join(&self, incident: &mut Incident) {
        let Some(time) = incident.uptime else { return };
        let pasts = self.lock();
        let of_node = pasts
            .get(&ScopeId::Node)
            .and_then(|past| past.series.points(time).last());
        let used = of_node.and_then(|point| point.working_set_bytes);
        let scope = &mut incident.scope;
        scope.node_available_bytes = scope
            .node_total_bytes
            .zip(used)
            .map(|(total, used)| total.saturating_sub(used));

        let is_node = scope.constraint == Some(Constraint::Global);
        if is_node && incident.kind == Kind::Kill(KillerKind::Kernel) {
            incident
                .timeline
                .extend(scope.usage_bytes.map(Point::at_kill));
        }
        let id = incident
            .cgroup_id
            .map(ScopeId::Cgroup)
            .or(is_node.then_some(ScopeId::Node));
        if let Some(past) = id.and_then(|id| pasts.get(&id)) {
            past.join(incident, time);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::event::Source;
    use crate::incident::Process;

    #[test]
    fn a_process_that_was_runc_is_no_go_program() {
        let mut past = Past::default();
        past.note_go_process(7, "runc:[2:INIT]".into(), Duration::from_secs(2));
        for (comm, is_go) in [("runc:[2:INIT]", true), ("python", false)] {
            let mut process = Process::default();
            (process.facts.pid, process.facts.comm) = (Some(7), Some(comm.into()));
            process.started = Some(Duration::from_secs(1));
            let mut incident = Incident::new(Kind::NearLimit, Source::Sampler);
            incident.consumers.push(process);
            past.join(&mut incident, Duration::from_secs(3));
            assert_eq!(incident.consumers[0].is_go, is_go);
        }
    }
}

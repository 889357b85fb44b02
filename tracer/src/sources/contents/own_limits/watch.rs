//! One JVM or Node under watch: when it is read, and its warnings. All times are uptimes.

use std::time::Duration;

use super::level::HeapLevel;
use crate::event::{Constraint, Scope, Source, WarningKind};
use crate::host::{self, Cgroup, Hierarchy, Procfs};
use crate::incident::{HeapFailure, Incident, Kind, OwnLimit, Process, QuotaKey};
use crate::inspector::Pending;
use crate::sources::contents::pacing::{NEAR_PERCENT, step_under};
use crate::watcher::{Subject, Thresholds};

/// An idle JVM's own threads work a little. It is read when it has worked for this long.
const LEAST_WORK: Duration = Duration::from_millis(20);
/// Each reading that shows no change doubles that, up to this. Work in a burst still counts at once.
const MOST_WORK: Duration = Duration::from_millis(320);
/// A JVM that catches its errors has many.
const EPISODE: Duration = Duration::from_mins(10);
/// A forecast is news again once the heap has been this many points below its threshold.
const HYSTERESIS_PERCENT: u64 = 20;

pub struct HeapWatch {
    pub level: HeapLevel,
    /// As last seen, since it may be gone by its warning. So may its cgroups.
    pub process: Process,
    pub cgroup: Option<Cgroup>,
    /// The nearest with a limit, or else its own.
    limited: Option<Cgroup>,
    scope: Scope,
    pub share: QuotaKey,
    pub polling: Option<Pending>,
    pub vigil: Option<Pending>,
    /// The probes will tell of its end.
    pub has_probe: bool,
    pub gone_since: Option<Duration>,
    /// When it was last read, and when it was last looked at.
    cpu_time: Option<(Duration, Duration)>,
    work_needed: Duration,
    /// The level at which its contents were last read. `None` until it has a level.
    read_at: Option<u64>,
    pub highest_read_at: u64,
    failed_at: Option<Duration>,
    is_forecast: bool,
}

impl HeapWatch {
    pub fn new(level: HeapLevel, process: Process, share: QuotaKey, is_new: bool) -> Self {
        Self {
            level,
            process,
            cgroup: None,
            limited: None,
            scope: Scope::default(),
            share,
            polling: None,
            vigil: None,
            has_probe: false,
            gone_since: None,
            cpu_time: None,
            work_needed: LEAST_WORK,
            read_at: is_new.then_some(0),
            highest_read_at: 0,
            failed_at: None,
            is_forecast: false,
        }
    }

    /// Notes what it is and where it runs, if it is still there.
    pub fn look(&mut self, procfs: &Procfs, hierarchy: Option<&Hierarchy>) -> Option<()> {
        let pid = self.process.facts.pid?;
        let mut process = procfs.process(pid, host::uptime())?;
        (process.started == self.process.started).then_some(())?;
        process.heap_limit_bytes = Some(self.level.gauge.limit_bytes());
        self.process = process;
        let (hierarchy, cgroup) = (hierarchy?, hierarchy?.cgroup_of(procfs, pid)?);
        self.process.facts.cgroup = hierarchy.host_path(&cgroup);
        let mut outwards = std::iter::successors(Some(cgroup.clone()), Cgroup::parent);
        let limited = outwards.find(|it| it.limits().max.is_some());
        let limited = limited.unwrap_or_else(|| cgroup.clone());
        let limit_bytes = limited.limits().max;
        self.scope = Scope {
            constraint: limit_bytes.and(Some(Constraint::Memcg)),
            cgroup: hierarchy.host_path(&limited),
            limit_bytes,
            ..Scope::default()
        };
        (self.cgroup, self.limited) = (Some(cgroup), Some(limited));
        Some(())
    }

    /// Whether it has worked since this last said so.
    pub fn has_worked(&mut self, cpu_time: Duration) -> bool {
        let idle_since = self.cpu_time.and_then(|(read, seen)| {
            let is_idle =
                cpu_time.abs_diff(read) < self.work_needed && cpu_time.abs_diff(seen) < LEAST_WORK;
            is_idle.then_some(read)
        });
        self.cpu_time = Some((idle_since.unwrap_or(cpu_time), cpu_time));
        idle_since.is_none()
    }

    pub fn note_level(&mut self, has_changed: bool) {
        let doubled = MOST_WORK.min(2 * self.work_needed);
        self.work_needed = if has_changed { LEAST_WORK } else { doubled };
    }

    /// Whether its contents are due at this level. `None` while it is too far from its limit for any.
    pub fn has_risen(&mut self, used: u64) -> Option<bool> {
        // Starting the agent on a busy node must not have every workload read.
        let is_near = self.level.percent(used) >= NEAR_PERCENT;
        let before = *self.read_at.get_or_insert(if is_near { 0 } else { used });
        Some(used >= before + step_under(self.level.gauge.limit_bytes(), used)?)
    }

    /// Node's level is only known from such a reading, and may turn out lower.
    pub fn note_read_at(&mut self, used: u64) {
        self.read_at = Some(used);
        self.highest_read_at = self.highest_read_at.max(used);
    }

    pub fn is_news(&mut self, at: Duration) -> bool {
        let is_news = self.failed_at.is_none_or(|time| at >= time + EPISODE);
        self.failed_at = if is_news { Some(at) } else { self.failed_at };
        is_news
    }

    pub fn forecast(&mut self, thresholds: &Thresholds, now: Duration) -> Option<Kind> {
        let (from, level) = (u64::from(thresholds.forecast_from_percent), &self.level);
        let percent = level.percent(level.used);
        let is_wanted = thresholds.kinds.contains(&WarningKind::Forecast) && percent >= from;
        self.is_forecast &= percent + HYSTERESIS_PERCENT >= from;
        (is_wanted && !self.is_forecast && self.failed_at.is_none()).then_some(())?;
        let (percent, time_to_limit) = level.outlook(now)?;
        self.is_forecast = percent >= from && time_to_limit <= thresholds.forecast_horizon;
        self.is_forecast.then_some(Kind::Forecast { time_to_limit })
    }

    /// `status` is set if the process has ended.
    pub fn incident(
        &self,
        (kind, at): (Kind, Duration),
        failure: Option<HeapFailure>,
        status: Option<i32>,
    ) -> Option<Incident> {
        let mut incident = Incident::new(kind, Source::Sampler);
        let mut process = self.process.clone();
        process.facts.age_ms = Some(crate::format::millis(at.saturating_sub(process.started?)));
        incident.own_limit = Some(Box::new(OwnLimit {
            pid: process.facts.pid?,
            heap: self.level.usage(),
            timeline: self.level.timeline(at),
            failure,
            status,
        }));
        (incident.uptime, incident.scope) = (Some(at), self.scope.clone());
        incident.cgroup_id = self.limited.as_ref().map(|cgroup| cgroup.id);
        incident.victims.extend(failure.map(|_| process.clone()));
        incident.consumers.push(process);
        Some(incident)
    }

    /// The cgroup whose limit it shares with others.
    pub fn neighbours(&self) -> Option<Subject> {
        (self.scope.limit_bytes.and(self.limited.clone())).map(Subject::Cgroup)
    }
}

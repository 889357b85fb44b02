//! The cgroup of one container, job or unit, from run to run.

use std::time::Duration;

use super::exits::RunExits;
use super::needs::{Needs, ProcessReader};
use crate::event::{Ending, Level, ManagedRuntime, Scope, Usage};
use crate::format::{MIB, millis};
use crate::host::{self, Cgroup, Limits};
use crate::incident::EndedCgroup;
use crate::pipeline::namer::Names;
use crate::watcher::{Gauge, Peak, Series, Trend};

/// A cgroup that is found empty has had a run if its mark has risen by this much.
const SMALLEST_RUN: u64 = MIB;

pub struct UsageWatch {
    pub path: String,
    pub names: Names,
    pub found: Duration,
    /// When the cgroup was found gone, or zero once the probes have given its last figures.
    gone: Option<Duration>,
    level: Level,
    limits: Limits,
    peak: Peak,
    /// `None` while the cgroup is empty.
    run: Option<WatchedRun>,
}

struct WatchedRun {
    is_seen_from_start: bool,
    found: Duration,
    /// The time before this is in an earlier event.
    unreported_since: Duration,
    last_seen: Duration,
    series: Series,
    peak_swap: u64,
    needs: Needs,
    /// When it was found to have ended, or zero once the probes have told of that.
    ended: Option<Duration>,
    /// `None` until the exits of its processes are known.
    ending: Option<Ending>,
}

impl UsageWatch {
    /// `is_new` says that the cgroup was made while the agent was watching.
    pub fn new(path: String, level: Level, is_new: bool) -> Self {
        Self {
            path,
            names: Names::default(),
            found: host::uptime(),
            gone: None,
            level,
            limits: Limits::default(),
            peak: Peak::new(is_new),
            run: None,
        }
    }

    /// The cgroup is gone, its last run has been reported, and we have stopped waiting for its final
    /// peak from the probes.
    pub fn is_finished(&self, settled: Duration) -> bool {
        self.gone.is_some_and(|time| time <= settled) && self.run.is_none()
    }

    pub fn has_ended_by(&self, settled: Duration) -> bool {
        (self.run.as_ref().and_then(|run| run.ended)).is_some_and(|time| time <= settled)
    }

    pub fn lacks_ending(&self, settled: Duration) -> bool {
        self.has_ended_by(settled) && self.run.as_ref().is_some_and(|run| run.ending.is_none())
    }

    /// Whether it has a run to report, which may have ended.
    pub fn is_running(&self) -> bool {
        self.run.is_some()
    }

    pub fn goes_on(&self) -> bool {
        self.is_running() && !self.has_ended_by(Duration::MAX)
    }

    pub fn sample(&mut self, gauge: &Gauge, reader: &ProcessReader) {
        // A run that has ended is reported before the next one is counted.
        let Some(reading) = gauge
            .reading()
            .filter(|_| !self.has_ended_by(Duration::MAX))
        else {
            return;
        };
        let before = std::mem::replace(&mut self.peak, gauge.peak.clone()).last;
        self.limits = gauge.limits;
        let is_populated = is_populated(&gauge.cgroup, reader.sees_all);
        let mark_before = before.map(|sample| sample.high_water_mark.unwrap_or(0));
        let has_risen =
            mark_before.is_some_and(|it| self.peak.high_water_mark() >= Some(it + SMALLEST_RUN));
        if is_populated || has_risen {
            let run =
                (self.run).get_or_insert_with(|| WatchedRun::new(before.is_some(), reading.at));
            run.last_seen = reading.at;
        }
        let Some(run) = &mut self.run else { return };
        if is_populated {
            run.series
                .push(reading.at, reading.usage, reading.working_set);
            run.needs.look_if_due(reader, gauge, reading, run.found);
        } else {
            run.ended = Some(host::uptime());
        }
        run.peak_swap = run.peak_swap.max(reading.swap);
        reading
            .stat
            .iter()
            .for_each(|stat| run.needs.add_cache(stat));
    }

    pub fn lose(&mut self) {
        let gone = *self.gone.get_or_insert_with(host::uptime);
        if let Some(run) = &mut self.run {
            run.ended.get_or_insert(gone);
        }
    }

    /// Takes the probes' last figures.
    pub fn remove(&mut self, ended: &EndedCgroup) {
        let known = self.peak.high_water_mark().unwrap_or(0);
        if self.run.is_none() && ended.peak_bytes >= known + SMALLEST_RUN {
            self.run = Some(WatchedRun::new(self.peak.last.is_some(), ended.at));
        }
        if let Some(run) = &mut self.run {
            (run.last_seen, run.ended) = (ended.at, Some(Duration::ZERO));
        }
        self.peak.end(ended.peak_bytes);
        (self.limits.max, self.gone) = (ended.limit_bytes, Some(Duration::ZERO));
    }

    /// For a run that has ended.
    pub fn add_exits(&mut self, mut exits: RunExits) {
        self.add_runtime(exits.runtime.take());
        if let Some(run) = &mut self.run {
            run.ending
                .get_or_insert_with(|| exits.ending(run.last_seen));
        }
    }

    pub fn add_runtime(&self, runtime: Option<ManagedRuntime>) {
        if let Some((run, runtime)) = self.run.as_ref().zip(runtime) {
            run.needs.add_runtime(runtime);
        }
    }

    pub fn peak(&self) -> u64 {
        self.peak.working_set
    }

    /// What there is to say since the last call. A run that has ended is then forgotten.
    pub fn take_usage(&mut self) -> Option<Usage> {
        let run = self.run.as_mut()?;
        let since = std::mem::replace(&mut run.unreported_since, run.last_seen);
        let (rate, has_ended) = (
            Trend::new(&run.series, run.last_seen).lasting_rate(),
            run.ended.is_some(),
        );
        let now = self.peak.last.filter(|_| !has_ended);
        let room = (self.limits.max.zip(now)).map(|(max, now)| max.saturating_sub(now.working_set));
        let workload = self.names.workload.as_deref().cloned();
        let container =
            (workload.as_ref()).and_then(|whose| whose.kubernetes.as_ref()?.container.as_ref());
        let has_failed = run.ending == Some(Ending::Failed);
        let usage = Usage {
            scope: Scope {
                level: Some(self.level.clone()),
                cgroup: Some(self.path.clone()),
                limit_bytes: self.limits.max,
                high_bytes: self.limits.high,
                swap_usage_bytes: Some(run.peak_swap).filter(|&bytes| bytes > 0),
                ..Scope::default()
            },
            manifest: (self.names.pod.as_ref().zip(container))
                .and_then(|(pod, name)| pod.manifest(name)),
            workload,
            working_set_bytes: now.map(|now| now.working_set),
            time_to_limit_ms: (room.zip(rate))
                .and_then(|(room, rate)| Trend::time_left(room, rate)?.as_millis().try_into().ok()),
            growing: rate.map(|_| true),
            peak_working_set_bytes: Some(self.peak.working_set),
            peak_bytes: self.peak.high_water_mark(),
            peak_cache_in_use_bytes: run.needs.cache_in_use,
            runtimes: run.needs.runtimes(),
            heap: run.needs.heap(),
            period_ms: None,
            ending: has_ended.then(|| run.ending.take().unwrap_or(Ending::Unknown)),
            observed_ms: Some(millis(run.last_seen.saturating_sub(since))),
            whole_runs: (has_ended && run.is_seen_from_start && !has_failed).then_some(1),
            failed_runs: has_failed.then_some(1),
        };
        if has_ended {
            self.run = None;
        }
        Some(usage).filter(|_| !self.names.is_sandbox())
    }
}

impl WatchedRun {
    fn new(is_seen_from_start: bool, now: Duration) -> Self {
        Self {
            is_seen_from_start,
            found: now,
            unreported_since: now,
            last_seen: now,
            series: Series::default(),
            peak_swap: 0,
            needs: Needs::default(),
            ended: None,
            ending: None,
        }
    }
}

fn is_populated(cgroup: &Cgroup, sees_all_processes: bool) -> bool {
    if !cgroup.is_v1 {
        let events = cgroup.read("cgroup.events");
        return events.is_some_and(|text| text.contains("populated 1"));
    }
    let mut has_process = false;
    cgroup.walk(&mut |below| has_process = has_process || !below.pids().is_empty());
    if has_process || sees_all_processes {
        return has_process;
    }
    // From another pid namespace, cgroup v1 lists no process, and only its heap shows. Older kernels
    // count that in batches, so it can stay above 0. The run then ends when the cgroup is removed.
    (cgroup.stat()).is_some_and(|stat| stat.split.anon_bytes > Some(0))
}

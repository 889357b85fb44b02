//! The cgroup of one container, job or unit, from run to run.

use std::time::Duration;

use super::exits::RunExits;
use super::needs::Needs;
use super::peak::{Peak, Sample};
use crate::event::{Ending, Level, ManagedRuntime, Scope, Usage};
use crate::format::MIB;
use crate::host::{Cgroup, Limits, Meter, Procfs};
use crate::incident::{Curve, EndedCgroup, Share};
use crate::pipeline::namer::Names;
use crate::sources::sampler::Series;

/// Growth is judged against the peak, or against this if that is smaller.
const SMALLEST_SCALE: u64 = 32 * MIB;
/// A cgroup that is found empty has had a run if its mark has risen by this much.
const SMALLEST_RUN: u64 = MIB;

pub struct Watch {
    /// `None` once it has been removed.
    cgroup: Option<Cgroup>,
    /// It has been removed, and the probes have told of that or no longer will.
    is_closed: bool,
    is_removed_by_probes: bool,
    pub path: String,
    pub names: Names,
    pub found: Duration,
    level: Level,
    limits: Limits,
    meter: Meter,
    peak: Peak,
    /// `None` while the cgroup is empty.
    run: Option<Run>,
}

struct Run {
    is_seen_from_start: bool,
    found: Duration,
    /// The time before this is in an earlier event.
    unreported_since: Duration,
    last_seen: Duration,
    series: Series,
    peak_swap: u64,
    needs: Needs,
    has_ended: bool,
    /// Once the exits of its processes are known.
    ending: Option<Ending>,
}

impl Watch {
    /// `is_new` says that the cgroup was made while the agent was watching.
    pub fn new(
        cgroup: Option<Cgroup>,
        path: String,
        level: Level,
        is_new: bool,
        now: Duration,
    ) -> Self {
        Self {
            cgroup,
            is_closed: false,
            is_removed_by_probes: false,
            path,
            names: Names::default(),
            found: now,
            level,
            limits: Limits::default(),
            meter: Meter::default(),
            peak: if is_new {
                Peak::of_new_cgroup()
            } else {
                Peak::default()
            },
            run: None,
        }
    }

    /// Whether there is no more to learn or to say of it.
    pub fn is_finished(&self) -> bool {
        self.is_closed && self.run.is_none()
    }

    /// Whether a sample has found it empty. The probes may not have told yet how it ended.
    pub fn has_emptied(&self) -> bool {
        self.has_ended() && !self.is_removed_by_probes
    }

    pub fn has_ended(&self) -> bool {
        self.run.as_ref().is_some_and(|run| run.has_ended)
    }

    pub fn sample(&mut self, procfs: &Procfs, now: Duration, sees_all_processes: bool) {
        let Some(cgroup) = self.cgroup.clone() else {
            // The probes have had a whole round to tell of its end.
            self.is_closed = true;
            return self.end_run();
        };
        let before = self.peak.last;
        let is_populated = is_populated(&cgroup, sees_all_processes);
        let Some(sample) = self.read(&cgroup) else {
            self.cgroup.take_if(|cgroup| !cgroup.exists());
            return;
        };
        self.peak.add(sample, self.limits.lowest());
        let has_risen = before.is_some_and(|before| {
            sample.high_water_mark >= Some(before.high_water_mark.unwrap_or(0) + SMALLEST_RUN)
        });
        if is_populated || has_risen {
            let run = (self.run).get_or_insert_with(|| Run::new(before.is_some(), now));
            run.last_seen = now;
            if is_populated {
                run.series.push(now, sample.usage, sample.working_set);
                if run.needs.is_due(sample.usage, now) {
                    let share = Share::of_cgroup(&self.path);
                    run.needs
                        .look(procfs, &cgroup, share, sample.usage, [run.found, now]);
                }
            }
        }
        if !is_populated {
            self.end_run();
        }
    }

    /// `memory.stat` costs many times as much as the usage, which in an idle cgroup says it all.
    fn read(&mut self, cgroup: &Cgroup) -> Option<Sample> {
        // Before the rest, so that a mark is never newer than the cache that is taken off it.
        let (high_water_mark, usage) = (cgroup.peak(), cgroup.usage()?);
        self.limits = cgroup.limits();
        let is_full = (self.limits.lowest()).is_some_and(|limit| usage >= limit / 20 * 19);
        let is_same =
            |last: &Sample| (last.usage, last.high_water_mark) == (usage, high_water_mark);
        let unchanged = self.peak.last.filter(|last| is_same(last) && !is_full);
        let sample = unchanged.or_else(|| self.measure(cgroup, high_water_mark))?;
        // Another cgroup may have taken its name.
        cgroup.exists().then_some(sample)
    }

    fn measure(&mut self, cgroup: &Cgroup, high_water_mark: Option<u64>) -> Option<Sample> {
        let measured = self.meter.measure(cgroup)?;
        if let Some(run) = &mut self.run {
            run.peak_swap = run
                .peak_swap
                .max(measured.stat.split.swap_bytes.unwrap_or(0));
            run.needs.add_cache(&measured.stat);
        }
        Some(Sample {
            usage: measured.usage,
            working_set: measured.working_set,
            high_water_mark,
        })
    }

    /// Takes the probes' last figures.
    pub fn remove(&mut self, ended: &EndedCgroup) {
        let known = self.peak.high_water_mark().unwrap_or(0);
        if self.run.is_none() && ended.peak_bytes >= known + SMALLEST_RUN {
            self.run = Some(Run::new(self.peak.last.is_some(), ended.at));
        }
        if let Some(run) = &mut self.run {
            (run.last_seen, run.has_ended) = (ended.at, true);
        }
        self.peak.end(ended.peak_bytes);
        self.limits.max = ended.limit_bytes;
        (self.cgroup, self.is_closed, self.is_removed_by_probes) = (None, true, true);
    }

    /// For a run that has ended.
    pub fn add_exits(&mut self, mut exits: RunExits) {
        if let Some(runtime) = exits.runtime.take() {
            self.add_runtime(runtime);
        }
        if let Some(run) = &mut self.run {
            run.ending
                .get_or_insert_with(|| exits.ending(run.last_seen));
        }
    }

    pub fn add_runtime(&self, runtime: ManagedRuntime) {
        if let Some(run) = &self.run {
            run.needs.add_runtime(runtime);
        }
    }

    fn end_run(&mut self) {
        if let Some(run) = &mut self.run {
            run.has_ended = true;
        }
    }

    pub fn peak(&self) -> u64 {
        self.peak.working_set
    }

    pub fn is_running(&self) -> bool {
        self.run.is_some()
    }

    /// What there is to say since the last call. A run that has ended is then forgotten.
    pub fn take_usage(&mut self) -> Option<Usage> {
        let run = self.run.as_mut()?;
        let since = std::mem::replace(&mut run.unreported_since, run.last_seen);
        let points: Vec<_> = run.series.points(run.last_seen).collect();
        let growth = Curve::new(&points, self.peak.working_set.max(SMALLEST_SCALE)).growth();
        let now = self.peak.last.filter(|_| !run.has_ended);
        let room = (self.limits.max.zip(now)).map(|(max, now)| max.saturating_sub(now.working_set));
        let mut workload = self.names.workload.as_deref().cloned();
        if let Some(container) = workload.as_mut().and_then(|whose| whose.container.as_mut()) {
            // It is long, and says nothing about the size.
            container.image = None;
        }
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
            time_to_limit_ms: (room.zip(growth)).map(|(room, growth)| {
                crate::format::whole(1000.0 * room as f64 / growth.rise.rate())
            }),
            growing: growth.map(|_| true),
            peak_working_set_bytes: Some(self.peak.working_set),
            peak_bytes: self.peak.high_water_mark(),
            peak_cache_in_use_bytes: run.needs.cache_in_use,
            runtimes: run.needs.runtimes(),
            period_ms: None,
            ending: run
                .has_ended
                .then(|| run.ending.take().unwrap_or(Ending::Unknown)),
            observed_ms: (run.last_seen.saturating_sub(since).as_millis().try_into()).ok(),
            whole_runs: (run.has_ended && run.is_seen_from_start && !has_failed).then_some(1),
            failed_runs: has_failed.then_some(1),
        };
        if run.has_ended {
            self.run = None;
        }
        Some(usage).filter(|_| !self.names.is_sandbox())
    }
}

impl Run {
    fn new(is_seen_from_start: bool, now: Duration) -> Self {
        Self {
            is_seen_from_start,
            found: now,
            unreported_since: now,
            last_seen: now,
            series: Series::default(),
            peak_swap: 0,
            needs: Needs::default(),
            has_ended: false,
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

//! One scope under watch: its samples, which grow rarer while nothing happens, and its warnings.

use std::time::Duration;

use super::alarms::{Alarms, Signs, Thresholds};
use super::history::History;
use super::history_writer::HistoryWriter;
use super::past::Reading;
use super::subject::Subject;
use crate::host::{self, Cgroup, Limits, Meter, Procfs};
use crate::incident::{Curve, Kind, Stall};

/// A working set that moves by less than this share of the limit stands still.
const STILL: u64 = 512;
/// With the cache squeezed out, this many major faults a second are thrashing.
const THRASHING_FAULTS: f64 = 100.0;
/// With readahead or on a slow disk so are this many, if all tasks wait for memory for this share
/// of the time. Reading a large file through waits too, but takes no faults.
const SLOW_THRASHING: (f64, f64) = (2.0, 0.2);

pub struct Watch {
    pub subject: Subject,
    pub limits: Limits,
    pub due: Duration,
    interval: Duration,
    /// The last reading, without its split.
    pub last: Option<Reading>,
    meter: Meter,
    counters: Option<Counters>,
    writer: HistoryWriter,
    alarms: Alarms,
}

#[derive(Clone, Copy)]
struct Counters {
    at: Duration,
    major_faults: u64,
    throttles: Option<u64>,
    stalled_us: Option<u64>,
}

pub struct Round<'a> {
    pub procfs: &'a Procfs,
    pub history: &'a History,
    pub thresholds: &'a Thresholds,
    pub started: Duration,
    /// The interval for a scope that changes, and the longest for one that doesn't.
    pub intervals: (Duration, Duration),
}

impl Watch {
    pub fn new(subject: Subject, limits: Limits) -> Self {
        Self {
            subject,
            limits,
            due: Duration::ZERO,
            interval: Duration::ZERO,
            last: None,
            meter: Meter::default(),
            counters: None,
            writer: HistoryWriter::default(),
            alarms: Alarms::default(),
        }
    }

    /// The lower of the two limits.
    fn ceiling(&self) -> u64 {
        self.limits.lowest().unwrap_or(u64::MAX)
    }

    fn is_at_ceiling(&self, usage: u64) -> bool {
        usage >= self.ceiling() / 20 * 19
    }

    /// Takes a sample, and gives the warnings that it calls for. `None` once the cgroup is gone.
    pub fn sample(&mut self, round: &Round) -> Option<Vec<Kind>> {
        let (shortest, longest) = round.intervals;
        let unchanged = self.unchanged_reading().map(|reading| (reading, 0));
        let Some((mut reading, major_faults)) =
            unchanged.or_else(|| self.subject.read(round.procfs, &mut self.meter))
        else {
            self.due = round.started + shortest;
            return self.meter.is_waiting(round.started).then(Vec::new);
        };
        let stall = match self.subject.clone() {
            Subject::Cgroup(cgroup) if !cgroup.exists() => return None,
            Subject::Cgroup(cgroup) if self.is_at_ceiling(reading.usage) => {
                self.stall(&cgroup, &reading, major_faults)
            }
            _ => self.counters.take().and(None),
        };
        let ceiling = self.ceiling();
        self.writer.write(
            &self.subject,
            &reading,
            ceiling,
            round.procfs,
            round.history,
        );

        if let Subject::Cgroup(cgroup) = &self.subject {
            round.history.with(self.subject.id(), |past| {
                past.set_limits(cgroup, self.limits, reading.at);
            });
        }

        let signs = Signs {
            at: reading.at,
            working_set: reading.working_set,
            limit: self.limits.max,
            stall,
        };
        let warnings = self.alarms.check(round.thresholds, signs, || {
            let points: Vec<_> = round.history.with(self.subject.id(), |past| {
                past.series.points(reading.at).collect()
            });
            Curve::new(&points, self.limits.max.unwrap_or(ceiling))
        });

        let moved = self.last.as_ref().map(|last| {
            last.working_set.abs_diff(reading.working_set) + last.swap.abs_diff(reading.swap)
        });
        let is_quiet =
            moved.is_some_and(|bytes| bytes <= ceiling / STILL) && !self.alarms.is_suspicious();
        self.interval = if is_quiet {
            (2 * self.interval).clamp(shortest, longest)
        } else {
            shortest
        };
        self.due = round.started + self.interval;
        reading.split = None;
        self.last = Some(reading);
        Some(warnings)
    }

    /// `memory.stat` costs many times as much as the usage, which in an idle cgroup says it all.
    /// At the limit it does not: there the working set can grow at the cost of the cache.
    fn unchanged_reading(&self) -> Option<Reading> {
        let (Subject::Cgroup(cgroup), Some(last)) = (&self.subject, &self.last) else {
            return None;
        };
        (!self.is_at_ceiling(last.usage) && cgroup.usage()? == last.usage).then(|| Reading {
            at: host::uptime(),
            ..last.clone()
        })
    }

    fn stall(&mut self, cgroup: &Cgroup, reading: &Reading, major_faults: u64) -> Option<Stall> {
        if cgroup.is_frozen_at_limit() {
            return Some(Stall::Frozen);
        }
        let now = Counters {
            at: reading.at,
            major_faults,
            throttles: self.limits.high.and_then(|_| cgroup.throttles()),
            stalled_us: cgroup.stalled_us(),
        };
        let before = self.counters.replace(now)?;
        if self
            .limits
            .high
            .is_some_and(|high| reading.working_set > high)
            && now.throttles > before.throttles
        {
            return Some(Stall::Throttled);
        }
        let seconds = now.at.saturating_sub(before.at).as_secs_f64();
        let rate = |now: u64, before| now.saturating_sub(before) as f64 / seconds;
        let faults = rate(now.major_faults, before.major_faults);
        let waiting = now
            .stalled_us
            .zip(before.stalled_us)
            .map_or(0.0, |(now, before)| rate(now, before) / 1e6);
        let is_squeezed = reading.working_set >= self.ceiling() / 5 * 4;
        is_thrashing(is_squeezed, faults, waiting).then_some(Stall::Thrashing)
    }
}

/// `faults` are major ones, a second, and `waiting` is the share of the time in full pressure.
fn is_thrashing(is_squeezed: bool, faults: f64, waiting: f64) -> bool {
    is_squeezed && faults >= THRASHING_FAULTS
        || faults >= SLOW_THRASHING.0 && waiting >= SLOW_THRASHING.1
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quarter_of_the_time_in_faults_is_thrashing_and_in_reads_is_not() {
        assert!(is_thrashing(false, 8.0, 0.25));
        assert!(!is_thrashing(false, 0.0, 0.25));
        assert!(!is_thrashing(false, 800.0, 0.05));
    }
}

//! One scope under watch: its samples, which grow rarer while nothing happens, and its warnings.

use std::time::Duration;

use super::alarms::{Alarms, Signs};
use super::sample_writer::SampleWriter;
use super::samples::Samples;
use crate::host::{Cgroup, Limits, Procfs};
use crate::incident::{Kind, Stall};
use crate::watcher::{Pace, Reading, Subject, Thresholds, Trend};

/// A working set that moves by less than this share of the limit stands still.
const STILL: u64 = 512;
/// With the cache squeezed out, this many major faults a second are thrashing.
const THRASHING_FAULTS: f64 = 100.0;
/// With readahead or on a slow disk so are this many, if all tasks wait for memory for this share
/// of the time. Reading a large file through waits too, but takes no faults.
const SLOW_THRASHING: (f64, f64) = (2.0, 0.2);

#[derive(Default)]
pub struct LimitWatch {
    interval: Duration,
    /// The working set and the swap at the last sample.
    last: Option<(u64, u64)>,
    counters: Option<Counters>,
    writer: SampleWriter,
    alarms: Alarms,
}

#[derive(Clone, Copy)]
struct Counters {
    at: Duration,
    major_faults: u64,
    throttles: Option<u64>,
    stalled_us: Option<u64>,
}

/// What all the watches share.
pub struct Context {
    pub procfs: Procfs,
    pub samples: Samples,
    pub thresholds: Thresholds,
}

impl LimitWatch {
    /// Returns the warnings that the reading calls for, and how long to wait for the next.
    pub fn sample(
        &mut self,
        Context {
            procfs,
            samples,
            thresholds,
        }: &Context,
        subject: &Subject,
        reading: &Reading,
        limits: Limits,
        pace: Pace,
    ) -> (Vec<Kind>, Duration) {
        let ceiling = limits.lowest().unwrap_or(u64::MAX);
        self.writer
            .write(subject, reading, ceiling, procfs, samples);
        let mut stall = None;
        if let Subject::Cgroup(cgroup) = subject {
            samples.with(subject.id(), |past| {
                past.set_limits(cgroup, limits, reading.at);
            });
            stall = self.stall(cgroup, reading, limits);
        }
        let signs = Signs {
            at: reading.at,
            working_set: reading.working_set,
            limit: limits.max,
            stall,
        };
        let trend = || samples.with(subject.id(), |past| Trend::new(&past.series, reading.at));
        let warnings = self.alarms.check(thresholds, signs, trend);

        let moved =
            (self.last.replace((reading.working_set, reading.swap))).map(|(working_set, swap)| {
                working_set.abs_diff(reading.working_set) + swap.abs_diff(reading.swap)
            });
        let is_quiet =
            moved.is_some_and(|bytes| bytes <= ceiling / STILL) && !self.alarms.is_suspicious();
        self.interval = if is_quiet {
            (2 * self.interval).min(pace.quiet).max(pace.busy)
        } else {
            pace.busy
        };
        (warnings, self.interval)
    }

    fn stall(&mut self, cgroup: &Cgroup, reading: &Reading, limits: Limits) -> Option<Stall> {
        if !limits.is_reached_by(reading.usage) {
            self.counters = None;
            return None;
        }
        if cgroup.is_frozen_at_limit() {
            return Some(Stall::Frozen);
        }
        let now = Counters {
            at: reading.at,
            major_faults: reading.stat.as_ref()?.major_faults,
            throttles: limits.high.and_then(|_| cgroup.throttles()),
            stalled_us: cgroup.stalled_us(),
        };
        let before = self.counters.replace(now)?;
        if limits.high.is_some_and(|high| reading.working_set > high)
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
        let is_squeezed = reading.working_set >= limits.lowest()? / 5 * 4;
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

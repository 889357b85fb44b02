//! The samples of one cgroup.

use std::sync::Arc;
use std::time::Duration;

use super::row::{Identity, Row};
use super::trend::Trend;
use crate::event::Level;
use crate::host::{self, Limits, Meter};
use crate::pipeline::Names;
use crate::sources::sampler::Series;

pub struct Watch {
    pub identity: Arc<Identity>,
    /// From the top of what is mounted.
    pub path: String,
    pub limits: Limits,
    /// Only kept while they may still improve.
    pub names: Option<Names>,
    pub found: Duration,
    pub is_sandbox: bool,
    meter: Meter,
    series: Series,
    last: Option<Reading>,
}

#[derive(Clone, Copy)]
struct Reading {
    at: Duration,
    usage: u64,
    working_set: u64,
    pressure: Option<f32>,
    /// `None` in a quick reading, which also lacks the pressure.
    kills: Option<u64>,
}

impl Watch {
    pub fn new(identity: Identity, path: String, limits: Limits, now: Duration) -> Self {
        Self {
            identity: Arc::new(identity),
            path,
            limits,
            names: Some(Names::default()),
            found: now,
            is_sandbox: false,
            meter: Meter::default(),
            series: Series::default(),
            last: None,
        }
    }

    /// Reads only what orders the rows, and leaves the rest to the next sample.
    pub fn sample_quickly(&mut self) {
        let reading = self.read_usage();
        self.keep(reading);
    }

    /// Returns false once the cgroup is gone.
    pub fn sample(&mut self) -> bool {
        let Some(usage) = self.identity.cgroup.usage() else {
            return false;
        };
        // The other files cost many times as much, and in an idle cgroup the usage says it all.
        let is_full = (self.limits.lowest()).is_some_and(|limit| usage >= limit / 20 * 19);
        let is_idle = |last: &Reading| {
            last.usage == usage && last.pressure <= Some(0.0) && last.kills.is_some() && !is_full
        };
        let reading = self.last.filter(is_idle).or_else(|| self.read());
        self.keep(reading);
        true
    }

    fn keep(&mut self, reading: Option<Reading>) {
        if let Some(reading) = reading {
            let at = host::uptime();
            self.series.push(at, reading.usage, reading.working_set);
            self.last = Some(Reading { at, ..reading });
        }
    }

    fn read_usage(&mut self) -> Option<Reading> {
        let measured = self.meter.measure(&self.identity.cgroup)?;
        Some(Reading {
            at: Duration::ZERO,
            usage: measured.usage,
            working_set: measured.working_set,
            pressure: None,
            kills: None,
        })
    }

    fn read(&mut self) -> Option<Reading> {
        let usage = self.read_usage()?;
        let cgroup = &self.identity.cgroup;
        let pressure = cgroup.read("memory.pressure").and_then(|text| {
            let (average, _) = text.strip_prefix("some avg10=")?.split_once(' ')?;
            average.parse().ok()
        });
        // A container gets a new cgroup at each restart, and its pod's keeps the count.
        let is_in_pod = self.identity.level == Level::Container
            && (self.identity.workload.as_ref()).is_some_and(|whose| whose.kubernetes.is_some());
        let of_pod = is_in_pod.then(|| cgroup.parent()?.oom_kills()).flatten();
        Some(Reading {
            pressure,
            kills: Some(cgroup.oom_kills().max(of_pod).unwrap_or(0)),
            ..usage
        })
    }

    /// `available` is what the node has left.
    pub fn row(&self, available: Option<u64>) -> Option<Row> {
        let last = self.last.filter(|_| !self.is_sandbox)?;
        let limit = self.limits.max.or(self.limits.high);
        if limit.is_none() && last.usage == 0 {
            return None;
        }
        let trend = Trend::new(&self.series, last.at);
        let growth = trend.growth();
        let room = (limit.map(|limit| limit.saturating_sub(last.working_set))).or(available);
        Some(Row {
            identity: Arc::clone(&self.identity),
            limits: self.limits,
            usage: last.usage,
            working_set: last.working_set,
            growth,
            time_left: (room.zip(growth))
                .and_then(|(room, rate)| Duration::try_from_secs_f64(room as f64 / rate).ok()),
            sparkline: trend.sparkline(),
            pressure: last.pressure,
            kills: last.kills,
        })
    }
}

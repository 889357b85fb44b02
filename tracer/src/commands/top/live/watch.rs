//! The samples of one cgroup.

use std::sync::Arc;
use std::time::Duration;

use super::row::{Row, RowIdentity};
use crate::event::Level;
use crate::format::MIB;
use crate::host::Limits;
use crate::pipeline::Names;
use crate::watcher::{Gauge, Series, Trend};

pub struct TopWatch {
    pub identity: Arc<RowIdentity>,
    /// From the top of what is mounted.
    pub path: String,
    pub limits: Limits,
    /// Only kept while they may still improve.
    pub names: Option<Names>,
    pub found: Duration,
    pub is_sandbox: bool,
    series: Series,
    /// The time, the usage and the working set.
    last: Option<(Duration, u64, u64)>,
    pressure: Option<f32>,
    kills: Option<u64>,
}

impl TopWatch {
    pub fn new(identity: RowIdentity, gauge: &Gauge) -> Self {
        Self {
            identity: Arc::new(identity),
            path: gauge.path.clone(),
            limits: gauge.limits,
            names: Some(Names::default()),
            found: gauge.found,
            is_sandbox: false,
            series: Series::default(),
            last: None,
            pressure: None,
            kills: None,
        }
    }

    /// With `is_hurried` it takes only what orders the rows, and leaves the rest to the next sample.
    pub fn sample(&mut self, gauge: &Gauge, is_hurried: bool) {
        let Some(reading) = gauge.reading() else {
            return;
        };
        let (cgroup, usage) = (&gauge.cgroup, reading.usage);
        self.limits = gauge.limits;
        self.series.push(reading.at, usage, reading.working_set);
        let before = self.last.replace((reading.at, usage, reading.working_set));
        let is_idle = before.is_some_and(|(_, before, _)| before == usage)
            && !self.limits.is_reached_by(usage)
            && self.pressure <= Some(0.0);
        // Until it has been named, nothing says whose kills count.
        if is_hurried || is_idle && self.kills.is_some() && self.names.is_none() {
            return;
        }
        self.pressure = cgroup.read("memory.pressure").and_then(|text| {
            let (average, _) = text.strip_prefix("some avg10=")?.split_once(' ')?;
            average.parse().ok()
        });
        // A container gets a new cgroup at each restart, and its pod's keeps the count.
        let is_in_pod = self.identity.level == Level::Container
            && (self.identity.workload.as_ref()).is_some_and(|whose| whose.kubernetes.is_some());
        let of_pod = is_in_pod.then(|| cgroup.parent()?.oom_kills()).flatten();
        self.kills = Some(cgroup.oom_kills().max(of_pod).unwrap_or(0));
    }

    /// `available` is what the node has left.
    pub fn row(&self, available: Option<u64>) -> Option<Row> {
        let (at, usage, working_set) = self.last.filter(|_| !self.is_sandbox)?;
        let limit = self.limits.max.or(self.limits.high);
        // systemd keeps a cgroup for each mount, with what the command that made it left behind.
        let unit = (self.identity.workload.as_ref()).and_then(|whose| whose.systemd.as_ref());
        let is_mount = unit.is_some_and(|it| it.unit.rsplit('.').next() == Some("mount"));
        if limit.is_none() && (usage == 0 || is_mount && usage < MIB) {
            return None;
        }
        let trend = Trend::new(&self.series, at);
        let growth = trend.rate();
        let room = (limit.map(|limit| limit.saturating_sub(working_set))).or(available);
        Some(Row {
            identity: Arc::clone(&self.identity),
            limits: self.limits,
            usage,
            working_set,
            growth,
            time_left: (room.zip(growth)).and_then(|(room, rate)| Trend::time_left(room, rate)),
            heap: None,
            sparkline: trend.sparkline(),
            pressure: self.pressure,
            kills: self.kills,
            has_ended: false,
        })
    }
}

//! One cgroup's readings. All who watch a cgroup get their figures from here, so they agree.

use std::time::Duration;

use super::peak::{Peak, PeakSample};
use crate::host::{self, Cgroup, CgroupStat, Limits, Meter};

/// One look at a cgroup, a node or a tree of processes.
#[derive(Debug, Clone, Default)]
pub struct Reading {
    /// When the look ended, so that nothing seen after a kill predates it.
    pub at: Duration,
    pub usage: u64,
    pub working_set: u64,
    /// A cgroup's. What a whole node has in swap is no part of its working set.
    pub swap: u64,
    pub stat: Option<CgroupStat>,
}

pub struct Gauge {
    pub cgroup: Cgroup,
    /// From the top of what is mounted.
    pub path: String,
    pub limits: Limits,
    pub found: Duration,
    /// The cgroup was made while it was being watched for, so nothing of its past is missing.
    pub is_new: bool,
    pub peak: Peak,
    meter: Meter,
    last: Option<Reading>,
    is_fresh: bool,
}

impl Gauge {
    pub fn new(cgroup: Cgroup, path: String, limits: Limits, is_new: bool) -> Self {
        Self {
            limits,
            cgroup,
            path,
            found: host::uptime(),
            is_new,
            peak: Peak::new(is_new),
            meter: Meter::default(),
            last: None,
            is_fresh: false,
        }
    }

    /// `None` if the latest `read` had to wait for the kernel to bring `memory.stat` up to date.
    pub fn reading(&self) -> Option<&Reading> {
        self.last.as_ref().filter(|_| self.is_fresh)
    }

    /// Returns false once the cgroup is gone, also if another has taken its name.
    pub fn read(&mut self) -> bool {
        let found = self.measure();
        let exists = self.cgroup.exists();
        self.is_fresh = exists && found.is_some();
        if let Some((reading, high_water_mark)) = found.filter(|_| exists) {
            let sample = PeakSample {
                usage: reading.usage,
                working_set: reading.working_set,
                high_water_mark,
            };
            self.peak.add(sample, self.limits.lowest());
            self.last = Some(reading);
        }
        exists
    }

    fn measure(&mut self) -> Option<(Reading, Option<u64>)> {
        // The mark is read first, so that it is never newer than the cache that is taken off it.
        let (mark, usage) = (self.cgroup.peak(), self.cgroup.usage()?);
        // `memory.stat` costs many times as much as the usage, which in an idle cgroup says it all.
        // At the limit it does not: there the working set can grow at the cost of the cache.
        if let Some(last) = &self.last
            && (last.usage, self.peak.high_water_mark()) == (usage, mark)
            && !self.limits.is_reached_by(usage)
        {
            let at = host::uptime();
            return Some((Reading { at, ..last.clone() }, mark));
        }
        let measured = self.meter.measure(&self.cgroup)?;
        // A cgroup is made without a limit, and gets one a moment later.
        if self.limits.max.is_none() {
            self.limits = self.cgroup.limits();
        }
        let reading = Reading {
            at: host::uptime(),
            usage: measured.usage,
            working_set: measured.working_set,
            swap: measured.stat.split.swap_bytes.unwrap_or(0),
            stat: Some(measured.stat),
        };
        Some((reading, mark))
    }
}

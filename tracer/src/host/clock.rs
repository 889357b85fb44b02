//! The clocks that are never stepped.

use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

/// The time since boot, suspension included: the probes' clock, which is never stepped.
pub fn uptime() -> Duration {
    clock_gettime(ClockId::Boottime)
        .try_into()
        .unwrap_or_default()
}

pub fn thread_cpu_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime)
        .try_into()
        .unwrap_or_default()
}

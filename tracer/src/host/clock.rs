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

/// The CPU time of all of a process's threads, at a tenth of the cost of reading it from /proc.
pub fn cpu_time_of(pid: u32) -> Option<Duration> {
    let (pid, mut clock) = (pid.try_into().ok().filter(|&pid| pid > 0)?, 0);
    // SAFETY: zeros are a valid `timespec`, and each call only fills in what it is lent.
    let time = unsafe {
        let mut time: libc::timespec = std::mem::zeroed();
        let is_read = libc::clock_getcpuclockid(pid, &raw mut clock) == 0
            && libc::clock_gettime(clock, &raw mut time) == 0;
        is_read.then_some(time)?
    };
    Some(Duration::new(
        time.tv_sec.try_into().ok()?,
        time.tv_nsec.try_into().ok()?,
    ))
}

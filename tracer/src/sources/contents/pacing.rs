//! When a process is read again. Pure: all times are uptimes, or times on a CPU.

use std::time::Duration;

/// A reading explains a kill only if the process had half of its size by then.
const FLOOR_PERCENT: u64 = 45;
/// From here on the steps are short, and a process is read though it was never seen to grow.
pub const NEAR_PERCENT: u64 = 75;
/// A process is read again when it has grown by this part of the limit, or near it by the second.
const STEPS: (u64, u64) = (8, 24);
/// A process that has stopped growing is read once more after this long, since it may have freed much
/// without giving it back. Each further wait is so many times longer, up to the longest.
const FIRST_WAIT: Duration = Duration::from_secs(1);
const WAIT_FACTOR: u32 = 4;
const LONGEST_WAIT: Duration = Duration::from_mins(10);
/// The longest wait is longer still for a process whose reading is slow.
const LONGEST_WAIT_PER_COST: u32 = 1000;
/// After that first time, it must have worked for this many times what its reading costs.
const WORK_PER_COST: u32 = 50;
/// A heap that only comes back to a level at which it was read waits for this many times that cost.
const REST_PER_COST: u32 = 300;

/// By how much it may grow before it is read again. `None` while it is too far from its limit.
pub fn step_under(limit: u64, held: u64) -> Option<u64> {
    match held / (limit / 100).max(1) {
        ..FLOOR_PERCENT => None,
        FLOOR_PERCENT..NEAR_PERCENT => Some(limit / STEPS.0),
        _ => Some(limit / STEPS.1),
    }
}

/// The latest reading of a process that was asked for.
#[derive(Debug, Clone, Default)]
pub struct Pacing {
    pub bytes: u64,
    /// The inspector's CPU time for it.
    pub cost: Duration,
    at: Duration,
    cpu_time: Duration,
    wait: Duration,
}

impl Pacing {
    pub fn note_reading(&mut self, now: Duration, bytes: u64, cpu_time: Duration, has_grown: bool) {
        let longest = LONGEST_WAIT.max(self.cost * LONGEST_WAIT_PER_COST);
        *self = Self {
            bytes,
            cost: Duration::ZERO,
            at: now,
            cpu_time,
            wait: if has_grown {
                FIRST_WAIT
            } else {
                (self.wait * WAIT_FACTOR).clamp(FIRST_WAIT, longest)
            },
        };
    }

    pub fn has_waited(&self, now: Duration) -> bool {
        now >= self.at + self.wait
    }

    pub fn has_rested(&self, now: Duration) -> bool {
        now >= self.at + self.cost * REST_PER_COST
    }

    /// Whether the same amount of memory may be something else by now.
    pub fn has_worked(&self, cpu_time: Duration) -> bool {
        self.wait == FIRST_WAIT || cpu_time > self.cpu_time + self.cost * WORK_PER_COST
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The seconds of an hour at which a process of a constant size is read.
    fn readings(cpu_share: f64) -> Vec<u64> {
        let mut pacing = Pacing::default();
        let is_read = |&second: &u64| {
            let now = Duration::from_secs(second);
            let cpu_time = now.mul_f64(cpu_share);
            let is_due = second == 0 || pacing.has_waited(now) && pacing.has_worked(cpu_time);
            if is_due {
                pacing.note_reading(now, 1, cpu_time, second == 0);
                pacing.cost = Duration::from_millis(100);
            }
            is_due
        };
        (0..3600).filter(is_read).collect()
    }

    #[test]
    fn an_idle_process_is_read_twice_and_a_busy_one_ever_less_often() {
        assert_eq!(readings(0.001), [0, 1]);
        assert_eq!(
            readings(1.0),
            [0, 1, 7, 23, 87, 343, 943, 1543, 2143, 2743, 3343]
        );
    }
}

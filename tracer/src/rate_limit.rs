//! A rate limit: a burst at once, and then one at a time.

use std::time::Duration;

#[derive(Debug, Clone)]
pub struct RateLimit {
    burst: u32,
    interval: Duration,
    /// When all that has been taken is earned back.
    full_at: Duration,
}

impl RateLimit {
    pub const fn new(burst: u32, interval: Duration) -> Self {
        Self {
            burst,
            interval,
            full_at: Duration::ZERO,
        }
    }

    pub fn is_full(&self, now: Duration) -> bool {
        self.full_at <= now
    }

    pub fn has_room(&self, now: Duration) -> bool {
        self.full_at + self.interval <= now + self.interval * self.burst
    }

    /// Whether there was room.
    pub fn take(&mut self, now: Duration) -> bool {
        let has_room = self.has_room(now);
        if has_room {
            self.full_at = self.full_at.max(now) + self.interval;
        }
        has_room
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_and_then_one_an_interval() {
        let mut limit = RateLimit::new(3, Duration::from_secs(10));
        let taken = (100..130).filter(|&second| limit.take(Duration::from_secs(second)));
        assert_eq!(taken.collect::<Vec<_>>(), [100, 101, 102, 110, 120]);
    }
}

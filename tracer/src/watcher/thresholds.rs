//! When those who watch are to warn.

use std::time::Duration;

use crate::event::WarningKind;

#[derive(Debug, Clone, Default)]
pub struct Thresholds {
    pub kinds: Vec<WarningKind>,
    pub near_limit_percent: u8,
    /// Further from the limit, a leak looks just like a warm-up.
    pub forecast_from_percent: u8,
    pub forecast_horizon: Duration,
    pub stalled_after: Duration,
    pub stuck_after: Duration,
}

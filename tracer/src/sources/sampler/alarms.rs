//! When to warn. Pure: figures in, at most one warning of each kind per episode out.

use std::time::Duration;

use crate::event::WarningKind;
use crate::incident::{Kind, Stall};
use crate::watcher::{Thresholds, Trend};

/// An episode ends after this long without its signs, or at once when the scope has emptied.
const CALM: Duration = Duration::from_mins(5);
/// A sign of trouble lasts until the working set is this many points below its threshold.
const HYSTERESIS_PERCENT: u64 = 10;
/// A throttled task sleeps for up to 2 s at a time, so a stall has gaps.
const STALL_GAP: Duration = Duration::from_secs(4);

/// What a sample says about trouble.
#[derive(Debug, Clone, Copy)]
pub struct Signs {
    pub at: Duration,
    pub working_set: u64,
    /// The hard limit. Nothing is killed at `memory.high`.
    pub limit: Option<u64>,
    pub stall: Option<Stall>,
}

#[derive(Debug, Clone, Default)]
pub struct Alarms {
    near_limit: Episode,
    forecast: Episode,
    stalled: Episode,
    /// When the signs of a stall began, and when they were last seen.
    stalling: Option<(Duration, Duration)>,
}

/// When its signs were last seen, while it lasts.
#[derive(Debug, Clone, Copy, Default)]
struct Episode(Option<Duration>);

impl Episode {
    /// Whether one begins now.
    fn begins(&mut self, now: Duration, lasts: bool, starts: impl FnOnce() -> bool) -> bool {
        match self.0 {
            Some(_) if lasts => self.0 = Some(now),
            Some(seen) if now >= seen + CALM => self.0 = None,
            None if lasts && starts() => {
                self.0 = Some(now);
                return true;
            }
            _ => {}
        }
        false
    }
}

impl Alarms {
    /// Whether the next sample should come soon, though the working set stands still.
    pub fn is_suspicious(&self) -> bool {
        self.stalling.is_some() && self.stalled.0.is_none()
    }

    pub fn check(
        &mut self,
        thresholds: &Thresholds,
        signs: Signs,
        trend: impl FnOnce() -> Trend,
    ) -> Vec<Kind> {
        let (now, mut warnings) = (signs.at, Vec::new());
        let wants = |kind| thresholds.kinds.contains(&kind);

        self.stalling = match (self.stalling, signs.stall) {
            (stalling, Some(_)) => Some((stalling.map_or(now, |times| times.0), now)),
            (stalling, None) => stalling.filter(|&(_, seen)| now < seen + STALL_GAP),
        };
        let has_lasted = self
            .stalling
            .is_some_and(|(since, _)| now >= since + thresholds.stalled_after);
        if wants(WarningKind::Stalled)
            && self
                .stalled
                .begins(now, signs.stall.is_some(), || has_lasted)
        {
            warnings.extend(signs.stall.map(Kind::Stalled));
        }

        let Some(limit) = signs.limit.filter(|&limit| limit > 0) else {
            return warnings;
        };
        let percent = signs.working_set.saturating_mul(100) / limit;
        if percent < HYSTERESIS_PERCENT && signs.stall.is_none() {
            *self = Self::default();
        }
        let is_around = |threshold: u8| percent + HYSTERESIS_PERCENT >= threshold.into();

        let threshold = thresholds.forecast_from_percent;
        let mut time_to_limit = None;
        let is_due = || {
            let rate = (percent >= threshold.into()).then(|| trend().lasting_rate());
            let room = limit.saturating_sub(signs.working_set);
            time_to_limit = rate.flatten().and_then(|rate| Trend::time_left(room, rate));
            time_to_limit.is_some_and(|time| time <= thresholds.forecast_horizon)
        };
        // Once it is known to be near its limit, a forecast is no news.
        let is_news = self.near_limit.0.is_none();
        if wants(WarningKind::Forecast)
            && self.forecast.begins(now, is_around(threshold), is_due)
            && is_news
        {
            warnings.extend(time_to_limit.map(|time_to_limit| Kind::Forecast { time_to_limit }));
        }

        let threshold = thresholds.near_limit_percent;
        if wants(WarningKind::NearLimit)
            && self
                .near_limit
                .begins(now, is_around(threshold), || percent >= threshold.into())
        {
            warnings.push(Kind::NearLimit);
        }
        warnings
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::watcher::Series;

    const LIMIT: u64 = 1 << 30;

    /// The warnings, and their seconds, for a working set in percent of the limit.
    fn warnings(
        seconds: u64,
        percent: impl Fn(f64) -> f64,
        stall: impl Fn(u64) -> bool,
    ) -> Vec<(u64, Kind)> {
        let thresholds = Thresholds {
            kinds: vec![
                WarningKind::NearLimit,
                WarningKind::Forecast,
                WarningKind::Stalled,
            ],
            near_limit_percent: 90,
            forecast_from_percent: 75,
            forecast_horizon: Duration::from_hours(1),
            stalled_after: Duration::from_secs(10),
            stuck_after: Duration::ZERO,
        };
        let (mut alarms, mut series) = (Alarms::default(), Series::default());
        let raised = (0..seconds).flat_map(|second| {
            let at = Duration::from_secs(second);
            let working_set = crate::format::whole(percent(second as f64) / 100.0 * LIMIT as f64);
            series.push(at, working_set, working_set);
            let stall = stall(second).then_some(Stall::Throttled);
            let signs = Signs {
                at,
                working_set,
                limit: Some(LIMIT),
                stall,
            };
            let trend = || Trend::new(&series, at);
            alarms
                .check(&thresholds, signs, trend)
                .into_iter()
                .map(move |kind| (second, kind))
        });
        raised.collect()
    }

    #[test]
    fn a_slow_leak_is_forecast_an_hour_ahead_and_then_near() {
        let raised = warnings(36_000, |second| 20.0 + second / 450.0, |_| false);
        // It is near the limit 75 minutes before it gets there, which is earlier than the horizon.
        assert!(
            matches!(raised[..], [(31_500..31_510, Kind::NearLimit)]),
            "{raised:?}"
        );

        let raised = warnings(3600, |second| 20.0 + second / 45.0, |_| false);
        let [(at, Kind::Forecast { time_to_limit }), (_, Kind::NearLimit)] = raised[..] else {
            panic!("{raised:?}");
        };
        assert!((at + time_to_limit.as_secs()).abs_diff(3600) < 10);
    }

    #[test]
    fn steady_use_and_warm_ups_are_left_alone() {
        assert_eq!(warnings(900, |_| 60.0, |_| false), []);
        assert_eq!(warnings(900, |second| second.min(65.0), |_| false), []);
        assert_eq!(
            warnings(900, |second| (40.0 * second).min(80.0), |_| false),
            []
        );
        assert_eq!(
            warnings(3600, |second| 40.0 + second % 45.0, |_| false).len(),
            1
        );
    }

    #[test]
    fn an_episode_is_warned_of_once() {
        assert_eq!(
            warnings(3600, |second| 91.0 + 3.0 * second.sin(), |_| false).len(),
            1
        );
        let twice = |second: f64| {
            if (100.0..500.0).contains(&second) {
                50.0
            } else {
                92.0
            }
        };
        assert_eq!(
            warnings(600, twice, |_| false),
            [(0, Kind::NearLimit), (500, Kind::NearLimit)]
        );
    }

    #[test]
    fn a_stall_must_last() {
        assert_eq!(warnings(60, |_| 50.0, |second| second % 20 < 8), []);
        let raised = warnings(60, |_| 50.0, |second| second % 2 == 0);
        assert_eq!(raised, [(10, Kind::Stalled(Stall::Throttled))]);
    }
}

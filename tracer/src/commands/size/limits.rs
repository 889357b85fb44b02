//! Finds a limit that was raised while runs under the old one went on, as in a rolling update. The
//! last event may then be of an old run, and a size from its limit would undo the change.

/// The events of one report are written within this many seconds.
const REPORT_SECONDS: i64 = 2;

/// What one `usage` event says. Times are in seconds since 1970.
#[derive(Clone, Copy, Default)]
pub struct Sighting {
    pub time: i64,
    /// For a run that has ended, the start of what the event covers. Otherwise `time`.
    pub since: i64,
    pub limit: Option<u64>,
    pub request: Option<u64>,
}

/// The latest sighting, and the latest with another limit.
#[derive(Default)]
pub struct PastLimits {
    latest: Sighting,
    other: Option<Box<Sighting>>,
}

impl PastLimits {
    pub fn add(&mut self, mut new: Sighting) {
        if new.time >= self.latest.time {
            std::mem::swap(&mut new, &mut self.latest);
        }
        if new.time > 0
            && new.limit != self.latest.limit
            && (self.other.as_ref()).is_none_or(|other| other.time <= new.time)
        {
            self.other = Some(Box::new(new));
        }
    }

    /// A limit above `present` that was seen at the same time as that was. `None` is no limit, which
    /// is above any other.
    pub fn raised(&self, present: Option<u64>) -> Option<Sighting> {
        let other = *self.other.as_deref()?;
        let is_beside = other.time + REPORT_SECONDS >= self.latest.since;
        let is_higher = other.limit.unwrap_or(u64::MAX) > present.unwrap_or(u64::MAX);
        (is_beside && self.latest.limit == present && is_higher).then_some(other)
    }
}

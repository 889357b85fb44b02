//! From a record to a size. `docs/size.md` has the rule as a table.

use super::record::Record;
use crate::diagnosis::sizing::round_up;
use crate::format::MIB;

const DAY_MS: u64 = 86_400_000;
/// A size is the peak and this share more, and at least this much more: a program's own code is
/// page cache, which the working set leaves out.
const HEADROOM: (u64, u64) = (5, 16 * MIB);
/// A size is lowered only to save this share of it.
const NOTABLE_SAVING: u64 = 8;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Verdict {
    /// It was killed at the size that it still has. `None` if no more fits its node.
    Killed(Option<u64>),
    Raise(u64),
    Lower(u64),
    /// It asks for nothing now.
    Set(u64),
    Keep(u64),
    /// It was killed, stalled, refused memory or is growing, and has no size that could be kept.
    NeedUnknown,
    TooLittleData,
}

impl Verdict {
    pub fn of(record: &Record) -> Self {
        let present = record.limit.or(record.request);
        let wanted = record
            .peak
            .and_then(|peak| round_up(peak.saturating_add((peak / HEADROOM.0).max(HEADROOM.1))));
        if let Some(kill) = &record.worst_kill
            && record.limit.is_some_and(|limit| limit <= kill.limit)
        {
            let advised = kill.advice.as_ref().map(|advice| advice.suggested_bytes);
            let by_half = || round_up(kill.limit.saturating_add(kill.limit / 2));
            return Self::Killed(advised.map_or_else(
                || by_half().max(wanted),
                |size| size.map(|size| size.max(wanted.unwrap_or(0))),
            ));
        }
        let has_enough = record.whole_runs() > 0 || record.watched.ms() >= DAY_MS;
        let Some((peak, wanted)) = record.peak.zip(wanted).filter(|_| has_enough) else {
            return Self::TooLittleData;
        };
        let may_lower =
            record.kills == 0 && !record.has_stalled && !record.was_refused && !record.is_growing();
        match present {
            None if may_lower => Self::Set(wanted),
            None => Self::NeedUnknown,
            Some(present) if peak.saturating_add(peak / 10) > present => Self::Raise(wanted),
            Some(present) if may_lower && wanted <= present - present / NOTABLE_SAVING => {
                Self::Lower(wanted)
            }
            Some(present) => Self::Keep(present),
        }
    }

    pub fn size(self) -> Option<u64> {
        match self {
            Self::Killed(size) => size,
            Self::Raise(size) | Self::Lower(size) | Self::Set(size) | Self::Keep(size) => {
                Some(size)
            }
            Self::NeedUnknown | Self::TooLittleData => None,
        }
    }

    /// What a scheduler reserves is the request, where there is one.
    pub fn freed_bytes(self, record: &Record) -> Option<i64> {
        let size = self.size().filter(|_| !matches!(self, Self::Keep(_)))?;
        let each = i128::from(record.request.or(record.limit)?) - i128::from(size);
        each.checked_mul(record.replicas().into())?.try_into().ok()
    }

    /// The most urgent is the lowest.
    pub fn rank(self) -> u8 {
        match self {
            Self::Killed(_) => 0,
            Self::Raise(_) => 1,
            Self::Lower(_) => 2,
            Self::Keep(_) | Self::NeedUnknown => 3,
            Self::Set(_) => 4,
            Self::TooLittleData => 5,
        }
    }
}

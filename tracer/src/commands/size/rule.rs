//! From a record to a size. `docs/size.md` has the rule as a table.

use super::evidence::DAY_MS;
use super::record::{Record, is_close};
use crate::diagnosis::sizing::{larger, lowered, with_headroom};

/// A size is lowered only to save this share of it.
const NOTABLE_SAVING: u64 = 8;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Verdict {
    /// It was killed at the size that it still has. `None` if no more fits its node.
    Killed(Option<u64>),
    /// Its runtime failed at its own limit. The size is the limit that a larger heap needs, if it has one.
    FullHeap(Option<u64>),
    Raise(u64),
    Lower(u64),
    /// It asks for nothing now.
    Set(u64),
    Keep(u64),
    /// It could not be lowered, and has no size that could be kept.
    NeedUnknown,
    TooLittleData,
}

impl Verdict {
    pub fn of(record: &Record) -> Self {
        let present = record.limit.or(record.request);
        let wanted = record.peak.and_then(with_headroom);
        if let Some(present) = present.filter(|_| record.has_recovered()) {
            return Self::Keep(present);
        }
        if let Some(kill) = &record.worst_kill
            && record.limit.is_some_and(|limit| limit <= kill.limit)
        {
            let advised = kill.advice.as_ref().map(|advice| advice.suggested_bytes);
            return Self::Killed(advised.map_or_else(
                || larger(kill.limit, None).max(wanted),
                |size| size.map(|size| size.max(wanted.unwrap_or(0))),
            ));
        }
        if let Some(advice) = record.for_full_heap() {
            return Self::FullHeap(advice.suggested_bytes.max(present));
        }
        let Some((peak, wanted)) = record.peak.zip(wanted) else {
            return Self::TooLittleData;
        };
        if present.is_some_and(|present| is_close(peak, present)) {
            return Self::Raise(wanted);
        }
        if !record.evidence.is_enough() && record.watched.ms() < DAY_MS {
            return Self::TooLittleData;
        }
        let may_lower = record.evidence.is_enough() && !record.has_trouble();
        let need = (record.heaps.as_ref()).map_or(Some(peak), |it| Some(it.fitting(peak)?.1));
        let need = need.map(|need| need.saturating_add(record.cache_in_use.unwrap_or(0)));
        let size = (need.filter(|_| may_lower)).and_then(|it| lowered(present.unwrap_or(0), it));
        match (present, size) {
            (None, Some(size)) => Self::Set(size),
            (None, None) => Self::NeedUnknown,
            (Some(present), Some(size)) if size <= present - present / NOTABLE_SAVING => {
                Self::Lower(size)
            }
            (Some(present), _) => Self::Keep(present),
        }
    }

    pub fn size(self) -> Option<u64> {
        match self {
            Self::Killed(size) | Self::FullHeap(size) => size,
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
            Self::Killed(_) | Self::FullHeap(_) => 0,
            Self::Raise(_) => 1,
            Self::Lower(_) => 2,
            Self::Keep(_) | Self::NeedUnknown => 3,
            Self::Set(_) => 4,
            Self::TooLittleData => 5,
        }
    }
}

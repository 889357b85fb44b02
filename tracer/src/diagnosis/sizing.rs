//! A size to try: rounded as people write it, above the present limit, and checked against the node.

use super::advisor::LimitOwner;
use super::facts::Facts;
use super::finding::{Finding, Strength};
use super::remedy::{Outlook, Remedy};
use crate::format::{GIB, MIB, Size};

/// A workload can have this share of a node's RAM at most: the system needs the rest.
const NODE_PERCENT: u64 = 90;

/// 1, 1.25 and 1.5 times each power of two: 256, 320, 384, 512 MiB and so on.
fn round_sizes() -> impl DoubleEndedIterator<Item = u64> {
    (0..40).flat_map(|power| [4, 5, 6].map(|quarters| (quarters * MIB) << power))
}

pub fn round_up(bytes: u64) -> Option<u64> {
    round_sizes().find(|&size| size >= bytes)
}

/// The size for a need that was measured: a fifth more, and at least 16 MiB more.
pub fn with_headroom(bytes: u64) -> Option<u64> {
    round_up(bytes.checked_add((bytes / 5).max(16 * MIB))?)
}

/// The size to try after a kill, when the need is unknown: half as much again as the limit, and
/// enough for any usage that was seen above it.
pub fn larger(limit: u64, usage: Option<u64>) -> Option<u64> {
    let for_usage = usage.filter(|&bytes| bytes > limit).and_then(with_headroom);
    let size = round_up(limit.checked_add(limit / 2)?).filter(|_| limit > 0)?;
    Some(size.max(for_usage.unwrap_or(0)))
}

/// The size for a workload that has `present` and was seen to need `bytes`. One step never goes
/// below a quarter, since the runs that were seen may not have been typical.
pub fn lowered(present: u64, bytes: u64) -> Option<u64> {
    with_headroom(bytes).max(round_up(present.div_ceil(4)))
}

impl Finding {
    /// Proposes a limit of `wanted` or a little more. It becomes a change to `memory.high` where that
    /// is in the way, and a larger node where no higher limit fits this one.
    pub fn make_room(mut self, facts: &Facts, why: &str, wanted: u64, outlook: Outlook) -> Self {
        let Some(limit) = facts.limit else {
            return self;
        };
        let max = facts.incident.scope.limit_bytes;
        let mut size = fitting(facts, limit, wanted);
        if Some(limit) != max {
            if let Some(high) = size.or(max) {
                self = self.lift_high(facts, limit, high);
                // Slurm raises the hard limit together with it.
                if facts.is_slurms_limit() || max.is_none_or(|max| max >= high) {
                    return self;
                }
            }
            size = max.and_then(|max| fitting(facts, max, wanted));
        }
        match size {
            Some(bytes) => self.set_limit(why, bytes, wanted, outlook),
            None => self.propose(Strength::Fallback, "larger_node", Remedy::LargerNode, why),
        }
    }

    /// Proposes the usual step up, for a need that is unknown.
    pub fn try_larger(self, facts: &Facts, why: &str, outlook: Outlook) -> Self {
        let wanted = facts.limit.and_then(|limit| larger(limit, None));
        self.make_room(facts, why, wanted.unwrap_or(u64::MAX), outlook)
    }

    /// Proposes the limit under which a cache can keep the size that it was given, where that and
    /// the rest of the scope come to `bytes`.
    pub fn keep_the_size(self, facts: &Facts, bytes: u64) -> Self {
        let why = "To keep that size, make room for it.";
        let wanted = bytes.saturating_add(bytes / 2);
        (self.make_room(facts, why, wanted, Outlook::Unknown)).ranked(Strength::Usual)
    }

    /// Proposes a limit that is known to work, which needs no rounding.
    pub fn restore_limit(self, facts: &Facts, why: &str, bytes: u64) -> Self {
        match bytes.checked_next_multiple_of(MIB) {
            Some(bytes) if bytes <= most(facts) => {
                self.set_limit(why, bytes, bytes, Outlook::Unknown)
            }
            _ => self.make_room(facts, why, bytes, Outlook::Unknown),
        }
    }

    fn set_limit(self, why: &str, bytes: u64, wanted: u64, outlook: Outlook) -> Self {
        let remedy = Remedy::SetLimit {
            bytes,
            wanted,
            outlook,
        };
        self.propose(Strength::Fallback, "raise_limit", remedy, why)
    }

    fn lift_high(self, facts: &Facts, high: u64, bytes: u64) -> Self {
        let (max, is_slurms) = (facts.incident.scope.limit_bytes, facts.is_slurms_limit());
        let not_max = (max.filter(|_| !is_slurms))
            .map(|max| format!(", not its limit of {}", Size(max)))
            .unwrap_or_default();
        let why = format!(
            "What holds it back is its memory.high of {}{not_max}.",
            Size(high)
        );
        let is_new_limit = max.is_none_or(|max| is_slurms && bytes > max);
        let kind = if is_new_limit {
            "raise_limit"
        } else {
            "raise_high"
        };
        let remedy = Remedy::SetHigh {
            bytes,
            is_new_limit,
        };
        // Far below its limit, a workload is given less than was meant for it.
        let strength = if !is_new_limit && max.is_some_and(|max| high <= max / 2) {
            Strength::Inferred
        } else {
            Strength::Fallback
        };
        self.propose(strength, kind, remedy, why)
    }
}

/// The highest limit that makes sense on this node.
fn most(facts: &Facts) -> u64 {
    let total = facts.incident.scope.node_total_bytes;
    let share = total.map(|total| total / 100 * NODE_PERCENT);
    let for_pods = LimitOwner::of(facts.incident).allocatable_bytes();
    share.into_iter().chain(for_pods).min().unwrap_or(u64::MAX)
}

fn fitting(facts: &Facts, limit: u64, wanted: u64) -> Option<u64> {
    let most = most(facts);
    let rounded = round_sizes().find(|&size| size >= wanted && size > limit);
    rounded.filter(|&size| size <= most).or_else(|| {
        // Among large sizes, the next round one is far away.
        let round = round_sizes().rfind(|&size| size <= most);
        let notably_more = limit.saturating_add(limit / 10);
        let mut sizes = round.into_iter().chain([most / GIB * GIB]);
        sizes.find(|&size| size > notably_more)
    })
}

//! A size to try: rounded as people write it, above the present limit, and checked against the node.

use super::case::Case;
use super::finding::Finding;
use super::{plain_limit, throttle};
use crate::event::Advice;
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

/// The size for what now has `present` and seems to need only `wanted`. One step never goes below a
/// quarter, since the runs that were seen may not have been typical.
pub fn lowered(present: u64, wanted: u64) -> Option<u64> {
    round_up(wanted.max(present.div_ceil(4)))
}

/// Advises a limit of `wanted` or a little more. `lead` starts the advice, and `outlook` says what
/// the size that was settled on would buy.
pub fn advise_limit(
    case: &Case,
    finding: &mut Finding,
    lead: &str,
    wanted: u64,
    outlook: impl FnOnce(u64) -> Option<String>,
) {
    let Some(limit) = case.limit else { return };
    let mut size = fitting(case, limit, wanted);
    if let Some(high) = throttle::high(case) {
        let max = case.incident.scope.limit_bytes;
        let new_high = size.or(max);
        if new_high.is_some_and(|size| !throttle::advise(case, finding, high, size)) {
            return;
        }
        size = max.and_then(|max| fitting(case, max, wanted));
    }
    let Some(size) = size else {
        return advise_larger_node(case, finding, lead);
    };
    let mut advice = raise(case, lead, size, outlook(size));
    if size < wanted {
        advice.text += " That may be too little, but little more fits this node.";
    }
    finding.advice.push(advice);
}

/// Advises a limit that is known to work, which needs no rounding.
pub fn advise_exactly(case: &Case, finding: &mut Finding, lead: &str, size: u64) {
    match size.checked_next_multiple_of(MIB) {
        Some(size) if size <= most(case) => finding.advice.push(raise(case, lead, size, None)),
        _ => advise_limit(case, finding, lead, size, |_| None),
    }
}

/// The highest limit that makes sense on this node.
fn most(case: &Case) -> u64 {
    let total = case.incident.scope.node_total_bytes;
    let share = total.map(|total| total / 100 * NODE_PERCENT);
    share
        .into_iter()
        .chain(allocatable(case))
        .min()
        .unwrap_or(u64::MAX)
}

fn allocatable(case: &Case) -> Option<u64> {
    case.incident.pod.as_ref()?.node_allocatable_bytes
}

fn fitting(case: &Case, limit: u64, wanted: u64) -> Option<u64> {
    let most = most(case);
    let rounded = round_sizes().find(|&size| size >= wanted && size > limit);
    rounded.filter(|&size| size <= most).or_else(|| {
        // Among large sizes, the next round one is far away.
        let round = round_sizes().rfind(|&size| size <= most);
        let notably_more = limit.saturating_add(limit / 10);
        let mut sizes = round.into_iter().chain([most / GIB * GIB]);
        sizes.find(|&size| size > notably_more)
    })
}

fn raise(case: &Case, lead: &str, size: u64, outlook: Option<String>) -> Advice {
    let change = case.ask(|advisor| advisor.set_limit(case, size));
    let change = change.unwrap_or_else(|| plain_limit::set_limit(case, size));
    let outlook = outlook.map(|text| format!("; {text}")).unwrap_or_default();
    let mut text = format!("{lead} Try {}{outlook}.", change.phrase);
    let more = size.saturating_sub(case.limit.unwrap_or(0));
    let free = case.incident.scope.node_available_bytes;
    if let Some(free) = free.filter(|&free| free < more) {
        text = format!("{text} The node had only {} free.", Size(free));
    }
    Advice {
        command: change.command,
        fragment: change.fragment,
        suggested_bytes: Some(size),
        ..Advice::new("raise_limit", text.trim_start())
    }
}

fn advise_larger_node(case: &Case, finding: &mut Finding, lead: &str) {
    let total = match (allocatable(case), case.incident.scope.node_total_bytes) {
        (Some(bytes), _) => format!(", which has {} for pods", Size(bytes)),
        (None, Some(bytes)) => format!(", which has {}", Size(bytes)),
        (None, None) => String::new(),
    };
    let remedy = case.ask(|advisor| advisor.larger_node(case));
    let remedy = remedy.unwrap_or("use less, or move it to a larger one");
    let text = format!("{lead} A higher limit would not fit this node{total}: {remedy}.");
    finding.advise("larger_node", text.trim_start());
}

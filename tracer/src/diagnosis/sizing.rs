//! A size to try: rounded as people write it, and checked against the node.

use super::{Case, Finding, terms};
use crate::event::Advice;
use crate::words::{GIB, MIB, Size};

/// A workload can have this share of a node's RAM at most: the system needs the rest.
const NODE_PERCENT: u64 = 90;

/// 1, 1.25 and 1.5 times each power of two: 256, 320, 384, 512 MiB and so on.
fn round_sizes() -> impl DoubleEndedIterator<Item = u64> {
    (0..40).flat_map(|power| [4, 5, 6].map(|quarters| (quarters * MIB) << power))
}

pub fn round_up(bytes: u64) -> Option<u64> {
    round_sizes().find(|&size| size >= bytes)
}

/// `320M` or `3G`, with `suffix` after the unit.
pub fn spelled(bytes: u64, suffix: &str) -> String {
    if bytes.is_multiple_of(GIB) {
        format!("{}G{suffix}", bytes / GIB)
    } else {
        format!("{}M{suffix}", bytes.div_ceil(MIB))
    }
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
    let scope = &case.incident.scope;
    let Some(limit) = case.limit else { return };
    let share = scope
        .node_total_bytes
        .map(|total| total / 100 * NODE_PERCENT);
    let allocatable = case
        .incident
        .pod
        .as_ref()
        .and_then(|it| it.node_allocatable_bytes);
    let most = share
        .into_iter()
        .chain(allocatable)
        .min()
        .unwrap_or(u64::MAX);
    let rounded = round_sizes()
        .find(|&size| size >= wanted && size > limit)
        .filter(|&size| size <= most);
    // Among large sizes, the next round one is far away.
    let fitting = || {
        let round = round_sizes().rfind(|&size| size <= most);
        let notably_more = limit.saturating_add(limit / 10);
        round
            .into_iter()
            .chain([most / GIB * GIB])
            .find(|&size| size > notably_more)
    };
    let Some(size) = rounded.or_else(fitting) else {
        let total = allocatable
            .map(|it| format!(", which has {} for pods", Size(it)))
            .or(scope
                .node_total_bytes
                .map(|it| format!(", which has {}", Size(it))))
            .unwrap_or_default();
        let remedy = terms::larger_node(case);
        finding.advise(
            "larger_node",
            format!("{lead} A higher limit would not fit this node{total}: {remedy}.").trim_start(),
        );
        return;
    };

    let change = terms::set_limit(case, size);
    let outlook = outlook(size)
        .map(|it| format!("; {it}"))
        .unwrap_or_default();
    let moment = if case.incident.is_kill() {
        "at the kill"
    } else {
        "so far"
    };
    let mut text = format!(
        "{lead} Try {}{outlook}. Its usage {moment} is only a lower bound on its need.",
        change.phrase
    );
    if size < wanted {
        text += " That may be too little, but little more fits this node.";
    }
    if let Some(free) = scope
        .node_available_bytes
        .filter(|&free| free < size - limit)
    {
        text = format!("{text} The node had only {} free.", Size(free));
    }
    finding.advice.push(Advice {
        kind: "raise_limit".into(),
        text: text.trim_start().into(),
        command: change.command,
        fragment: change.fragment,
        suggested_bytes: Some(size),
    });
}

/// Advises `halves` halves of the present limit.
pub fn advise_multiple(case: &Case, finding: &mut Finding, lead: &str, halves: u64) {
    let wanted = case
        .limit
        .map_or(0, |limit| (limit / 2).saturating_mul(halves));
    advise_limit(case, finding, lead, wanted, |_| None);
}

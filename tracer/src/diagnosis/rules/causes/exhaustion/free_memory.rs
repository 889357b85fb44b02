//! An allocation failed though memory was free, since it needed memory of a certain kind.

use crate::diagnosis::facts::Facts;
use crate::diagnosis::finding::{Finding, Strength};
use crate::event::{Cause, WarningKind};
use crate::format::{Size, count};
use crate::incident::{Kind, NodeState, PageRequest, Zones};

/// A node that is full still keeps a few percent free.
const FREE_PERCENT: u64 = 20;

pub fn find(facts: &Facts) -> Option<Finding> {
    let node = facts.incident.node.as_ref()?;
    let request = node.request?;
    let has_room = node.free_bytes.and_then(|free| facts.percent(free)) >= Some(FREE_PERCENT);
    let is_refusal = facts.incident.kind == Kind::Failure(WarningKind::AllocationRefused);
    if !has_room && !is_refusal {
        return None;
    }
    let (reason, kind, remedy) = reason(node, request, has_room);
    let free = match (node.free_bytes, facts.limit) {
        (Some(free), Some(all)) => format!(", with {} of {} free", Size(free), Size(all)),
        _ => String::new(),
    };
    let (cause, ending) = if is_refusal {
        (Cause::Unknown, " Nothing was killed.")
    } else {
        (Cause::NodeExhausted, "")
    };
    let finding = Finding::naming(cause, "").saying(&format!("{reason}{free}.{ending}"));
    Some(finding.advise(Strength::Inferred, kind, remedy))
}

/// What was lacking, and the kind and text of the advice.
fn reason(
    node: &NodeState,
    request: PageRequest,
    has_room: bool,
) -> (String, &'static str, &'static str) {
    let size = request.bytes.map_or_else(
        || count(1u64 << request.order, "page"),
        |bytes| Size(bytes).to_string(),
    );
    let block_was_free = (node.largest_free_block_bytes.zip(request.bytes))
        .map(|(largest, wanted)| largest >= wanted);
    let is_cma = node.free_cma_bytes > node.free_bytes.map(|free| free / 2);
    let is_low = node
        .free_low_bytes
        .zip(node.free_bytes)
        .is_some_and(|(low, free)| low < free / 10);
    if has_room && is_low && request.zones != Zones::Any {
        (
            "This 32-bit kernel ran out of low memory, the part that it can use for itself".into(),
            "low_memory",
            "More RAM will not help. Use a 64-bit kernel, or a smaller CMA area (cma= on the \
             kernel's command line), which is taken from low memory.",
        )
    } else if has_room && request.zones == Zones::Dma {
        (
            format!("A driver needed {size} at the low addresses that its device can reach"),
            "low_memory",
            "More RAM will not help. Update the driver that the report's stack names, or keep more \
             of that zone free with vm.lowmem_reserve_ratio.",
        )
    } else if has_room && is_cma {
        (
            "The free memory was in the CMA area, which the kernel can't use for itself".into(),
            "low_memory",
            "Make that area smaller, with cma= on the kernel's command line.",
        )
    } else if request.order > 0 && (block_was_free != Some(true) || !request.is_atomic) {
        (
            format!("The kernel could not get {size} in one piece"),
            "fragmentation",
            "That is fragmentation, and no process is at fault. If something failed for it, raise \
             vm.min_free_kbytes, or vm.compaction_proactiveness from Linux 5.9. For a network \
             driver, smaller rings or a smaller MTU need smaller pieces.",
        )
    } else if request.is_atomic {
        (
            format!("The kernel needed {size} at once, with no time to reclaim any"),
            "reserve_memory",
            "A network driver drops a packet and goes on. If it happens often, raise \
             vm.min_free_kbytes, which keeps more ready.",
        )
    } else {
        (
            format!("The kernel could not get {size}"),
            "check",
            "The report does not show why. Compare free with min in its lines for each zone, and \
             look at vm.min_free_kbytes.",
        )
    }
}

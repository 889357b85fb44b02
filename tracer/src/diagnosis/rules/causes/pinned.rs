//! Over half of the limit is pages that no process's size shows, and that the kernel can't drop.

use crate::diagnosis::facts::Facts;
use crate::diagnosis::finding::{Finding, Strength};
use crate::diagnosis::remedy::{Outlook, Remedy};
use crate::event::{Cause, Setting};
use crate::format::{MIB, Size};

/// A lower `vm.dirty_bytes` would slow every writer on the node too much.
const LEAST_DIRTY_BYTES: u64 = 16 * MIB;

pub fn huge_pages(facts: &Facts) -> Option<Finding> {
    let bytes = facts.memory()?.huge_page_bytes;
    let bytes = bytes.filter(|&bytes| facts.is_over_half(bytes))?;
    let clause = format!(", with {} in huge pages", Size(bytes));
    let finding = Finding::naming(Cause::HugePages, clause)
        .observe(
            "huge_pages",
            "Pages from the huge page pool show in no process's size. They count against the limit \
             here, since cgroups are mounted with memory_hugetlb_accounting.",
        )
        .advise(
            Strength::Aside,
            "fewer_huge_pages",
            "Look for files that are left over in hugetlbfs, such as in /dev/hugepages.",
        );
    let why = "Make room for them on top of its other memory.";
    Some(finding.make_room(
        facts,
        why,
        facts.limit?.saturating_add(bytes),
        Outlook::Unknown,
    ))
}

pub fn dirty_cache(facts: &Facts) -> Option<Finding> {
    // Short of a kill, dirty pages are written out in time, and are no part of the working set.
    let bytes = facts.memory()?.dirty_bytes;
    let bytes = bytes.filter(|&bytes| facts.incident.is_kill() && facts.is_over_half(bytes))?;
    let clause = format!(", with {} waiting to be written to disk", Size(bytes));
    let mut finding = Finding::naming(Cause::DirtyCache, clause)
        .observe(
            "dirty_cache",
            "It wrote files faster than their disk or server took them, and the kernel can't drop \
             page cache that is not written yet.",
        )
        .advise(
            Strength::Inferred,
            "flush_writes",
            "Have it call fsync every few MiB, or write with O_DIRECT. A smaller heap would not help.",
        );
    let most = facts.limit? / 4 / MIB * MIB;
    if most >= LEAST_DIRTY_BYTES {
        let text = format!(
            "Have the kernel hold back every writer on this node at {} of unwritten data.",
            Size(most)
        );
        let remedy = Remedy::SetSysctl(Setting::new("vm.dirty_bytes", most));
        finding = finding.propose(Strength::Usual, "limit_dirty_cache", remedy, text);
    }
    let why = "A higher limit only helps if the writes come in bursts.";
    Some(finding.make_room(facts, why, facts.limit_times(2.0), Outlook::Unknown))
}

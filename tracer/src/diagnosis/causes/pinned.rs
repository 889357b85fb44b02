//! Over half of the limit is pages that no process's size shows, and that the kernel can't drop.

use crate::diagnosis::{Case, Finding, sizing};
use crate::event::{Advice, Cause};
use crate::format::{MIB, Size};

/// A lower `vm.dirty_bytes` would slow every writer on the node too much.
const LEAST_DIRTY_BYTES: u64 = 16 * MIB;

pub fn huge_pages(case: &Case) -> Option<Finding> {
    let bytes = case.memory()?.huge_page_bytes;
    let bytes = bytes.filter(|&bytes| case.is_over_half(bytes))?;
    let clause = format!(", with {} in huge pages", Size(bytes));
    let mut finding = Finding::new(Cause::HugePages, clause);
    finding.observe(
        "huge_pages",
        "Pages from the huge page pool show in no process's size. They count against the limit \
         here, since cgroups are mounted with memory_hugetlb_accounting.",
    );
    let wanted = case.limit?.saturating_add(bytes);
    let lead = "Make room for them on top of its other memory.";
    sizing::advise_limit(case, &mut finding, lead, wanted, |_| None);
    finding.advise(
        "fewer_huge_pages",
        "Look for files that are left over in hugetlbfs, such as in /dev/hugepages.",
    );
    Some(finding)
}

pub fn dirty_cache(case: &Case) -> Option<Finding> {
    // Short of a kill, dirty pages are written out in time, and are no part of the working set.
    let bytes = case.memory()?.dirty_bytes;
    let bytes = bytes.filter(|&bytes| case.incident.is_kill() && case.is_over_half(bytes))?;
    let clause = format!(", with {} waiting to be written to disk", Size(bytes));
    let mut finding = Finding::new(Cause::DirtyCache, clause);
    finding.observe(
        "dirty_cache",
        "It wrote files faster than their disk or server took them, and the kernel can't drop \
         page cache that is not written yet.",
    );
    finding.advise(
        "flush_writes",
        "Have it call fsync every few MiB, or write with O_DIRECT. A smaller heap would not help.",
    );
    let most = case.limit? / 4 / MIB * MIB;
    if most >= LEAST_DIRTY_BYTES {
        let text = format!(
            "Have the kernel hold back every writer on this node at {} of unwritten data.",
            Size(most)
        );
        let advice = Advice::new("limit_dirty_cache", text)
            .with_command(Some(format!("sysctl vm.dirty_bytes={most}")));
        finding
            .advice
            .push(advice.with_setting("vm.dirty_bytes", most));
    }
    let lead = "A higher limit only helps if the writes come in bursts.";
    sizing::advise_limit(case, &mut finding, lead, case.times_limit(4), |_| None);
    Some(finding)
}

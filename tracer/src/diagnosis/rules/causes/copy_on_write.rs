//! Forked children came to have their own copies of their parent's pages. No process grows while
//! that happens: only the total does.

use crate::diagnosis::facts::{Facts, named};
use crate::diagnosis::finding::{Finding, Strength};
use crate::diagnosis::forks::Forks;
use crate::diagnosis::remedy::Outlook;
use crate::diagnosis::workers::fewer_workers;
use crate::event::Cause;
use crate::format::{Size, count};

pub fn find(facts: &Facts) -> Option<Finding> {
    let forks = Forks::of(facts)?;
    let parent_bytes = forks.parent.heap_bytes();
    let children = forks.children.len() as u64 + u64::from(forks.has_lost_parent);
    let clause = format!(
        " as {} copied {} of {} parent's memory",
        count(children, "forked process"),
        Size(forks.copied),
        if children == 1 { "its" } else { "their" }
    );
    let text = format!(
        "{} had {} when it forked. A page is shared until either side writes to it, so each child \
         can come to take as much again.",
        if forks.has_lost_parent {
            "Their parent, which has died,".into()
        } else {
            named(forks.parent)
        },
        Size(parent_bytes)
    );
    let mut finding = Finding::naming(Cause::CopyOnWrite, clause).observe("copy_on_write", text);
    let family = forks.children.iter().copied().chain([forks.parent]);
    if let Some(text) = family
        .clone()
        .find_map(|process| process.runtime()?.on_copies)
    {
        finding = finding.advise(Strength::Aside, "share_arrays", text);
    }

    let each = parent_bytes.saturating_add(forks.own_each);
    let children_hold = forks.copied.saturating_add(forks.own);
    let overhead = facts.working_set()?.saturating_sub(children_hold);
    let fit = facts.room_for_workers(overhead)?.checked_div(each)?;
    if (1..children).contains(&fit) {
        let (remedy, why) = fewer_workers(family, fit, Vec::new());
        finding = finding.propose(Strength::Inferred, "fewer_workers", remedy, why);
    }
    let all = each.saturating_mul(children).saturating_add(overhead);
    let why = "Leave room for every page to be copied.";
    Some(finding.make_room(facts, why, all.saturating_add(all / 9), Outlook::Unknown))
}

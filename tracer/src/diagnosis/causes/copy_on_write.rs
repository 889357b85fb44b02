//! Forked children came to have their own copies of their parent's pages. No process grows while
//! that happens: only the total does.

use crate::diagnosis::{Case, Finding, Forks, named, sizing};
use crate::event::Cause;
use crate::format::{Size, count};

pub fn find(case: &Case) -> Option<Finding> {
    let forks = Forks::of(case)?;
    let parent_bytes = forks.parent.heap_bytes();
    let children = forks.children.len() as u64 + u64::from(forks.has_lost_parent);
    let clause = format!(
        " as {} copied {} of {} parent's memory",
        count(children, "forked process"),
        Size(forks.copied),
        if children == 1 { "its" } else { "their" }
    );
    let mut finding = Finding::new(Cause::CopyOnWrite, clause);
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
    finding.observe("copy_on_write", text);

    let each = parent_bytes.saturating_add(forks.own_each);
    let children_hold = forks.copied.saturating_add(forks.own);
    let overhead = case.working_set()?.saturating_sub(children_hold);
    let fit = case.room_for_workers(overhead)?.checked_div(each)?;
    if (1..children).contains(&fit) {
        let text = format!("Run at most {} at a time.", count(fit, "worker"));
        let advice = forks.fewer(text, fit);
        finding.advice.push(advice);
    }
    let all = each.saturating_mul(children).saturating_add(overhead);
    let lead = "Leave room for every page to be copied.";
    sizing::advise_limit(
        case,
        &mut finding,
        lead,
        all.saturating_add(all / 9),
        |_| None,
    );
    Some(finding)
}

//! Processes that are alike hold over half of the limit, and none does alone.

use crate::diagnosis::facts::Facts;
use crate::diagnosis::finding::{Finding, Strength};
use crate::diagnosis::remedy::Outlook;
use crate::diagnosis::workers::Workers;
use crate::event::Cause;
use crate::format::Size;

pub fn too_many(facts: &Facts) -> Option<Finding> {
    let workers = Workers::of(facts)?;
    let Workers { name, each, .. } = workers;
    let clause = format!(
        ", with {} {name} processes of up to {} each",
        workers.members.len(),
        Size(each)
    );
    let held = workers.private.saturating_add(workers.shared);
    let mut text = format!(
        "Together they held {}, {}% of the limit",
        Size(held),
        facts.percent(held)?.min(100)
    );
    if workers.shared >= each / 10 {
        text = format!(
            "{text}, counting once the {} that they share",
            Size(workers.shared)
        );
    }
    let finding = Finding::naming(Cause::TooManyWorkers, clause).observe("workers", text + ".");
    let finding = workers.propose_fewer(finding, Strength::Inferred, "");

    let full_size = each.saturating_mul(if workers.were_growing { 2 } else { 1 });
    let all = full_size
        .saturating_mul(workers.started)
        .saturating_add(workers.overhead);
    let wanted = all.saturating_add(all / 9).max(facts.limit? / 4 * 5);
    let why = format!("All {} at once need more.", workers.started);
    Some(finding.make_room(facts, &why, wanted, Outlook::Unknown))
}

//! The node, all pods together or some NUMA nodes ran out. No limit of the victim's is to blame.

mod free_memory;
mod holders;
mod machine;
mod numa;
mod remedies;

pub use self::numa::numa;
use crate::diagnosis::{Case, Finding, named};
use crate::event::{Cause, Level};
use crate::format::Size;

const HOLDERS_NAMED: usize = 3;

pub fn node(case: &Case) -> Option<Finding> {
    if !matches!(case.level()?, Level::Node | Level::AllPods) {
        return None;
    }
    let mut finding = free_memory::find(case).unwrap_or_else(|| full(case));
    machine::add_notes(case, &mut finding);
    Some(finding)
}

fn full(case: &Case) -> Finding {
    let mut finding = Finding::new(Cause::NodeExhausted, "");
    let holders = holders::all(case);
    for (index, holder) in holders.iter().take(HOLDERS_NAMED).enumerate() {
        if index == 0 || holder.is_notable(case) {
            finding.observe("consumer", holder.sentence());
        }
    }
    if let Some((grower, bytes)) = case.grower() {
        finding.observe(
            "grower",
            format!("{} grew by {}.", named(grower), Size(bytes)),
        );
    }
    let largest = holders.first().filter(|holder| holder.is_notable(case));
    if let Some(holder) = largest {
        finding.clause = format!("; {} held the most, {}", holder.name, Size(holder.bytes));
    }
    remedies::advise(case, largest, &mut finding);
    finding
}

//! The node, all pods together or some NUMA nodes ran out. No limit of the victim's is to blame.

mod free_memory;
mod holders;
mod machine;
mod numa;
mod remedies;

pub use self::machine::desktop_vm;
pub use self::numa::numa;
use crate::diagnosis::facts::{Facts, named};
use crate::diagnosis::finding::Finding;
use crate::event::{Cause, Level};
use crate::format::Size;

const HOLDERS_NAMED: usize = 3;

pub fn node(facts: &Facts) -> Option<Finding> {
    if !matches!(facts.level()?, Level::Node | Level::AllPods) {
        return None;
    }
    let finding = free_memory::find(facts).unwrap_or_else(|| full(facts));
    let finding = finding.observe_any("guest", machine::guest_of_proxmox(facts));
    Some(machine::with_panic(facts, finding))
}

fn full(facts: &Facts) -> Finding {
    let holders = holders::all(facts);
    let told = holders.iter().take(HOLDERS_NAMED).enumerate();
    let told = told.filter(|(index, holder)| *index == 0 || holder.is_notable(facts));
    let grower = (facts.grower())
        .map(|(grower, bytes)| format!("{} grew by {}.", named(grower), Size(bytes)));
    let largest = holders.first().filter(|holder| holder.is_notable(facts));
    let clause = largest.map(|it| format!("; {} held the most, {}", it.name, Size(it.bytes)));
    let finding = Finding::naming(Cause::NodeExhausted, clause.unwrap_or_default())
        .observe_any("consumer", told.map(|(_, holder)| holder.sentence()))
        .observe_any("grower", grower);
    remedies::advise(facts, largest, finding)
}

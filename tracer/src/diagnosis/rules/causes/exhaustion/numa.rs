//! The NUMA nodes that an allocation was bound to ran out, while others may have had room.

use crate::diagnosis::facts::{Facts, named};
use crate::diagnosis::finding::{Finding, Strength};
use crate::event::{Cause, Constraint};
use crate::format::Size;

pub fn numa(facts: &Facts) -> Option<Finding> {
    let scope = &facts.incident.scope;
    let (binding, remedy) = match scope.constraint.as_ref()? {
        Constraint::Cpuset => ("a cpuset", "Add nodes to its cpuset.mems"),
        Constraint::Mempolicy => (
            "a memory policy",
            "Bind it to more nodes, or only prefer them (numactl --preferred in place of --membind)",
        ),
        _ => return None,
    };
    let nodes = scope.numa_nodes.as_ref().map(|nodes| {
        let nodes: Vec<_> = nodes.iter().map(u32::to_string).collect();
        format!(
            "The allocation could only use NUMA node {}.",
            nodes.join(", ")
        )
    });
    let largest = facts.largest().and_then(|largest| {
        let (name, size) = (named(largest), Size(largest.facts.footprint()?));
        Some(format!(
            "The largest process was {name}, with {size} on all nodes."
        ))
    });
    let clause = format!("; {binding} kept it off the others");
    let finding = Finding::naming(Cause::NumaExhausted, clause)
        .observe_any("binding", nodes)
        .observe_any("consumer", largest);
    let advice = format!("{remedy}, or run less on these.");
    Some(finding.advise(Strength::Inferred, "widen_binding", advice))
}

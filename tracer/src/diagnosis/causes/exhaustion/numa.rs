//! The NUMA nodes that an allocation was bound to ran out, while others may have had room.

use crate::diagnosis::{Case, Finding, named};
use crate::event::{Cause, Constraint};
use crate::format::Size;

pub fn numa(case: &Case) -> Option<Finding> {
    let scope = &case.incident.scope;
    let (binding, remedy) = match scope.constraint.as_ref()? {
        Constraint::Cpuset => ("a cpuset", "Add nodes to its cpuset.mems"),
        Constraint::Mempolicy => (
            "a memory policy",
            "Bind it to more nodes, or only prefer them (numactl --preferred in place of --membind)",
        ),
        _ => return None,
    };
    let mut finding = Finding::new(
        Cause::NumaExhausted,
        format!("; {binding} kept it off the others"),
    );
    if let Some(nodes) = &scope.numa_nodes {
        let nodes: Vec<_> = nodes.iter().map(u32::to_string).collect();
        finding.observe(
            "binding",
            format!(
                "The allocation could only use NUMA node {}.",
                nodes.join(", ")
            ),
        );
    }
    if let Some((largest, bytes)) = case
        .largest()
        .and_then(|largest| Some((largest, largest.facts.footprint()?)))
    {
        let text = format!(
            "The largest process was {}, with {} on all nodes.",
            named(largest),
            Size(bytes)
        );
        finding.observe("consumer", text);
    }
    finding.advise("widen_binding", format!("{remedy}, or run less on these."));
    Some(finding)
}

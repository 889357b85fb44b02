//! The node, all pods together or some NUMA nodes ran out. No limit of the victim's is to blame.

use std::collections::BTreeMap;

use crate::diagnosis::case::named;
use crate::diagnosis::{Case, Finding};
use crate::event::{Cause, Constraint, Level};
use crate::incident::Process;
use crate::words::{Size, process_name, workload_name};

const HOLDERS_NAMED: usize = 3;
/// Whoever holds less than this percentage did not fill it.
const NOTABLE_PERCENT: u64 = 10;

pub fn node(case: &Case) -> Option<Finding> {
    matches!(case.level()?, Level::Node | Level::AllPods).then_some(())?;
    let mut finding = Finding::new(Cause::NodeExhausted, "");
    let holders = holders(case);
    let is_notable = |bytes| case.percent(bytes).is_none_or(|it| it >= NOTABLE_PERCENT);
    for (index, (holder, bytes)) in holders.iter().take(HOLDERS_NAMED).enumerate() {
        if index == 0 || is_notable(*bytes) {
            finding.observe("consumer", format!("{holder} held {}.", Size(*bytes)));
        }
    }
    if let Some((grower, bytes)) = case.grower() {
        finding.observe(
            "grower",
            format!("{} grew by {}.", named(grower), Size(bytes)),
        );
    }

    let remedy = "move work off this node, or add memory to it";
    match holders.first().filter(|it| is_notable(it.1)) {
        Some((holder, bytes)) => {
            finding.clause = format!("; {holder} held the most, {}", Size(*bytes));
            let text = format!(
                "More memory for one workload would not help. Start with {holder}: make it use less, cap it, {remedy}."
            );
            finding.advise("relieve_node", text);
        }
        None => finding.advise(
            "relieve_node",
            format!("More memory for one workload would not help: {remedy}."),
        ),
    }
    Some(finding)
}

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
        .and_then(|it| Some((it, it.facts.footprint()?)))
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

/// Workloads, processes that belong to none, and memory that belongs to no process. Largest first.
fn holders(case: &Case) -> Vec<(String, u64)> {
    let mut by_name = BTreeMap::<String, u64>::new();
    for process in &case.incident.consumers {
        // Shared memory is counted once, below.
        let bytes = process
            .facts
            .anon_rss_bytes
            .or(process.facts.rss_bytes)
            .unwrap_or(0);
        let total = by_name.entry(holder_name(process)).or_default();
        *total = total.saturating_add(bytes);
    }
    let mut holders: Vec<_> = by_name.into_iter().collect();
    // Beside an unknown amount for processes, the largest of the rest would be no answer.
    if let Some(memory) = case.memory() {
        let rest = [
            ("shared memory and tmpfs", memory.shmem_bytes),
            ("the kernel", memory.kernel_bytes),
        ];
        let rest = rest
            .into_iter()
            .filter_map(|(name, bytes)| Some((name.to_owned(), bytes?)));
        let has_processes = !holders.is_empty();
        holders.extend(rest.filter(|it| has_processes || case.is_over_half(it.1)));
    }
    holders.sort_by_key(|it| std::cmp::Reverse(it.1));
    holders
}

/// A workload counts as a whole: all the containers of a pod, all the steps of a job.
fn holder_name(process: &Process) -> String {
    let mut workload = process.facts.workload.clone().unwrap_or_default();
    if let Some(job) = &mut workload.slurm {
        job.step = None;
    }
    workload_name(&workload).unwrap_or_else(|| process_name(&process.facts).into())
}

//! Which part of the memory grew. It leads the evidence.

use crate::diagnosis::{Case, Finding, named};
use crate::event::{Cause, Evidence, Memory};
use crate::format::Size;
use crate::incident::Process;

/// Growth under this percentage of the limit is not worth a mention.
const NOTABLE_PERCENT: u64 = 5;

type Part = (&'static str, fn(&Memory) -> Option<u64>);

const PARTS: &[Part] = &[
    ("Shared memory", |memory| memory.shmem_bytes),
    ("Kernel memory", |memory| memory.kernel_bytes),
    ("Socket memory", |memory| memory.socket_bytes),
    ("Unwritten page cache", |memory| memory.dirty_bytes),
    ("Memory in huge pages", |memory| memory.huge_page_bytes),
];

pub fn add(case: &Case, finding: &mut Finding) {
    let mut changes: Vec<_> = heap(case, finding).into_iter().collect();
    for &(name, part) in PARTS {
        let is_swap = case.incident.background.uses_zswap && name == "Kernel memory";
        let growth = case.growth_of(part).filter(|_| !is_swap);
        changes.extend(growth.map(|bytes| (bytes, format!("{name} grew by {}.", Size(bytes)))));
    }
    changes.retain(|&(bytes, _)| case.percent(bytes) >= Some(NOTABLE_PERCENT));
    changes.sort_by_key(|&(bytes, _)| std::cmp::Reverse(bytes));
    let mut sentences: Vec<_> = changes.into_iter().map(|(_, text)| text).collect();

    let swap = case.incident.scope.swap_usage_bytes;
    if let Some(bytes) = swap.filter(|&bytes| case.percent(bytes) >= Some(NOTABLE_PERCENT)) {
        let place = if case.incident.background.uses_zswap {
            "zswap, which counts as kernel memory"
        } else {
            "swap"
        };
        sentences.push(format!("{} had gone to {place}.", Size(bytes)));
    }
    if !sentences.is_empty() {
        let evidence = Evidence {
            kind: "grew".into(),
            text: sentences.join(" "),
        };
        finding.evidence.insert(0, evidence);
    }
}

fn heap(case: &Case, finding: &Finding) -> Option<(u64, String)> {
    // These have said whose heaps they are.
    if matches!(finding.cause, Cause::CopyOnWrite | Cause::TooManyWorkers) {
        return None;
    }
    if let Some((process, bytes)) = case.grower() {
        let mut text = format!("{} grew by {}.", heap_of(process), Size(bytes));
        if let Some(largest) = case
            .largest()
            .filter(|largest| !std::ptr::eq(*largest, process))
        {
            text = format!("{text} {} is larger, and grew less.", named(largest));
        }
        return Some((bytes, text));
    }
    if finding.cause == Cause::Startup {
        let largest = case.largest()?;
        let bytes = largest.facts.anon_rss_bytes?;
        return Some((
            bytes,
            format!("{} grew to {}.", heap_of(largest), Size(bytes)),
        ));
    }
    let bytes = case.growth_of(|memory| memory.anon_bytes)?;
    Some((
        bytes,
        format!("The heaps of its processes grew by {}.", Size(bytes)),
    ))
}

/// To the users of some runtimes, the heap is only the part that its collector manages.
fn heap_of(process: &Process) -> String {
    let part = match process.program() {
        Some("java" | "node" | "nodejs") => "private memory",
        _ => "heap",
    };
    format!("The {part} of {}", named(process))
}

//! Over half of the limit is not any process's heap.

use crate::diagnosis::{Case, Finding, sizing};
use crate::event::{Cause, Memory};
use crate::words::Size;

pub fn shared_memory(case: &Case) -> Option<Finding> {
    let of_largest = || {
        case.largest()?
            .facts
            .shmem_rss_bytes
            .filter(|_| case.memory().is_none())
    };
    let bytes = case
        .memory()
        .and_then(|it| it.shmem_bytes)
        .or_else(of_largest);
    let bytes = bytes.filter(|&it| case.is_over_half(it))?;
    let mut finding = Finding::new(
        Cause::SharedMemory,
        format!(", with {} in shared memory", Size(bytes)),
    );
    finding.observe(
        "shared_memory",
        format!(
            "Shared memory and files in tmpfs took {}% of the limit.",
            case.percent(bytes)?.min(100)
        ),
    );
    finding.advise(
        "free_shared_memory",
        "Files in /dev/shm and other tmpfs mounts are memory, and they outlive the process: a kill \
         does not free them. Delete what is left over, or write them to a disk.",
    );
    sizing::advise_multiple(
        case,
        &mut finding,
        "If they must be in memory, make room for them.",
        3,
    );
    Some(finding)
}

pub fn kernel_memory(case: &Case) -> Option<Finding> {
    let memory = case.memory()?;
    let counted = memory
        .kernel_bytes
        .unwrap_or(0)
        .saturating_add(memory.socket_bytes.unwrap_or(0));
    let bytes = counted.max(by_elimination(case).unwrap_or(0));
    case.is_over_half(bytes).then_some(())?;

    let mut finding = Finding::new(
        Cause::KernelMemory,
        format!(", with {} in kernel memory", Size(bytes)),
    );
    let (part, holder, remedy) = largest_part(memory, bytes);
    finding.observe(
        "kernel_memory",
        format!("{} of it was {holder}.", Size(part)),
    );
    finding.advise(
        "reduce_kernel_memory",
        format!("A smaller heap would not help. {remedy}"),
    );
    Some(finding)
}

/// Before Linux 5.18, no counter of cgroup v2 has pipes and the like. They are all that is left.
fn by_elimination(case: &Case) -> Option<u64> {
    let memory = case.fresh_memory()?;
    let anon = memory.anon_bytes?.max(case.incident.process_anon_bytes?);
    let user = anon
        .saturating_add(memory.file_bytes?)
        .saturating_add(memory.shmem_bytes?);
    case.incident.scope.usage_bytes?.checked_sub(user)
}

fn largest_part(memory: &Memory, total: u64) -> (u64, &'static str, &'static str) {
    const ANY: &str = "Look for descriptors, threads or mappings that pile up: /proc/PID/fd, /proc/PID/task, /proc/PID/maps.";
    let Some(slab) = memory.slab_bytes else {
        return (total, "of kinds that this kernel does not tell apart", ANY);
    };
    let known = [
        (
            slab,
            "slab: open files, inodes and other objects",
            "Look for descriptors that are never closed, and for very many small files in a tmpfs.",
        ),
        (
            memory.socket_bytes.unwrap_or(0),
            "socket buffers",
            "Look for connections that are not read, with `ss -m`.",
        ),
        (
            memory.page_tables_bytes.unwrap_or(0),
            "page tables",
            "Use fewer processes on the same large mapping, or huge pages.",
        ),
        (
            memory.kernel_stack_bytes.unwrap_or(0),
            "the stacks of threads",
            "Start fewer threads.",
        ),
    ];
    let rest = known
        .iter()
        .fold(total, |rest, part| rest.saturating_sub(part.0));
    let rest = (
        rest,
        "pipe buffers or other whole pages",
        "Look for pipes that are not read, and for BPF maps.",
    );
    known.into_iter().fold(
        rest,
        |largest, part| if part.0 > largest.0 { part } else { largest },
    )
}

//! The kernel's own memory is what filled the limit.

use crate::diagnosis::facts::Facts;
use crate::diagnosis::finding::{Finding, Strength};
use crate::event::{Cause, Memory};
use crate::format::Size;

struct KernelPart {
    bytes: u64,
    holder: &'static str,
    remedy: &'static str,
}

pub fn find(facts: &Facts) -> Option<Finding> {
    let memory = facts.memory()?;
    let bytes = counted(memory)?.max(by_elimination(facts).unwrap_or(0));
    if !facts.is_over_half(bytes) && !facts.is_what_grew(counted) {
        return None;
    }
    let part = largest_part(facts, memory, bytes)?;
    let clause = format!(", with {} in kernel memory", Size(bytes));
    let held = format!("{} of it was {}.", Size(part.bytes), part.holder);
    let advice = format!("{} A smaller heap would not help.", part.remedy);
    let finding = Finding::naming(Cause::KernelMemory, clause).observe("kernel_memory", held);
    Some(finding.advise(Strength::Inferred, "reduce_kernel_memory", advice))
}

#[expect(
    clippy::unnecessary_wraps,
    reason = "it is passed as a part of a split"
)]
fn counted(memory: &Memory) -> Option<u64> {
    let parts = [memory.kernel_bytes, memory.socket_bytes];
    Some(parts.into_iter().flatten().fold(0, u64::saturating_add))
}

/// Before Linux 5.18, no counter of cgroup v2 has pipes and the like. They are all that is left.
fn by_elimination(facts: &Facts) -> Option<u64> {
    let memory = facts.fresh_memory()?;
    let others = [
        memory.anon_bytes?.max(facts.incident.process_anon_bytes?),
        memory.file_bytes?,
        memory.shmem_bytes?,
        memory.huge_page_bytes.unwrap_or(0),
    ];
    let usage = facts.incident.scope.usage_bytes?;
    Some(others.into_iter().fold(usage, u64::saturating_sub))
}

/// `None` if the largest part is zswap, which is the heap in another form.
fn largest_part(facts: &Facts, memory: &Memory, total: u64) -> Option<KernelPart> {
    let part = |bytes: Option<u64>, holder, remedy| KernelPart {
        bytes: bytes.unwrap_or(0),
        holder,
        remedy,
    };
    if memory.slab_bytes.is_none() {
        return Some(part(
            Some(total),
            "of kinds that this kernel does not tell apart",
            "Look for descriptors, threads or mappings that pile up: /proc/PID/fd, \
             /proc/PID/task, /proc/PID/maps.",
        ));
    }
    let known = [
        part(
            memory.slab_bytes,
            "slab: open files, inodes and other objects",
            "Look for descriptors that are never closed, and for very many small files in a tmpfs.",
        ),
        part(
            memory.socket_bytes,
            "socket buffers",
            "Look for connections that are not read, with `ss -m`.",
        ),
        part(
            memory.page_tables_bytes,
            "page tables",
            "Use fewer processes on the same large mapping, or huge pages.",
        ),
        part(
            memory.kernel_stack_bytes,
            "the stacks of threads",
            "Start fewer threads.",
        ),
    ];
    let rest = known.iter().map(|part| part.bytes);
    let rest = rest.fold(total, u64::saturating_sub);
    let largest = known.into_iter().max_by_key(|part| part.bytes)?;
    let may_be_zswap = facts.incident.scope.swap_usage_bytes >= Some(rest);
    match rest {
        _ if largest.bytes > rest => Some(largest),
        _ if facts.incident.background.uses_zswap => None,
        _ if may_be_zswap => Some(part(
            Some(rest),
            "compressed swap if zswap is on, or else pipe buffers or other whole pages",
            "See whether `zswap` in its memory.stat is large. If it is not, look for pipes that \
             are not read.",
        )),
        _ => Some(part(
            Some(rest),
            "pipe buffers or other whole pages",
            "Look for pipes that are not read, and for BPF maps.",
        )),
    }
}

//! Shared memory is what filled the limit: files in a tmpfs, or mappings that have no file.

use crate::diagnosis::facts::{Facts, named};
use crate::diagnosis::finding::{Finding, Strength};
use crate::diagnosis::remedy::Outlook;
use crate::event::{Cause, TmpfsFile};
use crate::format::Size;

const FILES_NAMED: usize = 3;

pub fn find(facts: &Facts) -> Option<Finding> {
    let bytes = facts.shared_bytes()?;
    if !facts.is_over_half(bytes) && !facts.is_what_grew(|memory| memory.shmem_bytes) {
        return None;
    }
    let share = format!("{}% of the limit", facts.percent(bytes)?.min(100));
    let files = facts.tmpfs_files();
    let processes = facts.incident.consumers.iter().chain(facts.largest());
    let mapper = processes.max_by_key(|process| process.facts.shmem_rss_bytes);
    let mapper = mapper.filter(|process| process.facts.shmem_rss_bytes > Some(bytes / 2));
    let (evidence, advice) = match mapper.filter(|_| files.is_none()) {
        Some(process) => (
            format!(
                "Shared memory took {share}, and {} had most of it mapped.",
                named(process)
            ),
            "Have it map less, such as with a smaller cache or buffer pool. If the memory is still \
             in use once it has exited, look in /dev/shm and in `ipcs -m`.",
        ),
        None => (
            format!("Shared memory and files in tmpfs took {share}."),
            "Files in /dev/shm and other tmpfs mounts are memory, and they outlive the process: a \
             kill does not free them. Delete what is left over, or write them to a disk.",
        ),
    };
    let clause = format!(", with {} in shared memory", Size(bytes));
    let finding = Finding::naming(Cause::SharedMemory, clause)
        .observe("shared_memory", evidence)
        .observe_any("files", files.map(listed))
        .advise(Strength::Usual, "free_shared_memory", advice);
    let why = "If all of it must be in memory, make room for it.";
    Some(finding.try_larger(facts, why, Outlook::Unknown))
}

fn listed(files: &[TmpfsFile]) -> String {
    let largest = files.iter().take(FILES_NAMED);
    let names: Vec<_> = largest
        .map(|file| format!("{} ({})", file.path, Size(file.bytes)))
        .collect();
    format!("Its user's largest files there: {}.", names.join(", "))
}

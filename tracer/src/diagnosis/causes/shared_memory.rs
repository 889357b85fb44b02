//! Shared memory is what filled the limit: files in a tmpfs, or mappings that have no file.

use crate::diagnosis::{Case, Finding, named, sizing};
use crate::event::{Cause, TmpfsFile};
use crate::format::Size;

const FILES_NAMED: usize = 3;

pub fn find(case: &Case) -> Option<Finding> {
    let bytes = match case.memory() {
        Some(memory) => memory.shmem_bytes?,
        None => case.largest()?.facts.shmem_rss_bytes?,
    };
    if !case.is_over_half(bytes) && !case.is_what_grew(|memory| memory.shmem_bytes) {
        return None;
    }
    let clause = format!(", with {} in shared memory", Size(bytes));
    let mut finding = Finding::new(Cause::SharedMemory, clause);
    let share = format!("{}% of the limit", case.percent(bytes)?.min(100));

    let files = case.memory().map_or(&[][..], |memory| &memory.files);
    let in_files = files.iter().map(|file| file.bytes);
    let has_files = in_files.fold(0, u64::saturating_add) > bytes / 4;
    let processes = case.incident.consumers.iter().chain(case.largest());
    let mapper = processes.max_by_key(|process| process.facts.shmem_rss_bytes);
    let mapper = mapper.filter(|process| process.facts.shmem_rss_bytes > Some(bytes / 2));
    match mapper {
        Some(process) if !has_files => {
            let text = format!(
                "Shared memory took {share}, and {} had most of it mapped.",
                named(process)
            );
            finding.observe("shared_memory", text);
            finding.advise(
                "free_shared_memory",
                "Have it map less, such as with a smaller cache or buffer pool. If the memory is \
                 still in use once it has exited, look in /dev/shm and in `ipcs -m`.",
            );
        }
        _ => {
            let text = format!("Shared memory and files in tmpfs took {share}.");
            finding.observe("shared_memory", text);
            if has_files {
                finding.observe("files", listed(files));
            }
            finding.advise(
                "free_shared_memory",
                "Files in /dev/shm and other tmpfs mounts are memory, and they outlive the process: \
                 a kill does not free them. Delete what is left over, or write them to a disk.",
            );
        }
    }
    let lead = "If all of it must be in memory, make room for it.";
    sizing::advise_limit(case, &mut finding, lead, case.times_limit(3), |_| None);
    Some(finding)
}

fn listed(files: &[TmpfsFile]) -> String {
    let largest = files.iter().take(FILES_NAMED);
    let names: Vec<_> = largest
        .map(|file| format!("{} ({})", file.path, Size(file.bytes)))
        .collect();
    format!("Its user's largest files there: {}.", names.join(", "))
}

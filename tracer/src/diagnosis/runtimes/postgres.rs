//! PostgreSQL: `shared_buffers` once, and `work_mem` for each sort or hash of each connection.

use crate::diagnosis::{Case, Finding, Workers};
use crate::event::{Advice, Cause};
use crate::format::{MIB, Size};

/// A query can use `work_mem` several times over, and more connections may have been on their way.
const USES_PER_CONNECTION: u64 = 4;
const DEFAULT_WORK_MEM: u64 = 4 * MIB;

pub fn advise(case: &Case, finding: &mut Finding) -> Option<()> {
    let suspect = case.suspect().filter(|process| process.is_postgres())?;
    match finding.cause {
        Cause::SharedMemory => shared_buffers(case, finding),
        Cause::TooManyWorkers => {
            let workers = Workers::of(case)?;
            let connections = workers.members.len() as u64;
            for advice in &mut finding.advice {
                if advice.kind == "fewer_workers" {
                    // A lower max_connections would turn clients away, where a pool makes them wait.
                    advice.settings.clear();
                    advice.text = format!(
                        "Let at most {} such queries run at a time, with a pool such as PgBouncer.",
                        workers.fit
                    );
                }
            }
            work_mem(case, connections, workers.each, finding)
        }
        Cause::Spike | Cause::Startup if case.is_over_half(suspect.heap_bytes()) => {
            work_mem(case, 1, suspect.heap_bytes(), finding)
        }
        _ => None,
    }
}

fn shared_buffers(case: &Case, finding: &mut Finding) -> Option<()> {
    // Files in /dev/shm are those of parallel queries, or of another program.
    if finding
        .evidence
        .iter()
        .any(|evidence| evidence.kind == "files")
    {
        return None;
    }
    let in_use = match case.memory() {
        Some(memory) => memory.shmem_bytes?,
        None => case.largest()?.facts.shmem_rss_bytes?,
    };
    let mebibytes = case.limit? / 4 / MIB;
    if mebibytes == 0 || mebibytes * MIB >= in_use {
        return None;
    }
    finding
        .advice
        .retain(|advice| advice.kind != "free_shared_memory");
    finding
        .evidence
        .retain(|evidence| evidence.kind != "shared_memory");
    finding.observe(
        "shared_memory",
        "PostgreSQL keeps shared_buffers in a shared mapping, which fills as tables are read. It \
         has no file to delete.",
    );
    let text = format!(
        "Set shared_buffers = {mebibytes}MB, a quarter of the limit, and restart. The rest is for \
         work_mem times the connections, and for the page cache."
    );
    let advice = Advice::new("shared_buffers", text);
    finding.advice.insert(
        0,
        advice.with_setting("shared_buffers", format!("{mebibytes}MB")),
    );
    Some(())
}

fn work_mem(case: &Case, connections: u64, each: u64, finding: &mut Finding) -> Option<()> {
    let shared = case.memory().and_then(|memory| memory.shmem_bytes);
    let room = case.room_for_workers(shared.unwrap_or(0))?;
    let bytes = (room / connections).min(each) / USES_PER_CONNECTION;
    // Connections that are this small are not sorting: there are just too many.
    if bytes < DEFAULT_WORK_MEM {
        return None;
    }
    let mebibytes = 1u64 << (bytes / MIB).ilog2();
    let text = format!(
        "Set work_mem = {mebibytes}MB, if it is higher now. Each sort and hash of each connection \
         may take that much, and one connection had taken {}.",
        Size(each)
    );
    let advice = Advice::new("work_mem", text);
    finding
        .advice
        .insert(0, advice.with_setting("work_mem", format!("{mebibytes}MB")));
    Some(())
}

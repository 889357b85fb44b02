//! Takes the current thread's stack, in the way that suits its runtime, and sends it.

use aya_ebpf::macros::map;
use aya_ebpf::maps::LruHashMap;
use aya_ebpf::programs::FEntryContext;
use oomwhy_stacks_common::{Executable, PAGE_BYTES, Placement, Runtime, RuntimeKind, Tag};

use crate::buffers::{self, Lease};
use crate::memory::{User, boot_ns};
use crate::record::Record;
use crate::ring::{self, RING};
use crate::tables::Table;
use crate::task::Task;
use crate::{native, python};

/// The agent fills it in, and sets its size.
#[map]
static RUNTIMES: LruHashMap<Executable, Runtime> = LruHashMap::with_max_entries(1, 0);

#[inline(never)]
pub fn send(tag: Tag, table: &Table, placement: &Placement, context: &FEntryContext) {
    if !ring::has_room_for_sample() {
        return ring::count_dropped_sample();
    }
    let lease = Lease::take();
    let Some(record) = buffers::record(lease.number) else {
        return ring::count_dropped_sample();
    };
    let task = Task::current();
    record.clear();
    record.sample.tag = tag;
    record.sample.table = table.number;
    record.sample.owner = task.owner();
    record.sample.start_boot_ns = task.start_boot_ns();
    record.sample.boot_ns = boot_ns();
    record.sample.executable = task.executable(table.cgroup_id);
    record.sample.placement = *placement;
    find_chunk(&mut record.sample.placement);
    take_stack(record, lease.number, context);
    if RING.output::<[u8]>(record.bytes(), 0).is_err() {
        ring::count_dropped_sample();
    }
}

/// Such a chunk starts with a zero, and its size with one flag. numpy's `madvise` leaves the page with
/// that header in a mapping of its own, just below.
fn find_chunk(placement: &mut Placement) {
    const IS_MAPPED: u64 = 2;
    for start in [
        placement.chunk_start.wrapping_sub(PAGE_BYTES),
        placement.chunk_start,
    ] {
        let [before, size] = User(start).read::<[u64; 2]>(0);
        if before == 0 && size % PAGE_BYTES == IS_MAPPED {
            (placement.chunk_start, placement.chunk_bytes) = (start, size - IS_MAPPED);
        }
    }
}

fn take_stack(record: &mut Record, number: u32, context: &FEntryContext) {
    // SAFETY: if the entry is replaced meanwhile, its memory stays a valid `Runtime`.
    if let Some(runtime) = unsafe { RUNTIMES.get(record.sample.executable) } {
        record.sample.runtime = runtime.kind;
        if runtime.kind == RuntimeKind::OPAQUE {
            return;
        }
        if runtime.kind == RuntimeKind::PYTHON {
            let task = Task::current();
            if python::walk(record, number, &runtime.python, task) {
                return;
            }
            // A library's own threads mostly work for a call that the main thread waits in.
            python::walk(record, number, &runtime.python, task.main_thread());
            record.sample.main_thread_bytes = record.tail_len() as u64;
        }
    }
    native::copy(record, context);
}

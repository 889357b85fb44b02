//! Processes that fail because they were refused memory.
//!
//! Many programs ask for too much on purpose, and carry on with less. So a refusal is only noted
//! here, and is sent if its process fails soon after.

use aya_ebpf::Global;
use aya_ebpf::helpers::bpf_probe_read_user_buf;
use aya_ebpf::macros::map;
use aya_ebpf::maps::Array;
use oomwhy_common::{Field, ProcessId, REFUSED_ARGUMENTS, Refusal, Refuser};

use crate::kernel::{Address, boot_ns, bounded};
use crate::task::Task;

/// A later failure is taken to have another reason.
const FAILS_WITHIN_NS: u64 = 5_000_000_000;
/// After a refusal, an allocator tries other ways for this long. The largest request counts.
const RETRIES_NS: u64 = 100_000_000;
/// SIGILL, SIGTRAP, SIGABRT, SIGBUS and SIGSEGV: the signals that a program brings on itself.
const CRASHES: u32 = 1 << 4 | 1 << 5 | 1 << 6 | 1 << 7 | 1 << 11;
const MAP_ANONYMOUS: u64 = 0x20;
/// Programs try the pool of huge pages as a matter of course.
const MAP_HUGETLB: u64 = 0x4_0000;

/// The agent sets it.
#[unsafe(no_mangle)]
pub static PAGE_SHIFT: Global<u32> = Global::new(12);

const SLOTS: u32 = 256;

#[repr(C)]
struct Slot {
    process: ProcessId,
    refusal: Refusal,
}

/// The latest refusal of each process, by its pid. Another process may take the slot.
#[map]
static REFUSALS: Array<Slot> = Array::with_max_entries(SLOTS, 0);

/// An `mmap` found no memory. The functions that decide so are no good to hook: Linux 5.10 inlines
/// `may_expand_vm`, and `__vm_enough_memory` runs for each mapping in each fork.
pub fn mapping_refused(bytes: u64, flags: u64) {
    let pages = bytes >> PAGE_SHIFT.load();
    let task = Task::current();
    let limits = task.0.follow(Field::TaskSignal);
    let address_space: u64 = limits.read(Field::SignalAddressSpaceLimit);
    let mapped: u64 = task.mm().read(Field::MmTotalPages);
    let data: u64 = limits.read(Field::SignalDataLimit);
    let written: u64 = task.mm().read(Field::MmDataPages);
    let is_past = |limit: u64, used: u64| used.saturating_add(pages) >= limit >> PAGE_SHIFT.load();
    if is_past(address_space, mapped) {
        note(Refuser::ADDRESS_SPACE, pages, mapped, address_space);
    } else if is_past(data, written) {
        note(Refuser::DATA, pages, written, data);
    } else if flags & (MAP_ANONYMOUS | MAP_HUGETLB) == MAP_ANONYMOUS {
        note(Refuser::OVERCOMMIT, pages, 0, 0);
    }
}

/// A tmpfs that is out of blocks tries `shmem_unused_huge_shrink` before it gives up, and unlike
/// reclaim, passes no `shrink_control`. Hooking that costs the page faults that succeed nothing.
pub fn tmpfs_shrinks(tmpfs: Address, shrink_control: Address) {
    let size_pages = tmpfs.read(Field::TmpfsMaxBlocks);
    if shrink_control.is_null() && size_pages != 0 {
        note(Refuser::TMPFS, 0, 0, size_pages);
    }
}

fn slot_of(process: ProcessId) -> Option<&'static mut Slot> {
    let slot = REFUSALS.get_ptr_mut(process.pid as u32 % SLOTS)?;
    // SAFETY: the map's memory outlives the program. Two CPUs that race here spoil one refusal,
    // and any bytes are a valid one.
    Some(unsafe { &mut *slot })
}

#[inline(never)]
fn note(by: Refuser, asked_pages: u64, used_pages: u64, limit: u64) {
    let (task, now) = (Task::current(), boot_ns());
    let process = task.id();
    let Some(slot) = slot_of(process) else {
        return;
    };
    let refusal = &mut slot.refusal;
    let is_retry = slot.process == process && now.wrapping_sub(refusal.boot_ns) < RETRIES_NS;
    if is_retry && refusal.by == by && asked_pages <= refusal.asked_pages {
        return;
    }
    slot.process = process;
    (refusal.by, refusal.boot_ns, refusal.limit) = (by, now, limit);
    (refusal.asked_pages, refusal.used_pages) = (asked_pages, used_pages);
    refusal.rss = task.rss();

    // By the time that it exits, its memory is gone.
    let start: u64 = task.mm().read(Field::MmArgStart);
    let whole_len = task.mm().read::<u64>(Field::MmArgEnd).saturating_sub(start);
    let room = &mut refusal.arguments[..bounded(whole_len as usize, REFUSED_ARGUMENTS)];
    // SAFETY: the helper writes only to the slice, and survives any source address.
    let outcome = unsafe { bpf_probe_read_user_buf(start as *const u8, room) };
    refusal.arguments_len = outcome.map_or(0, |()| whole_len as u32);
}

/// The refusal that the current process is failing of, if it is. Only one of its threads gets it.
pub fn take_refusal(status: u32) -> Option<&'static Refusal> {
    let (process, signal) = (Task::current().id(), status & 0x7f);
    let slot = slot_of(process)?;
    let was_refused = slot.process == process
        && boot_ns().wrapping_sub(slot.refusal.boot_ns) < FAILS_WITHIN_NS
        && (signal == 0 || signal < 32 && CRASHES >> signal & 1 == 1);
    if !was_refused {
        return None;
    }
    slot.process.pid = 0;
    Some(&slot.refusal)
}

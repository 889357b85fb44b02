//! A victim's arguments and environment. Only the process itself can read them without blocking,
//! and it runs once more, to take its SIGKILL.

use aya_ebpf::helpers::bpf_probe_read_user_buf;
use aya_ebpf::macros::map;
use aya_ebpf::maps::PerCpuArray;
use oomwhy_common::{Field, MAX_ENVIRONMENT, MAX_TEXT, ProcessId, Tag, Text};

use crate::kernel::{bounded, opaque};
use crate::log;
use crate::ring::{Framed, Room};
use crate::sets::Set;
use crate::task::Task;

pub type TextRecord = Framed<Text, MAX_TEXT>;

/// For `signal_deliver` alone. Under PREEMPT_RT, another program can run in the middle of it.
#[map]
static TEXT_RECORD: PerCpuArray<TextRecord> = PerCpuArray::with_max_entries(1, 0);

/// Notes a victim, and says whether it is a new one.
pub fn expect(victim: ProcessId) -> bool {
    Set::Victims.insert(victim)
}

pub fn is_oom_victim(process: ProcessId) -> bool {
    Set::Victims.contains(process)
}

/// Notes the victim of a signal that is not the OOM killer's.
pub fn expect_after_signal(victim: ProcessId, may_be_kill: bool) {
    Set::Signalled.set(victim, may_be_kill.into());
}

/// Every thread of any exiting process comes here, so most calls are for no victim.
pub fn taking_signal(is_fatal: bool, is_during_a_kill: bool) {
    let id = Task::current().id();
    // During a group kill, the death of a pid namespace's init kills processes just before the
    // kernel gets to them. They will be victims, and will not run again.
    let may_be_victim = is_fatal && (is_during_a_kill || Set::Victims.contains(id));
    let is_first_thread = may_be_victim && Set::TextSent.insert(id);
    let room = match is_first_thread
        .then_some(1)
        .or_else(|| Set::Signalled.remove(id))
    {
        None => return,
        Some(0) => Room::SIGNALS,
        Some(_) => Room::DETAILS,
    };
    let Some(record) = TEXT_RECORD.get_ptr_mut(0) else {
        return;
    };
    // SAFETY: it is this CPU's own, and the kernel never runs a program within itself.
    let record = unsafe { &mut *record };
    send_environment(record, room);
    send_arguments(
        record,
        Tag::ARGUMENTS,
        if may_be_victim { Room::KILLS } else { room },
    );
}

/// Those of the current task. If they are swapped out, the record is sent without them.
#[inline(never)]
pub fn send_arguments(record: &mut TextRecord, tag: Tag, room: Room) {
    let start = begin(record, tag, Field::MmArgStart, Field::MmArgEnd);
    let len = bounded(record.head.whole_len as usize, MAX_TEXT);
    let len = if read(record, start, len) { len } else { 0 };
    room.send_detail(record.bytes(len));
}

#[inline(never)]
fn send_environment(record: &mut TextRecord, room: Room) {
    let start = begin(record, Tag::ENVIRONMENT, Field::MmEnvStart, Field::MmEnvEnd);
    for _ in 0..MAX_ENVIRONMENT / MAX_TEXT {
        let offset = u64::from(record.head.offset);
        if offset >= record.head.whole_len {
            break;
        }
        // The short piece goes first, so that a mask gives the length of each.
        let len = opaque((record.head.whole_len - offset - 1) as usize) % MAX_TEXT + 1;
        if !read(record, start.wrapping_add(offset), len)
            || !room.send_detail(record.bytes_within(len))
        {
            break;
        }
        record.head.offset = opaque(offset as usize + len) as u32;
    }
}

/// Writes the head for an area of the current task's memory, and returns where that starts.
#[expect(
    clippy::inline_always,
    reason = "the fields must be constants to the verifier"
)]
#[inline(always)]
fn begin(record: &mut TextRecord, tag: Tag, start: Field, end: Field) -> u64 {
    let task = Task::current();
    let mm = task.mm();
    let start: u64 = mm.read(start);
    record.head = Text {
        tag,
        offset: 0,
        whole_len: mm.read::<u64>(end).saturating_sub(start),
        process: task.id(),
    };
    start
}

/// Whether the bytes were in RAM.
fn read(record: &mut TextRecord, source: u64, len: usize) -> bool {
    let buffer = &mut record.tail[..len.min(MAX_TEXT)];
    // SAFETY: the helper writes only to the slice, and survives any source address.
    let is_read = unsafe { bpf_probe_read_user_buf(source as *const u8, buffer) }.is_ok();
    if !is_read {
        log::unreadable_text(record.head.process.pid);
    }
    is_read
}

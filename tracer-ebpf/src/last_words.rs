//! A victim's arguments and environment. Only the process itself can read them without blocking,
//! and it runs once more, to take its SIGKILL.

use aya_ebpf::helpers::bpf_probe_read_user_buf;
use aya_ebpf::macros::map;
use aya_ebpf::maps::PerCpuArray;
use oomwhy_common::{Dropped, Field, MAX_ENVIRONMENT, MAX_TEXT, ProcessId, Tag, Text};

use crate::decision;
use crate::kernel::bounded;
use crate::ring::{self, Framed};
use crate::sets::Set;
use crate::task::Task;

pub type TextRecord = Framed<Text, MAX_TEXT>;

#[map]
static TEXT_RECORD: PerCpuArray<TextRecord> = PerCpuArray::with_max_entries(1, 0);

/// Notes a victim, and says whether it is a new one.
pub fn expect(victim: ProcessId) -> bool {
    Set::Victims.insert(victim)
}

/// Notes the victim of another signal, unless the OOM killer has had it.
pub fn expect_after_signal(victim: ProcessId) -> bool {
    let is_free = !Set::Victims.contains(victim);
    if is_free {
        Set::Signalled.insert(victim);
    }
    is_free
}

/// Every thread of any exiting process comes here, so most calls are for no victim.
pub fn taking_signal(is_fatal: bool) {
    let id = Task::current().id();
    // During a group kill, the death of a pid namespace's init kills processes just before the
    // kernel gets to them. They will be victims, and will not run again.
    let may_be_victim = is_fatal && (decision::is_open() || Set::Victims.contains(id));
    let is_awaited = may_be_victim && Set::Heard.insert(id) || Set::Signalled.remove(id);
    let Some(record) = is_awaited.then(own_record).flatten() else {
        return;
    };
    for offset in (0..MAX_ENVIRONMENT).step_by(MAX_TEXT) {
        let len = read(record, Tag::ENVIRONMENT, ENVIRONMENT, offset);
        if len == 0 || !ring::send_detail(record.bytes(len)) {
            break;
        }
    }
    let len = read(record, Tag::ARGUMENTS, ARGUMENTS, 0);
    if !may_be_victim {
        ring::send_detail(record.bytes(len));
    } else if !ring::send(record.bytes(len)) {
        ring::count(Dropped::Details, 1);
    }
}

/// For the signal tracepoints only.
fn own_record() -> Option<&'static mut TextRecord> {
    // SAFETY: it is this CPU's own, and both tracepoints fire with interrupts off.
    TEXT_RECORD.get_ptr_mut(0).map(|it| unsafe { &mut *it })
}

pub fn send_sender_arguments() {
    if let Some(record) = own_record() {
        send_trigger_arguments(record);
    }
}

pub fn send_trigger_arguments(record: &mut TextRecord) {
    let len = read(record, Tag::TRIGGER_ARGUMENTS, ARGUMENTS, 0);
    ring::send_detail(record.bytes(len));
}

type Area = (Field, Field);
const ARGUMENTS: Area = (Field::MmArgStart, Field::MmArgEnd);
const ENVIRONMENT: Area = (Field::MmEnvStart, Field::MmEnvEnd);

/// Reads the current task's `area` from `offset` on. Gives 0 at its end or if it is swapped out.
#[expect(
    clippy::inline_always,
    reason = "`area` must be a constant to the verifier"
)]
#[inline(always)]
fn read(record: &mut TextRecord, tag: Tag, area: Area, offset: usize) -> usize {
    let task = Task::current();
    let start: u64 = task.mm().read(area.0);
    let whole_len = task.mm().read::<u64>(area.1).saturating_sub(start);
    record.head = Text {
        tag,
        offset: offset as u32,
        whole_len,
        process: task.id(),
    };
    let len = bounded((whole_len as usize).saturating_sub(offset), MAX_TEXT);
    let source = start.wrapping_add(offset as u64) as *const u8;
    // SAFETY: the helper writes only to the slice, and survives any source address.
    unsafe { bpf_probe_read_user_buf(source, &mut record.tail[..len]) }.map_or(0, |()| len)
}

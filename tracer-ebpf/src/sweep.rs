//! The candidates that the kernel weighs just before it decides.
//!
//! Many sweeps end in no kill, because an earlier victim is still dying. So they are gathered
//! here, and only one that leads to a decision goes into the ring.

use oomwhy_common::{Field, Sweep, Tag};

use crate::kernel::{Address, bounded};
use crate::ring::{self, Framed};
use crate::statics::OomLocked;
use crate::task::{ProcessRecord, Task};

const LIST_BYTES: usize = 256 << 10;

#[derive(bytemuck::Zeroable)]
struct State {
    list_len: usize,
    sweep: Framed<Sweep, LIST_BYTES>,
    candidate: ProcessRecord,
}

static STATE: OomLocked<State> = OomLocked::zeroed();

pub fn begin() {
    // SAFETY: `out_of_memory` is called under `oom_lock`.
    let state = unsafe { STATE.get() };
    state.list_len = 0;
    state.sweep.head = Sweep {
        tag: Tag::SWEEP,
        processes: 0,
        anon_pages: 0,
    };
}

pub fn weigh(task: Task, oom_control: Address) {
    let task = task.with_memory();
    if task.mm().is_null() {
        return;
    }
    // SAFETY: `oom_evaluate_task` is called under `oom_lock`.
    let state = unsafe { STATE.get() };
    let rss = task.rss();
    state.sweep.head.processes += 1;
    state.sweep.head.anon_pages += rss.anon;

    // Thousands of processes can map the same pages, but few can own a 256th of the total: the
    // second half of the list is kept for those.
    let total_pages: u64 = oom_control.read(Field::OomTotalPages);
    let is_listed = state.list_len < LIST_BYTES / 2 || rss.anon >= total_pages / 256;
    let last_start = LIST_BYTES - size_of::<ProcessRecord>();
    if is_listed && state.list_len <= last_start {
        let record = task.describe(Tag::CANDIDATE, &mut state.candidate);
        let start = bounded(state.list_len, last_start);
        if let Some(room) = state.sweep.tail.get_mut(start..start + record.len()) {
            Address(record.as_ptr() as u64).copy_to(room);
            state.list_len += record.len();
        }
    }
}

/// # Safety
///
/// The current thread must hold `oom_lock`.
pub unsafe fn send() {
    // SAFETY: by this function's contract.
    let state = unsafe { STATE.get() };
    // The tag is set once `begin` has run: a sweep that the probes joined midway is not whole.
    if state.sweep.head.tag == Tag::SWEEP && state.sweep.head.processes > 0 {
        ring::send_detail(state.sweep.bytes(state.list_len));
    }
}

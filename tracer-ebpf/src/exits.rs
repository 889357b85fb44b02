//! How workloads end: by themselves or at a signal to stop, and with which status.

use aya_ebpf::macros::map;
use aya_ebpf::maps::PerCpuArray;
use oomwhy_common::{Dropped, Exit, Field, Parent, Refusal, Tag};

use crate::failures::{self, PAGE_SHIFT};
use crate::kernel::{Address, boot_ns, bounded};
use crate::ring::{self, Room};
use crate::sets::Set;
use crate::task::{ProcessRecord, Task};

/// SIGINT, SIGQUIT, SIGKILL, SIGTERM, httpd's SIGWINCH, LXC's SIGPWR, and systemd's SIGRTMIN+3.
const STOP_SIGNALS: u64 = 1 << 2 | 1 << 3 | 1 << 9 | 1 << 15 | 1 << 28 | 1 << 30 | 1 << 37;
/// Any JVM or Node is larger. The agent learns from its exit of one that it never saw run.
const LARGE_BYTES: u64 = 24 << 20;
const SLURM_STEP_DAEMON: &[u8] = b"slurmstepd\0";

/// It is sent whole, or from `exit` on.
#[repr(C)]
struct Records {
    refusal: Refusal,
    exit: Exit,
    process: ProcessRecord,
}

#[map]
static EXIT_RECORDS: PerCpuArray<Records> = PerCpuArray::with_max_entries(1, 0);

pub fn is_stop_signal(number: u32) -> bool {
    STOP_SIGNALS >> (number % u64::BITS) & 1 == 1
}

#[inline(never)]
pub fn asked_to_stop(task: Task) {
    if parent_of(task) != Parent::INSIDE {
        Set::Stopping.set(task.id(), 0);
    }
}

/// Every thread that exits comes here. Most are not their process's first, and have a status of 0.
pub fn exiting() {
    let task = Task::current();
    let Some(records) = EXIT_RECORDS.get_ptr_mut(0) else {
        return;
    };
    // SAFETY: they are this CPU's own, and the kernel never runs a program within itself.
    let records = unsafe { &mut *records };
    records.exit = Exit {
        tag: Tag::EXIT,
        status: task.0.read(Field::TaskExitCode),
        boot_ns: 0,
        parent: Parent::INSIDE,
        was_stopped: 0,
    };
    records.refusal.tag = Tag::EXIT;
    if records.exit.status != 0
        && let Some(refusal) = failures::take_refusal(records.exit.status)
    {
        Address(core::ptr::from_ref(refusal) as u64)
            .copy_to(bytemuck::bytes_of_mut(&mut records.refusal));
        records.refusal.tag = Tag::REFUSAL;
    }
    if is_news(task, records) && !describe_and_send(task, records) {
        ring::count(Dropped::Exits, 1);
    }
}

#[inline(never)]
fn is_news(task: Task, records: &mut Records) -> bool {
    let mut is_large = false;
    if task.leader().0 == task.0 {
        records.exit.parent = parent_of(task);
        if records.exit.parent != Parent::INSIDE {
            records.exit.was_stopped = Set::Stopping.remove(task.id()).is_some().into();
        }
        let peak_pages: u64 = task
            .0
            .follow(Field::TaskSignal)
            .read(Field::SignalPeakPages);
        is_large = peak_pages >= LARGE_BYTES >> PAGE_SHIFT.load();
    }
    is_large || records.exit.parent != Parent::INSIDE || records.refusal.tag == Tag::REFUSAL
}

/// What has been decided is read from the records. In registers, it would make the verifier walk all
/// of this once for each combination.
#[inline(never)]
fn describe_and_send(task: Task, records: &mut Records) -> bool {
    records.exit.boot_ns = boot_ns();
    let len = task.describe(Tag::VICTIM, &mut records.process).len();
    let len = core::mem::offset_of!(Records, process) + bounded(len, size_of::<ProcessRecord>());
    // SAFETY: its parts have no padding within or between them, and `len` is within `records`.
    let bytes: &[u8] =
        unsafe { core::slice::from_raw_parts(core::ptr::from_ref(records).cast(), len) };
    if records.refusal.tag == Tag::REFUSAL {
        return Room::SIGNALS.send(bytes);
    }
    Room::SIGNALS.send(bytes.get(size_of::<Refusal>()..).unwrap_or_default())
}

#[inline(never)]
fn parent_of(task: Task) -> Parent {
    let parent = Task(task.0.follow(Field::TaskParent));
    let comm: [u8; 16] = parent.0.read(Field::TaskComm);
    // Most children share all cgroups with their parent, which takes fewer reads to see.
    let cgroups = |task: Task| task.0.follow(Field::TaskCgroups);
    if SLURM_STEP_DAEMON.iter().zip(&comm).all(|(a, b)| a == b) {
        Parent::SLURM_STEP_DAEMON
    } else if cgroups(parent) == cgroups(task) || parent.memcg() == task.memcg() {
        Parent::INSIDE
    } else {
        Parent::OUTSIDE
    }
}

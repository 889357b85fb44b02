//! The probes. They capture what will be gone by the time the agent wakes, and interpret nothing.
//!
//! This file holds the entry points. A function hook has two, an fentry and a kprobe, and the
//! agent attaches one kind.

#![no_std]
#![no_main]
#![expect(
    clippy::cast_possible_truncation,
    reason = "BPF is a 64-bit machine, and each narrowing follows a bound"
)]
#![expect(
    clippy::needless_pass_by_value,
    reason = "aya passes contexts by value"
)]

mod cgroup;
mod decision;
mod exits;
mod failures;
mod kernel;
mod last_words;
mod log;
mod process_text;
mod recorder;
mod ring;
mod sets;
mod shares;
mod signals;
mod statics;
mod sweep;
mod task;

use aya_ebpf::EbpfContext;
use aya_ebpf::macros::{fentry, fexit, kprobe, kretprobe, raw_tracepoint};
use aya_ebpf::programs::{
    FEntryContext, FExitContext, ProbeContext, RawTracePointContext, RetProbeContext,
};
use oomwhy_common::{Field, Means};

use crate::kernel::{Address, layout};
use crate::task::Task;

const ENOMEM: i64 = 12;
const SIGKILL: u32 = 9;
const SIGTERM: u32 = 15;
const TRACE_SIGNAL_DELIVERED: u32 = 0;
/// In place of a siginfo: the kernel sends it for the current process, or for itself.
const SEND_SIG_NOINFO: u64 = 0;
const SEND_SIG_PRIV: u64 = 1;

fn register(context: &ProbeContext, argument: Field) -> u64 {
    Address(context.regs as u64).plus(layout(argument)).load()
}

/// An argument that is read directly has a type, and the verifier allows no mask on such a pointer.
fn pointer(context: &FEntryContext, index: u64) -> Address {
    Address(Address(context.as_ptr() as u64).plus(8 * index).load())
}

#[fentry]
fn fentry_out_of_memory(_: FEntryContext) {
    sweep::begin();
}

#[kprobe]
fn kprobe_out_of_memory(_: ProbeContext) {
    sweep::begin();
}

#[fentry]
fn fentry_oom_evaluate_task(context: FEntryContext) {
    sweep::weigh(Task(pointer(&context, 0)), pointer(&context, 1));
}

#[kprobe]
fn kprobe_oom_evaluate_task(context: ProbeContext) {
    let task = Task(Address(register(&context, Field::Argument0)));
    sweep::weigh(task, Address(register(&context, Field::Argument1)));
}

#[fentry]
fn fentry_oom_kill_process(context: FEntryContext) {
    decision::open(pointer(&context, 0));
}

#[kprobe]
fn kprobe_oom_kill_process(context: ProbeContext) {
    decision::open(Address(register(&context, Field::Argument0)));
}

#[fexit]
fn fexit_oom_kill_process(context: FExitContext) {
    decision::close(&context);
}

#[kretprobe]
fn kretprobe_oom_kill_process(context: RetProbeContext) {
    decision::close(&context);
}

#[fentry]
fn fentry_page_counter_try_charge(context: FEntryContext) {
    // A call to the helper here would show in the cost of page faults.
    let usage = (context.arg::<*const u64>(0)).wrapping_byte_add(layout(Field::CounterUsage) as _);
    // SAFETY: the verifier knows that the argument points to a `page_counter` with a word at this
    // offset, and makes the load one that gives 0 on a fault.
    if recorder::crosses_stride(unsafe { usage.read() }, context.arg(1)) {
        recorder::charge(pointer(&context, 0));
    }
}

#[kprobe]
fn kprobe_page_counter_try_charge(context: ProbeContext) {
    let counter = Address(register(&context, Field::Argument0));
    let pages = register(&context, Field::Argument1);
    if recorder::crosses_stride(counter.read(Field::CounterUsage), pages) {
        recorder::charge(counter);
    }
}

// It has no kretprobe, which would cost every mmap too much and can't see the arguments.
#[fexit]
fn fexit_vm_mmap_pgoff(context: FExitContext) {
    if context.arg::<i64>(6) == -ENOMEM {
        failures::mapping_refused(context.arg(2), context.arg(4));
    }
}

#[fentry]
fn fentry_shmem_unused_huge_shrink(context: FEntryContext) {
    failures::tmpfs_shrinks(pointer(&context, 0), pointer(&context, 1));
}

#[kprobe]
fn kprobe_shmem_unused_huge_shrink(context: ProbeContext) {
    let tmpfs = Address(register(&context, Field::Argument0));
    failures::tmpfs_shrinks(tmpfs, Address(register(&context, Field::Argument1)));
}

#[raw_tracepoint]
fn sched_process_exit(_: RawTracePointContext) -> i32 {
    exits::exiting();
    0
}

#[raw_tracepoint]
fn signal_generate(context: RawTracePointContext) -> i32 {
    let number = context.arg(0);
    if !exits::is_stop_signal(number) {
        return 0;
    }
    let means = match context.arg(1) {
        SEND_SIG_NOINFO => Means::ON_BEHALF,
        SEND_SIG_PRIV if number == SIGKILL => Means::KERNEL,
        _ => Means::SYSTEM_CALL,
    };
    let victim = Task(Address(context.arg(2)));
    if means == Means::KERNEL && decision::is_ours() {
        decision::signalled(victim);
    } else if context.arg::<u32>(4) == TRACE_SIGNAL_DELIVERED {
        if let SIGKILL | SIGTERM = number {
            signals::sent(number == SIGKILL, means, victim);
        }
        if context.arg::<u64>(1) != SEND_SIG_PRIV || context.arg::<u32>(0) != SIGKILL {
            exits::asked_to_stop(victim);
        }
    }
    0
}

#[raw_tracepoint]
fn signal_deliver(context: RawTracePointContext) -> i32 {
    if let number @ (SIGKILL | SIGTERM) = context.arg(0) {
        process_text::taking_signal(number == SIGKILL, decision::is_open());
        if number == SIGKILL {
            last_words::taking_sigkill();
        }
    }
    0
}

#[raw_tracepoint]
fn cgroup_rmdir(context: RawTracePointContext) -> i32 {
    cgroup::removed(Address(context.arg(0)));
    0
}

/// The helpers that read kernel memory are for GPL programs only.
#[unsafe(link_section = "license")]
#[unsafe(no_mangle)]
static LICENSE: [u8; 13] = *b"Dual MIT/GPL\0";

/// The verifier rejects any program that can reach this.
#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    loop {}
}

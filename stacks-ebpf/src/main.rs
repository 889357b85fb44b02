//! The stack probes. They sample new pages of anonymous and shared memory with the stack that first
//! touched them, and later say which of those pages are still in memory.
//!
//! The verifier follows every round of a loop and every call of an ordinary function, which here
//! would take seconds. So the bodies of loops are *global functions*, marked `no_mangle`, which it
//! checks once. On Linux 5.10 those take and return only numbers.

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

mod buffers;
mod census;
mod memory;
mod native;
mod pages;
mod python;
mod record;
mod ring;
mod slots;
mod stack;
mod tables;
mod task;

use aya_ebpf::macros::{fentry, raw_tracepoint};
use aya_ebpf::programs::{FEntryContext, RawTracePointContext};
use bytemuck::Zeroable;
use oomwhy_stacks_common::{Field, Owner, PAGE_BYTES, Placement, Tag};

use crate::memory::Kernel;
use crate::task::Task;

const SIGKILL: u32 = 9;

/// On `folio_add_new_anon_rmap(folio, vma, address)`. It runs for each new anonymous page.
#[fentry]
fn page_added(context: FEntryContext) {
    let address: u64 = context.arg(2);
    if pages::may_be_sampled(address / PAGE_BYTES, &context) {
        pages::sample_anonymous(address, &context);
    }
}

/// On `shmem_add_to_page_cache(folio, mapping, index, ..)`. It runs for each new page of tmpfs, of a
/// memfd and of a shared mapping.
#[fentry]
fn shared_page_added(context: FEntryContext) {
    pages::sample_shared(&context);
}

#[fentry]
fn oom_kill_process(context: FEntryContext) {
    let chosen = Task(Kernel(context.arg(0)).follow(Field::OomChosen));
    let Some(table) = tables::find(chosen.memcg()).filter(|table| table.has_samples()) else {
        return;
    };
    census::send(Tag::DECISION, table, chosen.owner());
    if let Some(table) = tables::find(Task::current().memcg()) {
        stack::send(
            Tag::FAILED_ALLOCATION,
            table,
            &Placement::zeroed(),
            &context,
        );
    }
}

/// Whoever sent it, a SIGKILL is the last time that a process's addresses can be tried.
#[raw_tracepoint]
fn signal_deliver(context: RawTracePointContext) -> i32 {
    if context.arg::<u32>(0) != SIGKILL {
        return 0;
    }
    // The other threads of a process that exits get a SIGKILL too.
    let task = Task::current();
    let signal = task.0.follow(Field::TaskSignal);
    if signal.read::<u32>(Field::SignalExitCode) == SIGKILL
        && let Some(table) = tables::find(task.memcg()).filter(|table| table.has_samples())
    {
        // Each of its threads comes here.
        let victim = task.owner();
        if core::mem::replace(&mut table.last_victim, victim) != victim {
            census::send(Tag::DEATH, table, victim);
        }
    }
    0
}

/// Never attached: the agent runs it, with the number of a table.
#[raw_tracepoint]
fn take_census(context: RawTracePointContext) -> i32 {
    if let Some(table) = tables::get(context.arg(0)) {
        census::send(Tag::REQUEST, table, Owner::zeroed());
    }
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

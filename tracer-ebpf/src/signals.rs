//! Kills that are not the kernel's OOM killer's: who sent the signal, and to whom.

use aya_ebpf::macros::map;
use aya_ebpf::maps::PerCpuArray;
use oomwhy_common::{Field, Signal, Tag};

use crate::kernel::{boot_ns, bounded};
use crate::task::{ProcessRecord, Task};
use crate::{last_words, ring};

/// SIGTERM is everyday business, except from the memory killers that begin with it.
const BEGIN_WITH_SIGTERM: [&[u8]; 2] = [b"earlyoom\0", b"raylet\0"];
/// How far above the victim the sender is looked for.
const MAX_GENERATIONS: usize = 8;

#[repr(C)]
struct SignalRecord {
    head: Signal,
    process: ProcessRecord,
}

#[map]
static SIGNAL_RECORD: PerCpuArray<SignalRecord> = PerCpuArray::with_max_entries(1, 0);

#[derive(Clone, Copy, PartialEq)]
pub enum Sent {
    Term,
    Kill,
    KillByKernel,
}

pub fn sent(what: Sent, victim: Task) {
    let sender = Task::current().leader();
    let is_news = match what {
        Sent::Term => begins_with_sigterm(sender),
        Sent::Kill => true,
        // A limit on CPU time, for one. The rest are the end of a pid namespace.
        Sent::KillByKernel => victim.leader().0 == sender.0,
    };
    if !is_news {
        return;
    }
    // One that has no memory left, or that the OOM killer has had, is dead already.
    let victim = victim.with_memory();
    if victim.mm().is_null() || !last_words::expect_after_signal(victim.id()) {
        return;
    }
    let Some(record) = SIGNAL_RECORD.get_ptr_mut(0) else {
        return;
    };
    // SAFETY: it is this CPU's own, and the tracepoint fires with interrupts off.
    let record = unsafe { &mut *record };
    record.head = Signal {
        tag: Tag::SIGNAL,
        is_sigkill: (what != Sent::Term).into(),
        is_from_kernel: (what == Sent::KillByKernel).into(),
        is_to_descendant: is_ancestor(sender, victim).into(),
        padding: 0,
        boot_ns: boot_ns(),
        sender: sender.id(),
    };
    // Other CPUs' records come between these, so each has the whole head.
    if record.send(Tag::SENDER, sender) && record.send(Tag::VICTIM, victim) {
        last_words::send_sender_arguments();
    }
}

impl SignalRecord {
    fn send(&mut self, role: Tag, task: Task) -> bool {
        let len = task.describe(role, &mut self.process).len();
        let len = size_of::<Signal>() + bounded(len, size_of::<ProcessRecord>());
        // SAFETY: its parts have no padding within or between them, and `len` is within `self`.
        let bytes = unsafe { core::slice::from_raw_parts(core::ptr::from_ref(self).cast(), len) };
        ring::send_signal(bytes)
    }
}

fn begins_with_sigterm(sender: Task) -> bool {
    let comm: [u8; 16] = sender.0.read(Field::TaskComm);
    let is_named = |name: &&[u8]| name.iter().zip(&comm).all(|(a, b)| a == b);
    BEGIN_WITH_SIGTERM.iter().any(is_named)
}

fn is_ancestor(leader: Task, mut task: Task) -> bool {
    for _ in 0..MAX_GENERATIONS {
        task = Task(task.0.follow(Field::TaskParent)).leader();
        if task.0 == leader.0 {
            return true;
        }
    }
    false
}

//! One call of `oom_kill_process`: the decision on entry, and a victim for each process that the
//! deciding thread sends SIGKILL before it returns.

use aya_ebpf::EbpfContext;
use aya_ebpf::helpers::bpf_get_current_pid_tgid;
use aya_log_ebpf::{debug, warn};
use oomwhy_common::{Decision, Dropped, Field, Tag};

use crate::cgroup::{self, NAMES_BYTES};
use crate::kernel::{Address, boot_ns, bounded, layout};
use crate::process_text::{self, TextRecord};
use crate::ring::{self, Framed, Room};
use crate::statics::{OomLocked, SharedWord};
use crate::task::{ProcessRecord, Task};
use crate::{recorder, sweep};

const CONSTRAINT_MEMORY_POLICY: u32 = 2;
/// How far above the victim `memory.oom.group` is looked for.
const MAX_GROUP_LEVELS: usize = 64;

/// The thread that is carrying out a decision, or 0.
static DECIDER: SharedWord = SharedWord::new();

#[derive(bytemuck::Zeroable)]
struct State {
    is_announced: bool,
    victims_sent: u64,
    victims_dropped: u64,
    decision: Framed<Decision, NAMES_BYTES>,
    process: ProcessRecord,
    text: TextRecord,
}

static STATE: OomLocked<State> = OomLocked::zeroed();

pub fn is_open() -> bool {
    DECIDER.get() != 0
}

/// Whether the current thread is carrying out a decision.
pub fn is_ours() -> bool {
    is_open() && DECIDER.get() == bpf_get_current_pid_tgid()
}

pub fn open(oom_control: Address) {
    // SAFETY: `oom_kill_process` is called under `oom_lock`.
    let state = unsafe { STATE.get() };
    DECIDER.set(bpf_get_current_pid_tgid());
    state.victims_sent = 0;
    state.victims_dropped = 0;
    state.is_announced = ring::send(describe(oom_control, &mut state.decision));
    if !state.is_announced {
        return;
    }
    let trigger = Task::current();
    ring::send_detail(trigger.describe(Tag::TRIGGER, &mut state.process));
    process_text::send_arguments(&mut state.text, Tag::TRIGGER_ARGUMENTS, Room::DETAILS);
    // SAFETY: as above.
    unsafe { sweep::send() };
    recorder::send(oom_control.follow(Field::OomMemcg));
}

/// For when `is_ours`. A dying process can be signalled again, and the result says nothing: the
/// first signal counts.
pub fn signalled(task: Task) {
    if !process_text::expect(task.id()) {
        return;
    }
    // SAFETY: this thread is inside `oom_kill_process`, so it holds `oom_lock`.
    let state = unsafe { STATE.get() };
    if state.is_announced
        && ring::send(task.with_memory().describe(Tag::VICTIM, &mut state.process))
    {
        state.victims_sent += 1;
    } else {
        state.victims_dropped += 1;
    }
}

pub fn close(context: &impl EbpfContext) {
    if !is_ours() {
        return;
    }
    // SAFETY: `oom_kill_process` returns with `oom_lock` still held.
    let state = unsafe { STATE.get() };
    DECIDER.set(0);
    if !state.is_announced {
        warn!(context, "no room in the ring for a decision");
    } else if !ring::send(bytemuck::bytes_of(&Tag::VERDICT)) {
        // The agent then only waits for its deadline.
        warn!(context, "no room in the ring for the end of a decision");
    }
    match (state.victims_sent, state.victims_dropped) {
        (0, 1..) => ring::count(Dropped::Kills, 1),
        (_, dropped) => ring::count(Dropped::Victims, dropped),
    }
    debug!(
        context,
        "decision closed: {} victims sent, {} dropped", state.victims_sent, state.victims_dropped
    );
}

fn describe(oom_control: Address, record: &mut Framed<Decision, NAMES_BYTES>) -> &[u8] {
    let memcg = oom_control.follow(Field::OomMemcg);
    let chosen = Task(oom_control.follow(Field::OomChosen));
    let decision = &mut record.head;
    decision.tag = Tag::DECISION;
    decision.constraint = oom_control.read(Field::OomConstraint);
    decision.order = oom_control.read(Field::OomOrder);
    decision.boot_ns = boot_ns();
    decision.is_group_kill = has_oom_group(chosen.with_memory().memcg(), memcg).into();

    // Without a memcg, all of these read as zeros.
    cgroup::describe(
        memcg.follow(Field::MemcgCgroup),
        &mut decision.cgroup,
        &mut record.tail,
    );
    decision.memory = cgroup::counter(memcg.member(Field::MemcgMemory));
    decision.swap = cgroup::counter(match decision.cgroup.is_v1 {
        0 => memcg.member(Field::MemcgSwap),
        _ => memcg.member(Field::MemcgMemsw),
    });

    let nodes = match decision.constraint {
        CONSTRAINT_MEMORY_POLICY => oom_control.follow(Field::OomNodemask),
        _ => Task::current().0.member(Field::TaskMemsAllowed),
    };
    let mask = bytemuck::bytes_of_mut(&mut decision.numa_nodes);
    let len = bounded(layout(Field::NodemaskSize) as usize, mask.len());
    nodes.copy_to(&mut mask[..len]);

    record.bytes(record.head.cgroup.names_len as usize)
}

/// Whether a memcg from the victim's up to `domain` has `memory.oom.group` set.
fn has_oom_group(mut memcg: Address, domain: Address) -> bool {
    for _ in 0..MAX_GROUP_LEVELS {
        if memcg.read::<u8>(Field::MemcgOomGroup) != 0 {
            return true;
        }
        if memcg == domain || memcg.is_null() {
            break;
        }
        memcg = memcg.follow(Field::MemcgParent);
    }
    false
}

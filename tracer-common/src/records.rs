//! Every record starts with its `Tag`. Some are followed by bytes of varying length.
//!
//! The kernel decides under one lock, so the records of two decisions never interleave:
//! `Decision`, the trigger, `Sweep`, `Trail`, the victims, `Verdict`. Only `Text`, `Signal`,
//! `Refusal`, `Exit`, `LastWords` and `CgroupEnd` come at any time.

use bytemuck::{Pod, Zeroable};

/// The most of a command line that is read, and the size of a piece of the environment.
pub const MAX_TEXT: usize = 4096;
/// The most of an environment that is searched for the allowed variables.
pub const MAX_ENVIRONMENT: usize = 16 * MAX_TEXT;
/// Of a deeper cgroup, the ancestor at this depth is named.
pub const MAX_CGROUP_DEPTH: usize = 16;
pub const TRAIL_POINTS: usize = 64;
/// A limit of this many pages or more is none: the kernel's own is `LONG_MAX / PAGE_SIZE`.
pub const NO_LIMIT: u64 = 1 << 46;

#[repr(transparent)]
#[derive(Debug, Clone, Copy, PartialEq, Eq, Pod, Zeroable)]
pub struct Tag(u32);

impl Tag {
    pub const DECISION: Self = Self(1);
    pub const TRIGGER: Self = Self(2);
    pub const SWEEP: Self = Self(3);
    pub const CANDIDATE: Self = Self(4);
    pub const TRAIL: Self = Self(5);
    pub const VICTIM: Self = Self(6);
    /// The decision has been carried out. The record is only its tag.
    pub const VERDICT: Self = Self(7);
    /// Of the current process: a trigger, or the sender of a signal.
    pub const TRIGGER_ARGUMENTS: Self = Self(8);
    pub const ENVIRONMENT: Self = Self(9);
    /// The last record of a dying process.
    pub const ARGUMENTS: Self = Self(10);
    pub const CGROUP_END: Self = Self(11);
    pub const SIGNAL: Self = Self(12);
    pub const SENDER: Self = Self(13);
    pub const REFUSAL: Self = Self(14);
    pub const EXIT: Self = Self(15);
    pub const LAST_WORDS: Self = Self(16);
}

/// Indices of the counters of what found no room in the ring.
#[derive(Debug, Clone, Copy)]
pub enum Dropped {
    Kills,
    Victims,
    Details,
    Signals,
    Exits,
}

impl Dropped {
    pub const COUNT: u32 = 5;
}

/// A cgroup. Its names follow the record, innermost first, each ending in a NUL.
#[repr(C)]
#[derive(Debug, Clone, Copy, Pod, Zeroable)]
pub struct Cgroup {
    pub id: u64,
    pub names_len: u32,
    /// The innermost names are missing.
    pub is_cut: u16,
    pub is_v1: u16,
}

/// The kernel is about to kill. Followed by the names of `cgroup`.
#[repr(C)]
#[derive(Debug, Clone, Copy, Pod, Zeroable)]
pub struct Decision {
    pub tag: Tag,
    /// The kernel's `enum oom_constraint`.
    pub constraint: u32,
    /// The order of the allocation, or -1 for sysrq-f.
    pub order: i32,
    pub is_group_kill: u32,
    pub boot_ns: u64,
    /// The cgroup whose limit was hit. Its id is 0 when none was.
    pub cgroup: Cgroup,
    pub memory: Counter,
    /// On cgroup v1, memory and swap together.
    pub swap: Counter,
    pub numa_nodes: [u64; 16],
}

/// In pages.
#[repr(C)]
#[derive(Debug, Clone, Copy, Pod, Zeroable)]
pub struct Counter {
    pub usage: u64,
    pub limit: u64,
    pub peak: u64,
}

/// Pids are reused; a pid with its start time is not.
#[repr(C)]
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Pod, Zeroable)]
pub struct ProcessId {
    pub start_boot_ns: u64,
    pub pid: u64,
}

/// A trigger, a candidate, a victim or a sender. Followed by the names of `cgroup`.
#[repr(C)]
#[derive(Debug, Clone, Copy, Pod, Zeroable)]
pub struct Process {
    pub tag: Tag,
    pub tid: u32,
    pub id: ProcessId,
    pub ns_pid: u32,
    pub parent_pid: u32,
    pub uid: u32,
    pub oom_score_adj: i32,
    pub comm: [u8; 16],
    /// Equal for processes that share their memory, and 0 for a kernel thread.
    pub mm: u64,
    pub rss: Rss,
    pub cgroup: Cgroup,
}

/// In pages, without what the CPUs have not yet added.
#[repr(C)]
#[derive(Debug, Clone, Copy, Pod, Zeroable)]
pub struct Rss {
    pub file: u64,
    pub anon: u64,
    pub swap: u64,
    pub shmem: u64,
}

/// All that the kernel weighed. Followed by a `Process` for each of the larger ones.
#[repr(C)]
#[derive(Debug, Clone, Copy, Pod, Zeroable)]
pub struct Sweep {
    pub tag: Tag,
    pub processes: u32,
    pub anon_pages: u64,
}

/// The flight recorder of one cgroup: a ring of its latest changes in usage.
#[repr(C)]
#[derive(Debug, Clone, Copy, Pod, Zeroable)]
pub struct Trail {
    pub tag: Tag,
    /// How many points were ever written.
    pub written: u32,
    /// Tells this cgroup from another that had the same slot.
    pub serial: u64,
    pub latest_boot_ns: u64,
    pub latest_pages: u64,
    pub points: [TrailPoint; TRAIL_POINTS],
}

#[repr(C)]
#[derive(Debug, Clone, Copy, Pod, Zeroable)]
pub struct TrailPoint {
    /// Since the point before.
    pub gap_ms: u32,
    pub pages: u32,
}

/// Arguments, or a piece of an environment. Followed by the bytes, unless they were unreadable.
#[repr(C)]
#[derive(Debug, Clone, Copy, Pod, Zeroable)]
pub struct Text {
    pub tag: Tag,
    /// Where these bytes start in the whole.
    pub offset: u32,
    pub whole_len: u64,
    pub process: ProcessId,
}

/// A memory cgroup was removed. Followed by its names.
#[repr(C)]
#[derive(Debug, Clone, Copy, Pod, Zeroable)]
pub struct CgroupEnd {
    pub tag: Tag,
    pub padding: u32,
    pub boot_ns: u64,
    pub memory: Counter,
    pub cgroup: Cgroup,
}

/// A signal that no decision of the kernel's is behind. Comes twice: followed by the `Process` that
/// sent it, and then by its victim.
#[repr(C)]
#[derive(Debug, Clone, Copy, Pod, Zeroable)]
pub struct Signal {
    pub tag: Tag,
    /// Or else it is SIGTERM.
    pub is_sigkill: u8,
    pub means: Means,
    pub is_to_descendant: u8,
    pub sender_kind: SenderKind,
    pub boot_ns: u64,
    pub sender: ProcessId,
}

/// How a signal was sent.
#[repr(transparent)]
#[derive(Debug, Clone, Copy, PartialEq, Eq, Pod, Zeroable)]
pub struct Means(u8);

impl Means {
    pub const SYSTEM_CALL: Self = Self(0);
    /// The sender is only the process that the kernel was running for.
    pub const KERNEL: Self = Self(1);
    /// The kernel sent it in the sender's name, as it does for a write to `cgroup.kill`.
    pub const ON_BEHALF: Self = Self(2);
}

/// How sure it is that a sender kills for memory, which decides how much room its signals get.
#[repr(transparent)]
#[derive(Debug, Clone, Copy, PartialEq, Eq, Pod, Zeroable)]
pub struct SenderKind(u8);

impl SenderKind {
    pub const ANYONE: Self = Self(0);
    /// It has a killer's name, which any process can take.
    pub const NAMED_KILLER: Self = Self(1);
    /// It runs in a killer's own cgroup, which only root can join.
    pub const KILLER_UNIT: Self = Self(2);
}

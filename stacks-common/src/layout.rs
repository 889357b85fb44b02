//! Where the kernel and CPython keep things. The agent finds out, and tells the probes.

use bytemuck::{Pod, Zeroable};

/// An index into the table of values from the kernel's BTF. Most are offsets.
#[derive(Debug, Clone, Copy)]
pub enum Field {
    OomChosen,
    TaskTgid,
    TaskLeader,
    TaskStart,
    TaskExecs,
    TaskMm,
    TaskSignal,
    TaskCgroups,
    TaskStack,
    TaskThreadPointer,
    /// The size of `pt_regs`, and the offsets in it.
    RegistersBytes,
    InstructionPointer,
    StackPointer,
    FramePointer,
    /// Only arm64 has one.
    LinkRegister,
    SignalExitCode,
    MmCodeStart,
    MmCodeEnd,
    MmExecutable,
    FileInode,
    InodeNumber,
    VmaMm,
    VmaStart,
    VmaPageOffset,
    VmaAnon,
    /// `index` follows it.
    FolioMapping,
    FolioOrder,
    /// The number of the bit `PG_head`.
    HeadFlag,
    /// The offset of the memcg in a `css_set`.
    SetMemcg,
    MemcgCgroup,
    MemcgParent,
    MemcgId,
    MemcgSerial,
    MemcgFlags,
    MemcgUsage,
    MemcgMax,
    MemcgHigh,
    CgroupNode,
    NodeId,
}

impl Field {
    pub const COUNT: usize = Self::NodeId as usize + 1;
}

/// An executable in one cgroup. What a process claims about its runtime reaches no other cgroup.
#[repr(C)]
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Pod, Zeroable)]
pub struct Executable {
    pub cgroup_id: u64,
    pub inode: u64,
    pub code_bytes: u64,
}

/// How to take the stacks of an executable's processes.
#[repr(C)]
#[derive(Debug, Clone, Copy, PartialEq, Pod, Zeroable)]
pub struct Runtime {
    pub kind: RuntimeKind,
    pub python: PythonLayout,
}

#[repr(transparent)]
#[derive(Debug, Clone, Copy, PartialEq, Pod, Zeroable)]
pub struct RuntimeKind(u32);

impl RuntimeKind {
    /// The agent has not looked at it yet.
    pub const UNKNOWN: Self = Self(0);
    pub const NATIVE: Self = Self(1);
    pub const PYTHON: Self = Self(2);
    /// Its stacks would mislead, so none are taken.
    pub const OPAQUE: Self = Self(3);
}

/// The value of an offset that a version of CPython does not have.
pub const ABSENT: i32 = -1;

/// Offsets in the structs of one version of CPython.
#[repr(C)]
#[derive(Debug, Clone, Copy, PartialEq, Pod, Zeroable)]
pub struct PythonLayout {
    /// Where to look for the thread's state, from the thread pointer, and how far apart.
    pub search_start: i32,
    pub search_stride: i32,
    /// `search_start` is the place of a pointer to where to look.
    pub is_search_indirect: i32,
    /// How far below the thread pointer a thread's id, which is an address, can be.
    pub max_thread_distance: i32,
    pub state_thread_id: i32,
    pub state_frame: i32,
    /// In 3.11 and 3.12, `state_frame` leads to a struct that has the frame at this offset.
    pub cframe_frame: i32,
    pub frame_previous: i32,
    pub frame_code: i32,
    pub frame_instruction: i32,
    pub frame_owner: i32,
    /// Free-threaded builds from 3.14 give each thread a copy of the bytecode.
    pub frame_copy_index: i32,
    pub code_copies: i32,
    pub code_name: i32,
    pub code_file: i32,
    pub code_first_line: i32,
    pub code_line_table: i32,
    /// Absent before 3.11, where the instruction is a number and not a pointer.
    pub code_bytecode: i32,
    /// The size of an object's header. The length of a `str` or a `bytes` follows it.
    pub object_header: i32,
    /// The first bit of `kind` in the state of a `str`.
    pub str_kind_bit: i32,
    pub str_ascii_text: i32,
    pub str_wide_text: i32,
    /// For the agent: the minor version, which says how to read a line table.
    pub minor: i32,
}

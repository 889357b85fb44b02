//! The records that cross the ring buffer. Each starts with its tag.

use bytemuck::{Pod, Zeroable};

use crate::{Executable, MAX_BLOCKS, PAGE_BYTES, RuntimeKind, SLOTS};

pub const MAX_PYTHON_FRAMES: usize = 48;
pub const MAX_NATIVE_FRAMES: usize = 32;
/// Of a function's or a file's name. A longer one keeps its end.
pub const MAX_NAME_BYTES: usize = 256;
pub const MAX_LINE_TABLE_BYTES: usize = 4096;
/// A native stack is copied from the start of the stack pointer's page.
#[expect(clippy::cast_possible_truncation, reason = "a page is small")]
pub const MAX_STACK_BYTES: usize = 5 * PAGE_BYTES as usize;

#[repr(transparent)]
#[derive(Debug, Clone, Copy, PartialEq, Pod, Zeroable)]
pub struct Tag(u32);

impl Tag {
    /// A `Sample` of a new page.
    pub const PAGE: Self = Self(1);
    /// A `Sample` of the allocation that made the kernel kill.
    pub const FAILED_ALLOCATION: Self = Self(2);
    /// A `Census` of the chosen victim's table, when the kernel decides to kill.
    pub const DECISION: Self = Self(3);
    /// A `Census` by a process that takes a SIGKILL, which also tries its own addresses.
    pub const DEATH: Self = Self(4);
    /// A `Census` that the agent asked for.
    pub const REQUEST: Self = Self(5);
}

/// An address space: a process, from one `exec` to the next.
#[repr(C)]
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Pod, Zeroable)]
pub struct Owner {
    pub pid: u32,
    /// Changes with the process's start time, and with each `exec`.
    pub generation: u32,
}

/// A stack. For Python, each frame's name, file and line table follow this record. For native
/// code, a copy of the stack does.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Sample {
    pub tag: Tag,
    pub table: u32,
    pub owner: Owner,
    pub start_boot_ns: u64,
    pub boot_ns: u64,
    pub executable: Executable,
    pub placement: Placement,
    pub runtime: RuntimeKind,
    /// The version of Python if the stack is of Python frames, or else 0.
    pub python_minor: u32,
    pub frame_count: u32,
    /// There were more Python frames.
    pub is_cut: u32,
    /// If it is not 0, a thread without Python frames took the page. The Python frames are then the main
    /// thread's, and take this many bytes. The copy of the native stack follows them.
    pub main_thread_bytes: u64,
    pub stack_pointer: u64,
    pub frame_pointer: u64,
    pub link_register: u64,
    /// The instruction pointer, and then the return addresses that frame pointers lead to.
    pub addresses: [u64; MAX_NATIVE_FRAMES],
    pub python: [PythonFrame; MAX_PYTHON_FRAMES],
}

/// The slots that a sample took. A huge page can take several.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Placement {
    pub first_block: u64,
    pub id: u32,
    /// The page is of shared memory or of a tmpfs file, and not of a heap or a stack.
    pub is_shared: u32,
    /// For each block from the first, its slot or `NO_SLOT`.
    pub slots: [u16; MAX_BLOCKS],
    /// The chunk at the start of the page's mapping, if glibc's allocator made the mapping for one.
    pub chunk_start: u64,
    /// 0 if there is none.
    pub chunk_bytes: u64,
}

pub const NO_SLOT: u16 = u16::MAX;

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct PythonFrame {
    /// An offset in the bytecode. Python 3.10 counts pairs of bytes.
    pub instruction: i32,
    pub first_line: i32,
    pub name: PythonText,
    pub file: PythonText,
    pub line_table_len: u32,
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct PythonText {
    pub len: u16,
    /// The bytes in each character: 1, 2 or 4.
    pub width: u16,
}

/// Which of a table's samples are still in memory.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Census {
    pub tag: Tag,
    pub table: u32,
    /// The victim, unless the agent asked.
    pub owner: Owner,
    pub boot_ns: u64,
    pub threshold: u64,
    pub findings: [Finding; SLOTS],
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Finding {
    /// That of the sample in the slot, with `NO_ADDRESS` if it applies. 0 is an empty slot.
    pub id: u32,
    /// 0 if the folio is still in the same use.
    pub folio_change: u16,
    /// 0 if the address was tried and could be read.
    pub read_error: u16,
}

/// In an id: only the folio can tell whether the page is still there. It is a page of a file, or
/// `mremap` has moved it and its address is now another's.
pub const NO_ADDRESS: u32 = 1 << 31;

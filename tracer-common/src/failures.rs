//! The records of a process that exits, and of the memory that it was refused.

use bytemuck::{Pod, Zeroable};

use crate::records::{Rss, Tag};

/// The most of a refused process's command line that is kept.
pub const REFUSED_ARGUMENTS: usize = 512;

/// What would not give a process more memory.
#[repr(transparent)]
#[derive(Debug, Clone, Copy, PartialEq, Eq, Pod, Zeroable)]
pub struct Refuser(u32);

impl Refuser {
    /// `RLIMIT_AS`.
    pub const ADDRESS_SPACE: Self = Self(1);
    /// `RLIMIT_DATA`.
    pub const DATA: Self = Self(2);
    /// Or else `vm.max_map_count`.
    pub const OVERCOMMIT: Self = Self(3);
    /// The size of a tmpfs.
    pub const TMPFS: Self = Self(4);
}

/// A process failed soon after it was refused memory. Followed by its `Exit`.
#[repr(C)]
#[derive(Debug, Clone, Copy, Pod, Zeroable)]
pub struct Refusal {
    pub tag: Tag,
    pub padding: u32,
    pub by: Refuser,
    /// Of the whole command line. It is 0 if that could not be read.
    pub arguments_len: u32,
    pub boot_ns: u64,
    pub asked_pages: u64,
    /// What already counted against a resource limit.
    pub used_pages: u64,
    /// A resource limit in bytes, or the size of a tmpfs in pages.
    pub limit: u64,
    pub rss: Rss,
    pub arguments: [u8; REFUSED_ARGUMENTS],
}

/// A process exited that was started from outside its cgroup, or was large, or was refused memory. Followed by its `Process`.
#[repr(C)]
#[derive(Debug, Clone, Copy, Pod, Zeroable)]
pub struct Exit {
    pub tag: Tag,
    /// As `wait` gives it.
    pub status: u32,
    pub boot_ns: u64,
    pub parent: Parent,
    /// Its parent is not `INSIDE`, and it was sent a signal to stop.
    pub was_stopped: u32,
}

/// Who has started a process.
#[repr(transparent)]
#[derive(Debug, Clone, Copy, PartialEq, Eq, Pod, Zeroable)]
pub struct Parent(u32);

impl Parent {
    /// A process in its own memory cgroup.
    pub const INSIDE: Self = Self(0);
    /// A process in another, such as systemd or a container's shim.
    pub const OUTSIDE: Self = Self(1);
    /// slurmstepd, wherever that is.
    pub const SLURM_STEP_DAEMON: Self = Self(2);
}

/// The addresses of the counters to read in a process as it ends, or 0.
pub type CounterAddresses = [u64; 4];

/// A process is ending whose runtime has a limit of its own, and its memory is still there.
#[repr(C)]
#[derive(Debug, Clone, Copy, Pod, Zeroable)]
pub struct LastWords {
    pub tag: Tag,
    pub pid: u32,
    pub boot_ns: u64,
    pub anon_pages: u64,
    /// As `wait` gives it.
    pub status: u32,
    pub padding: u32,
    /// What was at each of its `CounterAddresses`.
    pub counters: [u32; 4],
}

//! The record of a process that failed without being killed for memory.

use bytemuck::{Pod, Zeroable};

use crate::records::{Rss, Tag};

/// The most of a refused process's command line that is kept.
pub const REFUSED_ARGUMENTS: usize = 512;

/// What would not give a process more memory.
#[repr(transparent)]
#[derive(Debug, Clone, Copy, PartialEq, Eq, Pod, Zeroable)]
pub struct Refuser(u32);

impl Refuser {
    /// Nothing did. The process is a task of Slurm's, whose every failure is sent.
    pub const NONE: Self = Self(0);
    /// `RLIMIT_AS`.
    pub const ADDRESS_SPACE: Self = Self(1);
    /// `RLIMIT_DATA`.
    pub const DATA: Self = Self(2);
    /// Or else `vm.max_map_count`.
    pub const OVERCOMMIT: Self = Self(3);
    /// The size of a tmpfs.
    pub const TMPFS: Self = Self(4);
}

#[repr(C)]
#[derive(Debug, Clone, Copy, Pod, Zeroable)]
pub struct Refusal {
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

/// A process exited with an error or of a signal. Followed by its `Process`.
#[repr(C)]
#[derive(Debug, Clone, Copy, Pod, Zeroable)]
pub struct Failure {
    pub tag: Tag,
    /// As `wait` gives it.
    pub status: u32,
    pub boot_ns: u64,
    pub refusal: Refusal,
}

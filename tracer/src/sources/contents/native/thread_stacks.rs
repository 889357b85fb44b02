//! Tells the stacks of threads from other memory. A C library keeps each thread's descriptor at the
//! top of its stack, and that descriptor points to itself.

use std::collections::HashMap;

use crate::host::Procfs;
use crate::sources::contents::process::{Region, RegionKind, Target};

/// How far below the top of a stack its descriptor starts, at most.
const DESCRIPTOR_REACH: u64 = 4096;
/// Where no mapping marks a stack's end, it is looked for this far above an address.
const MAX_DEPTH: u64 = 1 << 20;
/// The stacks of fewer threads are not worth that search.
const MANY_THREADS: u32 = 16;
/// What glibc has after the head of a thread's empty list of robust mutexes.
const FUTEX_OFFSET: u64 = (-32i64).cast_unsigned();

pub struct ThreadStacks<'a> {
    target: &'a Target,
    has_many_threads: bool,
    /// Whether there is a descriptor below each of these addresses.
    tops: HashMap<u64, bool>,
}

impl<'a> ThreadStacks<'a> {
    pub fn new(target: &'a Target) -> Self {
        let threads = Procfs::own().stat(target.pid).and_then(|stat| stat.threads);
        Self {
            target,
            has_many_threads: threads >= Some(MANY_THREADS),
            tops: HashMap::new(),
        }
    }

    pub fn is_stack_by_its_guard(&mut self, region: &Region) -> bool {
        region.kind == RegionKind::MainStack
            || region.kind == RegionKind::Guarded && self.is_top(region.addresses.end, |_| true)
    }

    /// From glibc 2.42 on Linux 6.13, a guard is no mapping of its own, and many stacks are one
    /// mapping. Each still ends where its pages in RAM do.
    pub fn is_below_a_descriptor(&mut self, address: u64) -> bool {
        let memory = &self.target.memory;
        let page_bytes = memory.presence.page_bytes;
        let is_present = |address| {
            let (window, page) = memory.presence.around(address);
            window.present & page != 0
        };
        let is_glibcs =
            |own| memory.word(own + 16) == Some(own) || memory.word(own + 8) == Some(FUTEX_OFFSET);
        let first = address / page_bytes + 1;
        let mut ends = (first..first + MAX_DEPTH / page_bytes).map(|page| page * page_bytes);
        self.has_many_threads
            && (ends.find(|&end| !is_present(end))).is_some_and(|top| self.is_top(top, is_glibcs))
    }

    /// `is_descriptor` is asked about each word that holds its own address.
    fn is_top(&mut self, top: u64, is_descriptor: impl Fn(u64) -> bool) -> bool {
        let memory = &self.target.memory;
        *self.tops.entry(top).or_insert_with(|| {
            let mut words = (top.saturating_sub(DESCRIPTOR_REACH)..top).step_by(8);
            words.any(|own| memory.word(own) == Some(own) && is_descriptor(own))
        })
    }
}

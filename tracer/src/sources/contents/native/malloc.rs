//! The chunks in the heaps of glibc's allocator.
//!
//! A chunk starts with two words: the size of the chunk before it, if that is free, and its own size
//! with flags. Whether a chunk is in use is a flag of the next one.

use std::collections::HashSet;
use std::ops::Range;

use super::arenas::{Arenas, chunk_bytes};
use crate::sources::contents::process::{Blocks, Memory, Target, Walker};

pub const HEADER_BYTES: u64 = 16;
const MIN_CHUNK_BYTES: u64 = 32;
/// A larger size is believed only of a chunk that follows a known one. By default such a chunk gets a
/// mapping of its own.
const MAX_SCANNED_CHUNK_BYTES: u64 = 128 << 10;
const PREVIOUS_IN_USE: u64 = 1;
pub const IS_MAPPED: u64 = 2;

pub enum Chunk {
    Free,
    /// The block that `malloc` gave out, if its bounds were found.
    InUse(Option<Range<u64>>),
}

pub struct Malloc<'a> {
    chunks: Chunks<'a>,
    arenas: Arenas,
    walker: Walker,
    /// The starts of the chunks that the arenas list as free.
    listed: HashSet<u64>,
}

impl<'a> Malloc<'a> {
    pub fn new(target: &'a Target) -> Self {
        let mut arenas = Arenas::find(target);
        let (mut walker, mut listed) = (Walker::default(), HashSet::new());
        for chunk in std::mem::take(&mut arenas.large_free_chunks) {
            listed.insert(chunk.start);
            walker.add(chunk);
        }
        Self {
            chunks: Chunks(&target.memory),
            arenas,
            walker,
            listed,
        }
    }

    pub fn arenas(&self) -> u64 {
        self.arenas.count
    }

    /// `None` outside the heaps. A chunk whose start is out of reach is large, and so would be listed
    /// if it were free.
    pub fn chunk_over(&mut self, address: u64) -> Option<Chunk> {
        let heap = self.arenas.heap_of(address)?;
        Some(match self.walker.block_over(&self.chunks, heap, address) {
            Some(chunk) if self.listed.contains(&chunk.start) => Chunk::Free,
            Some(chunk) if chunk.end == heap.end || self.chunks.is_free(&chunk) => Chunk::Free,
            chunk => Chunk::InUse(chunk.map(|chunk| chunk.start + HEADER_BYTES..chunk.end + 8)),
        })
    }
}

struct Chunks<'a>(&'a Memory);

impl Chunks<'_> {
    fn is_free(&self, chunk: &Range<u64>) -> bool {
        (self.0.word(chunk.end + 8)).is_some_and(|size| size & PREVIOUS_IN_USE == 0)
    }
}

impl Blocks for Chunks<'_> {
    const ALIGNMENT: u64 = 16;
    const LONGEST_SCAN: u64 = 2 * MAX_SCANNED_CHUNK_BYTES;

    fn size_at(&self, start: u64) -> Option<u64> {
        let bytes = chunk_bytes(self.0, start).filter(|&bytes| bytes >= MIN_CHUNK_BYTES)?;
        (self.0.word(start + 8)? & IS_MAPPED == 0).then_some(bytes)
    }

    /// An array of small numbers has valid sizes too. But after a free chunk its size is repeated, and
    /// no two chunks in a row are free. The stale headers in a merged chunk have the merged size.
    fn is_credible(&self, start: u64, bytes: u64) -> bool {
        let follows_free = self.is_free(&(start..start));
        let least = bytes + u64::from(follows_free);
        bytes <= MAX_SCANNED_CHUNK_BYTES
            && (!self.is_free(&(start..start + bytes))
                || (self.0.size(start + bytes)).is_some_and(|size| size >= least && size % 16 == 0))
    }
}

//! What any process has: the stacks of its threads, and the heap of its C library.

mod arenas;
mod malloc;
mod mapped_chunks;
mod thread_names;
mod thread_stacks;

use std::ops::Range;

use self::malloc::{Chunk, Malloc};
use self::mapped_chunks::MappedChunks;
use self::thread_stacks::ThreadStacks;
use super::heap::Heap;
use super::process::{RegionKind, Space, Target};
use super::tally::{CENSUS, Sample, Tally};
use crate::event::{Item, ItemKind};

/// The name of the items that are glibc's allocator's.
pub const MALLOC: &str = "malloc";

/// Counts all that a runtime has not taken out of the space.
pub fn count(target: &Target, space: &Space, heap: Option<&dyn Heap>, tally: &mut Tally) {
    let (mut stacks, mut malloc) = (ThreadStacks::new(target), Malloc::new(target));
    let mut mapped = MappedChunks::new(target);
    let in_use = |block: Option<Range<u64>>| {
        let object = (heap.zip(block.as_ref())).and_then(|(heap, block)| heap.name_block(block));
        let bytes = block.map(|block| block.end - block.start);
        object.unwrap_or_else(|| Sample::named(ItemKind::Blocks, MALLOC, bytes))
    };
    let (samples, weight) = space.sample(&target.memory, CENSUS, |address| {
        let Some(region) = target.regions.at(address) else {
            return Sample::UNNAMED;
        };
        if stacks.is_stack_by_its_guard(region) {
            return Sample::of_kind(ItemKind::Threads);
        }
        if let Some(object) = heap.and_then(|heap| heap.name_address(address)) {
            return object;
        }
        match malloc.chunk_over(address) {
            Some(Chunk::Free) => Sample::named(ItemKind::Free, MALLOC, None),
            Some(Chunk::InUse(block)) => in_use(block),
            None if let Some(block) = mapped.block_over(address) => in_use(Some(block)),
            None if region.kind == RegionKind::Code => {
                Sample::named(ItemKind::Runtime, "compiled code", None)
            }
            None if stacks.is_below_a_descriptor(address) => Sample::of_kind(ItemKind::Threads),
            None => Sample::UNNAMED,
        }
    });
    tally.add_samples(samples, weight);
    if let Some(free) = tally.first_of(&ItemKind::Free, Some(MALLOC)) {
        free.count = Some(malloc.arenas());
    }
    name_threads(target.pid, tally);
}

/// Nothing ties a stack to its thread, so each thread gets an equal part.
fn name_threads(pid: u32, tally: &mut Tally) -> Option<()> {
    let all = tally.first_of(&ItemKind::Threads, None)?;
    let names = thread_names::read(pid)?;
    all.count = Some(names.threads);
    let (pattern, count) = names.commonest?;
    let bytes = all.bytes / names.threads * count;
    (all.bytes, all.count) = (all.bytes - bytes, Some(names.threads - count));
    tally.add(Item {
        count: Some(count),
        ..Item::new(ItemKind::Threads, Some(&pattern), bytes)
    });
    Some(())
}

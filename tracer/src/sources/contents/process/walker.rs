//! Finds the block that lies over an address, in a heap whose blocks follow each other and start with
//! a header that gives their size.
//!
//! Scanning back finds a header soon where blocks are small, and hopping forward from a known block
//! does where they are large. So it takes turns, each time with a longer reach.

use std::collections::BTreeMap;
use std::ops::Range;

const FIRST_REACH: u64 = 1024;
const MAX_KNOWN: usize = 16_384;
const FIRST_HOPS: u64 = 4;
/// A header that was found by scanning counts only if this many more follow it.
const CHAIN: usize = 3;

pub trait Blocks {
    /// Of a block's start.
    const ALIGNMENT: u64;
    const LONGEST_SCAN: u64;

    /// `None` if there is no valid header.
    fn size_at(&self, start: u64) -> Option<u64>;

    /// Whether a valid header may be believed where data could look the same.
    fn is_credible(&self, _start: u64, _size: u64) -> bool {
        true
    }
}

/// The blocks that are known so far, from start to end.
#[derive(Default)]
pub struct Walker(BTreeMap<u64, u64>);

impl Walker {
    pub fn add(&mut self, block: Range<u64>) {
        self.0.insert(block.start, block.end);
    }

    /// A block is expected at the start of `heap`, and none may pass its end.
    pub fn block_over<B: Blocks>(
        &mut self,
        blocks: &B,
        heap: &Range<u64>,
        address: u64,
    ) -> Option<Range<u64>> {
        let known = self
            .0
            .range(heap.start..=address.max(heap.start))
            .next_back();
        let mut last = known.map_or(heap.start..heap.start, |(&start, &end)| start..end);
        let (mut scanned, mut reach, mut hops) = (address + 1, FIRST_REACH, FIRST_HOPS);
        while !last.contains(&address) && reach <= B::LONGEST_SCAN {
            // The earliest header is the best: hopping from it passes over any stale ones.
            let from = address.saturating_sub(reach).max(last.end);
            let starts =
                std::iter::successors(Some(from.next_multiple_of(B::ALIGNMENT)), |start| {
                    Some(start + B::ALIGNMENT)
                });
            let mut starts = starts.take_while(|&start| start < scanned);
            let is_known = |start| start == last.end && blocks.size_at(start).is_some();
            match starts.find(|&start| is_known(start) || starts_chain(blocks, heap, start)) {
                Some(start) => {
                    let reached = hop(blocks, heap, start..start, address, reach);
                    last = if reached.is_empty() { last } else { reached };
                }
                None => last = hop(blocks, heap, last, address, hops),
            }
            (scanned, reach, hops) = (from, 4 * reach, 2 * hops);
        }
        let room = if last.end - last.start < FIRST_REACH {
            MAX_KNOWN / 2
        } else {
            MAX_KNOWN
        };
        if !last.is_empty() && self.0.len() < room {
            self.add(last.clone());
        }
        Some(last).filter(|block| block.contains(&address))
    }
}

fn block_at(blocks: &impl Blocks, heap: &Range<u64>, start: u64) -> Option<Range<u64>> {
    let end = start.checked_add(blocks.size_at(start)?)?;
    (start < end && end <= heap.end).then_some(start..end)
}

/// The last block that so many hops reach on the way to `address`.
fn hop(
    blocks: &impl Blocks,
    heap: &Range<u64>,
    mut last: Range<u64>,
    address: u64,
    hops: u64,
) -> Range<u64> {
    for _ in 0..hops {
        match (last.end <= address).then(|| block_at(blocks, heap, last.end)) {
            Some(Some(next)) => last = next,
            _ => break,
        }
    }
    last
}

fn starts_chain(blocks: &impl Blocks, heap: &Range<u64>, start: u64) -> bool {
    let Some(first) = block_at(blocks, heap, start) else {
        return false;
    };
    let next = |end| {
        if end == heap.end {
            Some(end)
        } else {
            block_at(blocks, heap, end).map(|block| block.end)
        }
    };
    blocks.is_credible(start, first.end - start)
        && (0..CHAIN).try_fold(first.end, |end, _| next(end)).is_some()
}

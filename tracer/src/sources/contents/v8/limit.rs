//! The limit on V8's old generation. V8 exports no offset for it, so it is found by its neighbours.

use std::collections::BTreeMap;

use super::pages::{self, Age, Page};
use crate::format::MIB;
use crate::sources::contents::process::{Memory, Target};

const HEAP_BYTES: u64 = 4096;
const LIMITS_BYTES: u64 = 512;
const LEAST_LIMIT: u64 = 4 * MIB;

/// The limit, and how much of it is in use.
pub fn node_heap(target: &Target) -> Option<(u64, u64)> {
    target.library(&["libnode.so", "node"])?;
    let (memory, (heap, used)) = (&target.memory, largest_heap(&pages::all(target))?);
    // From Node 26 the limits are in a record of their own, which starts with its heap.
    let pointers = (heap..heap + HEAP_BYTES).step_by(8);
    let records = pointers.filter_map(|it| memory.pointer(it));
    let mut records = records.filter(|&record| memory.word(record) == Some(heap));
    let limit = limit_in(memory, heap).or_else(|| records.find_map(|it| limit_in(memory, it)));
    Some((limit?, used))
}

/// Two other limits follow it: the least of all memory, which is 0, and the most, which is twice as much.
fn limit_in(memory: &Memory, record: u64) -> Option<u64> {
    (record..record + LIMITS_BYTES)
        .step_by(8)
        .find_map(|address| {
            let [old, least, most] = memory.read::<[u64; 3]>(address)?;
            (old >= LEAST_LIMIT && least == 0 && old.checked_mul(2) == Some(most)).then_some(old)
        })
}

/// Its address, and the size of its old pages.
pub fn largest_heap(pages: &[Page]) -> Option<(u64, u64)> {
    let mut sizes = BTreeMap::<u64, u64>::new();
    for page in pages.iter().filter(|page| page.age == Age::Old) {
        *sizes.entry(page.heap).or_default() += page.addresses.end - page.addresses.start;
    }
    sizes.into_iter().max_by_key(|&(_, bytes)| bytes)
}

//! Names the object in a block of Python's own allocator, or of `malloc`.

use std::ops::Range;

use super::objects::Objects;
use crate::event::ItemKind;
use crate::sources::contents::tally::Sample;

const PYMALLOC: &str = "pymalloc";
/// The blocks of a pool follow its header.
const POOL_HEADER_BYTES: u64 = 48;
const MAX_SIZE_CLASS: u32 = 31;

/// `None` if the address is in no pool.
pub fn in_pool(objects: &Objects, address: u64) -> Option<Sample> {
    let (memory, pool_bytes) = (objects.memory, objects.layout.pool_bytes);
    let pool = address / pool_bytes * pool_bytes;
    let [size_class, used_end, last_start] = memory.read::<[u32; 3]>(pool + 36)?;
    let bytes = 16 * (u64::from(size_class) + 1);
    if size_class > MAX_SIZE_CLASS || u64::from(last_start) != pool_bytes - bytes {
        return None;
    }
    let offset =
        POOL_HEADER_BYTES + (address - pool).saturating_sub(POOL_HEADER_BYTES) / bytes * bytes;
    // A freed block keeps its type, so only the pool's list tells that it is free.
    let free = std::iter::successors(memory.pointer(pool + 8), |&block| memory.pointer(block));
    let is_free = memory.unsigned(pool)? == 0
        || offset >= u64::from(used_end.min(last_start + 1))
        || free.take(1024).any(|block| block == pool + offset);
    let block = pool + offset..pool + offset + bytes;
    Some(if is_free {
        Sample::named(ItemKind::Free, PYMALLOC, None)
    } else {
        in_block(objects, &block)
            .unwrap_or_else(|| Sample::named(ItemKind::Blocks, PYMALLOC, Some(bytes)))
    })
}

pub fn in_block(objects: &Objects, block: &Range<u64>) -> Option<Sample> {
    let (memory, bytes) = (objects.memory, block.end - block.start);
    let object = [0, 16, 32].into_iter().find_map(|before| {
        let class = objects.types.of(block.start + before)?;
        (class.bytes_before() == before && class.basic_size <= bytes).then_some(class)
    });
    if let Some(class) = object {
        return Some(Sample::named(
            ItemKind::Type,
            class.name.clone(),
            Some(bytes),
        ));
    }
    // The table of a dict starts with a count of 1 and its size, and that of a list with an object.
    let [first, second] = memory.read::<[u64; 2]>(block.start)?;
    let [slots, index_bytes, kind, ..] = second.to_le_bytes();
    let is_dict = first == 1
        && match objects.layout.minor {
            ..11 => second >= 8 && second.is_power_of_two(),
            _ => slots >= 3 && index_bytes.wrapping_sub(slots) <= 3 && kind <= 2,
        };
    let is_list = || {
        memory
            .pointer(block.start)
            .is_some_and(|it| objects.types.of(it).is_some())
    };
    let name = if is_dict {
        "dict"
    } else {
        is_list().then_some("list")?
    };
    Some(Sample::named(ItemKind::Type, name, None))
}

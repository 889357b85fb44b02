//! Which pages are sampled. The choice depends on the address and not on chance, so memory that is
//! freed and used again replaces its own sample.
//!
//! Address space is divided into blocks, and one page stands for each. A block has a rank, and is
//! sampled if that is below its cgroup's threshold.

pub const PAGE_BYTES: u64 = 4096;
pub const BLOCK_PAGES: u64 = 64;
pub const BLOCK_BYTES: u64 = BLOCK_PAGES * PAGE_BYTES;
/// The blocks in a huge page.
pub const MAX_BLOCKS: usize = 8;
/// The threshold at which every block is sampled.
pub const EVERY_BLOCK: u64 = 1 << 32;
/// How many samples a cgroup has when it is at its limit.
pub const SAMPLES_AT_LIMIT: u64 = 256;
/// Fewer samples than this say nothing about shares.
pub const MIN_SAMPLES: u32 = 8;

/// Each sampled cgroup has a table, which has a slot for each sample.
pub const TABLES: u32 = 256;
pub const SLOTS: usize = 512;

// Multiples of an irrational number spread more evenly than random numbers do.
const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
const ROOT_OF_2: u64 = 0x6a09_e667_f3bc_c909;
const ROOT_OF_3: u64 = 0xbb67_ae85_84ca_a73b;

/// The number of the page that stands for a block.
pub const fn sampled_page(block: u64) -> u64 {
    block * BLOCK_PAGES + (block.wrapping_mul(ROOT_OF_3) >> 58)
}

/// A page of shared memory has no address of its own, so each file is given a range of page numbers.
/// Otherwise the same pages of every file would be sampled.
pub const fn page_in_file(mapping: u64, index: u64) -> u64 {
    let huge_page = mapping.wrapping_mul(GOLDEN_RATIO) >> 32;
    (huge_page * MAX_BLOCKS as u64 * BLOCK_PAGES).wrapping_add(index)
}

/// Forked workers use the same addresses, so the pid is mixed in.
pub const fn rank(block: u64, pid: u32) -> u64 {
    salted(block, pid).wrapping_mul(GOLDEN_RATIO) >> 32
}

/// A number below 64 that spreads a process's blocks over a table.
pub const fn bucket(block: u64, pid: u32) -> u64 {
    salted(block, pid).wrapping_mul(ROOT_OF_2) >> 58
}

const fn salted(block: u64, pid: u32) -> u64 {
    block.wrapping_add((pid as u64).wrapping_mul(1_000_003))
}

/// Tells a folio's present use from its others: its `mapping` and its `index`, hashed.
pub const fn fingerprint(mapping: u64, index: u64) -> u16 {
    let mixed = mapping.wrapping_mul(ROOT_OF_2).wrapping_add(index);
    (mixed.wrapping_mul(GOLDEN_RATIO) >> 48) as u16
}

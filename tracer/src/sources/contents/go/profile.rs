//! Go's own heap profile. The linker turns it off in a program that could never read it.

use std::cmp::Reverse;

use super::module::Module;
use crate::event::{Item, ItemKind};
use crate::format::{leading_frame, whole};

/// Go samples one allocation in so many bytes, unless a program sets another rate.
const RATE: f64 = 512.0 * 1024.0;
const MAX_BUCKETS: usize = 50_000;
const MAX_NAMED: usize = 200;
const MAX_DEPTH: u64 = 1024;
const DEPTH_READ: u64 = 24;
/// The profile is a collection or two behind. If its total is further from that of the spans, it is
/// off or has another rate.
const CREDIBLE_RATIO: std::ops::Range<f64> = 0.2..2.0;
/// Fewer samples say too little.
const LEAST_BYTES: f64 = 8.0 * RATE;

// In a bucket, which counts the allocations of one size by one stack.
const NEXT: u64 = 8;
const KIND: u64 = 16;
const OBJECT_BYTES: u64 = 32;
const DEPTH: u64 = 40;
const STACK: u64 = 48;
const OF_MEMORY: u64 = 1;

struct Bucket {
    address: u64,
    depth: u64,
}

/// Shares out `bytes_in_use` among the lines that allocated what was in use at an earlier collection.
pub fn sites(module: &Module, bytes_in_use: f64) -> Option<Vec<Item>> {
    let memory = &module.target.memory;
    let list = |first| {
        let next = |bucket: &Bucket| Bucket::at(module, memory.pointer(bucket.address + NEXT)?);
        std::iter::successors(Bucket::at(module, first), next).take(MAX_BUCKETS)
    };
    let first = module
        .pointers()
        .map(|(_, value)| value)
        .find(|&it| list(it).nth(1).is_some())?;
    let mut buckets: Vec<_> = list(first)
        .filter_map(|it| Some((it.bytes_in_use(module)?, it)))
        .collect();
    let total: f64 = buckets.iter().map(|(bytes, _)| bytes).sum();
    if total < LEAST_BYTES || !CREDIBLE_RATIO.contains(&(total / bytes_in_use)) {
        return None;
    }
    buckets.sort_by_key(|(bytes, _)| Reverse(whole(*bytes)));
    buckets.truncate(MAX_NAMED);
    let stacks: Vec<_> = buckets
        .iter()
        .map(|(_, bucket)| bucket.stack(module))
        .collect();

    let mut sites = Vec::<Item>::new();
    for (mut frames, (bytes, _)) in module.frames(stacks.iter()).into_iter().zip(buckets) {
        let bytes = whole(bytes * bytes_in_use / total);
        frames.drain(..leading_frame(&frames));
        match sites
            .iter_mut()
            .find(|site| site.frames.first() == frames.first())
        {
            Some(site) => {
                let shared = site.frames.iter().zip(&frames).take_while(|(a, b)| a == b);
                site.frames.truncate(shared.count());
                site.bytes += bytes;
            }
            None => sites.push(Item {
                frames,
                ..Item::new(ItemKind::Site, None, bytes)
            }),
        }
    }
    Some(sites).filter(|sites| sites.iter().any(|site| !site.frames.is_empty()))
}

impl Bucket {
    fn at(module: &Module, address: u64) -> Option<Self> {
        let memory = &module.target.memory;
        memory
            .word(address + KIND)
            .filter(|&kind| kind == OF_MEMORY)?;
        let depth = memory
            .word(address + DEPTH)
            .filter(|&depth| depth <= MAX_DEPTH)?;
        let is_code = depth == 0 || module.text.contains(&memory.word(address + STACK)?);
        is_code.then_some(Self { address, depth })
    }

    /// The counts that follow the stack are those of the last finished cycle. Later ones have garbage.
    fn bytes_in_use(&self, module: &Module) -> Option<f64> {
        let memory = &module.target.memory;
        let [allocated, freed]: [u64; 2] = memory.read(self.address + STACK + 8 * self.depth)?;
        let sampled = allocated.checked_sub(freed).filter(|&count| count > 0)?;
        let bytes = memory
            .size(self.address + OBJECT_BYTES)
            .filter(|&bytes| bytes > 0)? as f64;
        Some(sampled as f64 * bytes / -(-bytes / RATE).exp_m1())
    }

    fn stack(&self, module: &Module) -> Vec<u64> {
        let calls = (0..self.depth.min(DEPTH_READ)).map(|index| self.address + STACK + 8 * index);
        calls
            .map_while(|at| module.target.memory.pointer(at))
            .collect()
    }
}

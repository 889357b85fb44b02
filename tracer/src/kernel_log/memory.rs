//! What the memory was made of: a cgroup's counters and statistics, or the node's `Mem-Info`.

use std::collections::BTreeMap;

use super::cursor::{Cursor, size_after};
use super::line::{Counter, Usage};
use crate::event::{Memory, Scope};

const CGROUP_KEYS: &[&str] = &[
    "anon",
    "file",
    "shmem",
    "sock",
    "kernel",
    "kernel_stack",
    "pagetables",
    "percpu",
    "slab",
    "slab_reclaimable",
    "slab_unreclaimable",
    "total_rss",
    "total_cache",
    "total_shmem",
];
const OLD_CGROUP_KEYS: &[&str] = &[
    "rss",
    "cache",
    "shmem",
    "active_file",
    "inactive_file",
    "unevictable",
];
const NODE_KEYS: &[&str] = &[
    "active_anon",
    "inactive_anon",
    "active_file",
    "inactive_file",
    "shmem",
    "slab_reclaimable",
    "slab_unreclaimable",
    "pagetables",
    "free",
];

#[derive(Debug, Default)]
struct Figures(BTreeMap<&'static str, u64>);

impl Figures {
    fn get(&self, key: &str) -> Option<u64> {
        self.0.get(key).copied()
    }

    fn sum(&self, keys: &[&str]) -> Option<u64> {
        (keys.iter()).try_fold(0, |sum: u64, key| sum.checked_add(self.get(key)?))
    }

    fn set(&mut self, keys: &[&'static str], key: &str, value: u64) -> bool {
        let key = keys.iter().find(|it| **it == key);
        key.map(|key| self.0.entry(key).or_insert(value)).is_some()
    }

    fn add(&mut self, key: &'static str, value: u64) {
        let sum = self.0.entry(key).or_default();
        *sum = sum.saturating_add(value);
    }
}

/// A message of several lines has them apart, or joined by syslog's escape.
fn pieces(text: &str) -> impl Iterator<Item = &str> {
    text.split("#012").flat_map(str::lines)
}

/// `anon 4096`, at the end of `text`.
pub fn statistic(text: &str) -> Option<(&str, u64)> {
    let mut words = text.split_whitespace().rev();
    let (value, key) = (words.next()?.parse().ok()?, words.next()?);
    let is_key = |byte: u8| byte.is_ascii_lowercase() || byte == b'_';
    key.bytes().all(is_key).then_some((key, value))
}

#[derive(Debug, Default)]
pub struct CgroupMemory {
    counters: [Option<Usage>; 4],
    /// Since 5.3: in bytes, for the whole subtree.
    stats: Figures,
    /// Before: a line for each cgroup, here added up.
    old_stats: Figures,
}

impl CgroupMemory {
    pub fn counter(&self, counter: Counter) -> Option<Usage> {
        self.counters[counter as usize]
    }

    pub fn set_counter(&mut self, counter: Counter, usage: Usage) {
        self.counters[counter as usize] = Some(usage);
    }

    pub fn has_stats(&self) -> bool {
        !self.stats.0.is_empty() || !self.old_stats.0.is_empty()
    }

    /// Returns whether `text` had a figure.
    pub fn read_stats(&mut self, text: &str) -> bool {
        if text.contains("cache:") {
            for (key, value) in text.split_whitespace().filter_map(|it| it.split_once(':')) {
                if let Some(key) = OLD_CGROUP_KEYS.iter().find(|it| **it == key)
                    && let Some(bytes) = Cursor(value).kibibytes()
                {
                    self.old_stats.add(key, bytes);
                }
            }
            return true;
        }
        let figures = pieces(text).filter_map(statistic);
        figures.fold(false, |any, (key, value)| {
            self.stats.set(CGROUP_KEYS, key, value) || any
        })
    }

    pub fn describe(&self, scope: &mut Scope) {
        let memory = self.counter(Counter::Memory);
        scope.limit_bytes = memory.and_then(|it| it.limit);
        scope.usage_bytes = memory.map(|it| it.bytes);
        let swap = self.swap();
        scope.swap_limit_bytes = swap.and_then(|it| it.limit);
        scope.swap_usage_bytes = swap.map(|it| it.bytes);
    }

    fn swap(&self) -> Option<Usage> {
        self.counter(Counter::Swap).or_else(|| {
            let memory = self.counter(Counter::Memory)?;
            // Without swap accounting, the sum stays at zero.
            let both = self
                .counter(Counter::MemoryAndSwap)
                .filter(|it| it.bytes > 0)?;
            Some(Usage {
                bytes: both.bytes.saturating_sub(memory.bytes),
                limit: (both.limit.zip(memory.limit)).and_then(|(both, it)| both.checked_sub(it)),
            })
        })
    }

    pub fn split(&self) -> Memory {
        let (stats, old) = (&self.stats, &self.old_stats);
        let first = |new, v1, oldest| stats.get(v1).or(stats.get(new)).or(old.get(oldest));
        let cache = first("file", "total_cache", "cache");
        // Before 4.12, shared memory shows only as cache that is on no file list.
        let shmem = first("shmem", "total_shmem", "shmem").or_else(|| {
            let files = old.sum(&["active_file", "inactive_file"])?;
            (old.get("unevictable")? == 0).then_some(cache?.saturating_sub(files))
        });
        let slab = (stats.get("slab")).or(stats.sum(&["slab_reclaimable", "slab_unreclaimable"]));
        let v1_kernel = self.counter(Counter::Kernel).map(|it| it.bytes);
        Memory {
            anon_bytes: first("anon", "total_rss", "rss"),
            file_bytes: cache.zip(shmem).map(|(all, it)| all.saturating_sub(it)),
            shmem_bytes: shmem,
            kernel_bytes: (v1_kernel.filter(|&bytes| bytes > 0).or(stats.get("kernel")))
                .or_else(|| self.kernel_without_a_total(slab?)),
            socket_bytes: stats.get("sock"),
            slab_bytes: slab,
            page_tables_bytes: stats.get("pagetables"),
            kernel_stack_bytes: stats.get("kernel_stack"),
            age_ms: None,
        }
    }

    /// Before 5.18 some kernel memory, such as pipes, is in no statistic and shows only as the rest
    /// of the usage. A small rest is no more than the statistics lagging.
    fn kernel_without_a_total(&self, slab: u64) -> Option<u64> {
        let parts = ["kernel_stack", "pagetables", "percpu"].map(|key| self.stats.get(key));
        let listed = (parts.into_iter().flatten()).try_fold(slab, u64::checked_add)?;
        let rest = || {
            let usage = self.counter(Counter::Memory)?.bytes;
            let rest = usage.checked_sub(self.stats.sum(&["anon", "file", "sock"])?)?;
            // The swap cache is in no statistic either.
            (self.swap()?.bytes == 0 && rest.saturating_sub(listed) > usage / 4).then_some(rest)
        };
        rest().or(Some(listed))
    }
}

#[derive(Debug, Default)]
pub struct NodeMemory {
    pages: Figures,
    bytes: Figures,
    /// The RAM of each NUMA node whose zones are listed.
    numa_bytes: BTreeMap<u16, u64>,
    pub page_size: Option<u64>,
}

impl NodeMemory {
    /// Returns whether `text` had a figure.
    pub fn read(&mut self, text: &str) -> bool {
        pieces(text).filter_map(|it| self.read_line(it)).count() > 0
    }

    fn read_line(&mut self, text: &str) -> Option<()> {
        if let Some(mut orders) = Cursor::after(text, "*") {
            // Free blocks by size, from one page up.
            let smallest = orders.kibibytes().filter(|&it| is_page_size(it))?;
            self.page_size.get_or_insert(smallest);
        } else if let Some((before, what)) = text.rsplit_once(" pages ") {
            let pages = before.split_whitespace().next_back()?.parse().ok()?;
            self.pages.set(&["RAM", "reserved"], what.trim(), pages);
        } else if let Some((before, size)) = text.rsplit_once('=') {
            let mut keys = ["Free swap", "Total swap"].into_iter();
            let key = keys.find(|key| before.trim_end().ends_with(key))?;
            self.bytes.set(&[key], key, Cursor(size).kibibytes()?);
        } else if text.contains("kB") {
            if let Some(bytes) = size_after(text, "kernel_stack:") {
                self.bytes.add("kernel_stack", bytes);
            }
            let node = Cursor::after(text, "Node ")?
                .number()
                .filter(|&it| it < 1024)?;
            let managed = size_after(text, "managed:")?;
            let sum = self.numa_bytes.entry(node).or_default();
            *sum = sum.saturating_add(managed);
        } else {
            let pairs = text.split_whitespace().filter_map(|it| it.split_once(':'));
            let figures = pairs.filter_map(|(key, value)| Some((key, value.parse().ok()?)));
            let found = figures.filter(|&(key, value)| self.pages.set(NODE_KEYS, key, value));
            (found.count() > 0).then_some(())?;
        }
        Some(())
    }

    pub fn total(&self, page_size: u64) -> Option<u64> {
        let pages = self
            .pages
            .get("RAM")?
            .checked_sub(self.pages.get("reserved")?)?;
        pages.checked_mul(page_size)
    }

    pub fn total_of(&self, nodes: &[u32]) -> Option<u64> {
        nodes.iter().try_fold(0, |sum: u64, &node| {
            sum.checked_add(*self.numa_bytes.get(&node.try_into().ok()?)?)
        })
    }

    pub fn used(&self, page_size: u64) -> Option<u64> {
        (self.total(page_size)?).checked_sub(self.pages.get("free")?.checked_mul(page_size)?)
    }

    pub fn describe_swap(&self, scope: &mut Scope) {
        let (total, free) = (self.bytes.get("Total swap"), self.bytes.get("Free swap"));
        scope.swap_limit_bytes = total;
        scope.swap_usage_bytes = total.zip(free).map(|(all, free)| all.saturating_sub(free));
    }

    pub fn split(&self, page_size: u64) -> Memory {
        let sum = |keys: &[&str]| self.pages.sum(keys)?.checked_mul(page_size);
        let shmem = sum(&["shmem"]);
        let stacks = self.bytes.get("kernel_stack");
        Memory {
            // Shared memory is on the anonymous lists.
            anon_bytes: (sum(&["active_anon", "inactive_anon"]).zip(shmem))
                .map(|(listed, shmem)| listed.saturating_sub(shmem)),
            file_bytes: sum(&["active_file", "inactive_file"]),
            shmem_bytes: shmem,
            kernel_bytes: sum(&["slab_reclaimable", "slab_unreclaimable", "pagetables"])
                .map(|bytes| bytes.saturating_add(stacks.unwrap_or(0))),
            slab_bytes: sum(&["slab_reclaimable", "slab_unreclaimable"]),
            page_tables_bytes: sum(&["pagetables"]),
            kernel_stack_bytes: stacks,
            ..Memory::default()
        }
    }
}

pub fn is_page_size(bytes: u64) -> bool {
    [4, 8, 16, 64, 256].map(|kib| kib * 1024).contains(&bytes)
}

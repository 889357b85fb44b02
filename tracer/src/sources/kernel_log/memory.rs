//! What the memory was made of: a cgroup's counters and statistics.

use std::collections::BTreeMap;

use super::cursor::Cursor;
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
    "file_dirty",
    "file_writeback",
    "hugetlb",
    "total_dirty",
    "total_writeback",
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
    "dirty",
    "writeback",
];
#[derive(Debug, Default)]
pub struct Figures(BTreeMap<&'static str, u64>);

impl Figures {
    pub fn get(&self, key: &str) -> Option<u64> {
        self.0.get(key).copied()
    }

    pub fn sum(&self, keys: &[&str]) -> Option<u64> {
        (keys.iter()).try_fold(0, |sum: u64, key| sum.checked_add(self.get(key)?))
    }

    pub fn set(&mut self, keys: &[&'static str], key: &str, value: u64) -> bool {
        let key = keys.iter().find(|known| **known == key);
        key.map(|key| self.0.entry(key).or_insert(value)).is_some()
    }

    pub fn add(&mut self, key: &'static str, value: u64) {
        let sum = self.0.entry(key).or_default();
        *sum = sum.saturating_add(value);
    }
}

/// A message of several lines has them apart, or joined by syslog's escape.
pub fn pieces(text: &str) -> impl Iterator<Item = &str> {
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
            for (key, value) in text
                .split_whitespace()
                .filter_map(|word| word.split_once(':'))
            {
                if let Some(key) = OLD_CGROUP_KEYS.iter().find(|known| **known == key)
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
        scope.limit_bytes = memory.and_then(|usage| usage.limit);
        scope.usage_bytes = memory.map(|usage| usage.bytes);
        let swap = self.swap();
        scope.swap_limit_bytes = swap.and_then(|usage| usage.limit);
        scope.swap_usage_bytes = swap.map(|usage| usage.bytes);
    }

    fn swap(&self) -> Option<Usage> {
        self.counter(Counter::Swap).or_else(|| {
            let memory = self.counter(Counter::Memory)?;
            // Without swap accounting, the sum stays at zero.
            let both = self
                .counter(Counter::MemoryAndSwap)
                .filter(|usage| usage.bytes > 0)?;
            Some(Usage {
                bytes: both.bytes.saturating_sub(memory.bytes),
                limit: (both.limit.zip(memory.limit))
                    .and_then(|(both, memory)| both.checked_sub(memory)),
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
        let v1_kernel = self.counter(Counter::Kernel).map(|usage| usage.bytes);
        Memory {
            anon_bytes: first("anon", "total_rss", "rss"),
            file_bytes: cache
                .zip(shmem)
                .map(|(all, shmem)| all.saturating_sub(shmem)),
            shmem_bytes: shmem,
            kernel_bytes: (v1_kernel.filter(|&bytes| bytes > 0).or(stats.get("kernel")))
                .or_else(|| self.kernel_without_a_total(slab?)),
            socket_bytes: stats.get("sock"),
            slab_bytes: slab,
            page_tables_bytes: stats.get("pagetables"),
            kernel_stack_bytes: stats.get("kernel_stack"),
            dirty_bytes: (stats.sum(&["total_dirty", "total_writeback"]))
                .or(stats.sum(&["file_dirty", "file_writeback"]))
                .or(old.sum(&["dirty", "writeback"])),
            huge_page_bytes: stats.get("hugetlb").filter(|&bytes| bytes > 0),
            ..Memory::default()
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

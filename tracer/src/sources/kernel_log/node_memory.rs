//! The node's `Mem-Info`, and the list of slab caches that may follow it.

use std::collections::BTreeMap;

use super::cursor::{Cursor, size_after};
use super::memory::{Figures, pieces};
use crate::event::{Memory, Scope};
use crate::incident::NodeState;

const NODE_KEYS: &[&str] = &[
    "active_anon",
    "inactive_anon",
    "active_file",
    "inactive_file",
    "shmem",
    "slab_reclaimable",
    "slab_unreclaimable",
    "pagetables",
    "dirty",
    "writeback",
    "free",
    "free_cma",
];

#[derive(Debug, Default)]
pub struct NodeMemory {
    pages: Figures,
    bytes: Figures,
    /// The RAM of each NUMA node whose zones are listed.
    numa_bytes: BTreeMap<u16, u64>,
    largest_slab: Option<(String, u64)>,
    largest_free_block: Option<u64>,
    has_zfs: bool,
    pub page_size: Option<u64>,
}

impl NodeMemory {
    /// Returns whether `text` had a figure.
    pub fn read(&mut self, text: &str) -> bool {
        pieces(text).filter_map(|line| self.read_line(line)).count() > 0
    }

    fn read_line(&mut self, text: &str) -> Option<()> {
        if text.contains('*') {
            self.read_free_blocks(text)
        } else if let Some((before, what)) = text.rsplit_once(" pages ") {
            let pages = before.split_whitespace().next_back()?.parse().ok()?;
            self.pages.set(&["RAM", "reserved"], what.trim(), pages);
            Some(())
        } else if text.contains("hugepages_total=") {
            self.read_huge_pages(text)
        } else if let Some((before, size)) = text.rsplit_once('=') {
            let mut keys = ["Free swap", "Total swap"].into_iter();
            let key = keys.find(|key| before.trim_end().ends_with(key))?;
            self.bytes.set(&[key], key, Cursor(size).kibibytes()?);
            Some(())
        } else if text.contains("kB") {
            self.read_zone(text)
        } else if text.trim_end().ends_with("KB") {
            self.read_slab(text)
        } else {
            let pairs = text
                .split_whitespace()
                .filter_map(|word| word.split_once(':'));
            let figures = pairs.filter_map(|(key, value)| Some((key, value.parse().ok()?)));
            let found = figures.filter(|&(key, value)| self.pages.set(NODE_KEYS, key, value));
            found.last().map(drop)
        }
    }

    /// `Node 0 Normal: 12*4kB (UME) 0*8kB 1*16kB (H) = 64kB`, from one page up.
    fn read_free_blocks(&mut self, text: &str) -> Option<()> {
        const ISA_DMA_ZONE: u64 = 16 << 20;
        let smallest = size_after(text, "*").filter(|&bytes| is_page_size(bytes))?;
        self.page_size.get_or_insert(smallest);
        // The kernel keeps that zone for the few allocations that need it.
        if text.contains("DMA: ") && size_after(text, "=")? <= ISA_DMA_ZONE {
            return Some(());
        }
        let usable = text.match_indices('*').filter_map(|(at, _)| {
            let mut cursor = Cursor(&text[at + 1..]);
            let bytes = cursor.kibibytes()?;
            // Blocks that are only for atomic allocations, for CMA or isolated have H, C and I.
            let is_reserved =
                cursor.skip("(") && !cursor.run(|c| c != ')')?.contains(['U', 'M', 'E']);
            let count = text[..at].rsplit(' ').next()?;
            (count != "0" && !is_reserved).then_some(bytes)
        });
        self.largest_free_block = self.largest_free_block.max(usable.max().or(Some(0)));
        Some(())
    }

    /// One line for each NUMA node and size.
    fn read_huge_pages(&mut self, text: &str) -> Option<()> {
        let size = size_after(text, "hugepages_size=")?;
        for key in ["hugepages_total=", "hugepages_free="] {
            let pages: u64 = Cursor::after(text, key)?.number()?;
            self.bytes.add(key, pages.saturating_mul(size));
        }
        Some(())
    }

    /// The totals of a NUMA node, or of one of its zones.
    fn read_zone(&mut self, text: &str) -> Option<()> {
        if let Some(bytes) = size_after(text, "kernel_stack:") {
            self.bytes.add("kernel_stack", bytes);
        }
        let managed = size_after(text, "managed:")?;
        if text.contains("HighMem free:") {
            self.bytes.add("high", managed);
        } else if let Some(free) = size_after(text, " free:") {
            let cma = size_after(text, "free_cma:").unwrap_or(0);
            self.bytes.add("free_low", free.saturating_sub(cma));
        }
        let node = Cursor::after(text, "Node ").and_then(|mut rest| rest.number());
        if let Some(node) = node.filter(|&node| node < 1024) {
            let sum = self.numa_bytes.entry(node).or_default();
            *sum = sum.saturating_add(managed);
        }
        Some(())
    }

    /// `kmalloc-2k 7688200KB 7688200KB`. The kernel lists these when they outweigh all processes.
    fn read_slab(&mut self, text: &str) -> Option<()> {
        const LONGEST_NAME: usize = 64;
        let mut words = text.split_whitespace().rev();
        let (total, used) = (words.next()?, words.next()?);
        let bytes = Cursor(used).kibibytes().and(Cursor(total).kibibytes())?;
        let name = words.next().filter(|name| name.len() <= LONGEST_NAME)?;
        self.has_zfs |= ["zio_", "arc_buf", "dnode_t"]
            .iter()
            .any(|start| name.starts_with(start));
        if self
            .largest_slab
            .as_ref()
            .is_none_or(|largest| largest.1 < bytes)
        {
            self.largest_slab = Some((name.into(), bytes));
        }
        Some(())
    }

    pub fn state(&self, page_size: Option<u64>) -> NodeState {
        let bytes = |key| self.pages.get(key)?.checked_mul(page_size?);
        let has_high_memory = self.bytes.get("high") > Some(0);
        NodeState {
            unused_huge_page_bytes: self.bytes.get("hugepages_free="),
            largest_slab: self.largest_slab.clone(),
            has_zfs: self.has_zfs,
            free_bytes: bytes("free"),
            free_cma_bytes: bytes("free_cma"),
            free_low_bytes: self.bytes.get("free_low").filter(|_| has_high_memory),
            largest_free_block_bytes: self.largest_free_block,
            ..NodeState::default()
        }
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
            dirty_bytes: sum(&["dirty", "writeback"]),
            huge_page_bytes: self
                .bytes
                .get("hugepages_total=")
                .filter(|&bytes| bytes > 0),
            ..Memory::default()
        }
    }
}

pub fn is_page_size(bytes: u64) -> bool {
    [4, 8, 16, 64, 256].map(|kib| kib * 1024).contains(&bytes)
}

//! The agent's side of the probes' tables: the stack of each sample. A census picks out those that
//! are still in memory.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use oomwhy_stacks_common::{
    BLOCK_BYTES, Census, EVERY_BLOCK, NO_ADDRESS, NO_SLOT, Owner, PAGE_BYTES, Sample, Tag, rank,
    sampled_page,
};

use super::budget::allowance;
use super::stack::{Call, Interner, Stack};
use crate::incident::QuotaKey;

/// Room in a B-tree for one sample.
const PAGE_ENTRY_BYTES: usize = 2 * size_of::<Page>();

/// A sampled page.
#[derive(Clone)]
pub struct Page {
    id: u32,
    block: u64,
    pub is_shared: bool,
    pub owner: Owner,
    start_boot_ns: u64,
    boot_ns: u64,
    pub stack: Arc<Stack>,
    /// How many pages of its chunk come before it, and how many that has. They are small numbers, so
    /// that a cgroup's samples fit the least that a workload is allowed.
    place_in_chunk: (u32, u32),
}

impl Page {
    /// When its process started.
    pub fn started(&self) -> Duration {
        Duration::from_nanos(self.start_boot_ns)
    }

    pub fn address(&self) -> u64 {
        sampled_page(self.block) * PAGE_BYTES
    }

    /// The block from `malloc` that it is in, if its sample has seen the header.
    pub fn chunk(&self) -> Option<Range<u64>> {
        let [before, pages] = <[u32; 2]>::from(self.place_in_chunk).map(u64::from);
        let start = self.address().checked_sub(before * PAGE_BYTES)?;
        (before < pages).then_some(start..start.checked_add(pages * PAGE_BYTES)?)
    }
}

/// What a census found of a page.
#[derive(Clone)]
pub struct Counted {
    /// Tells it from every other, also across censuses.
    pub key: (u32, u32, u64),
    pub page: Page,
    pub share: QuotaKey,
    /// From its first touch to the census.
    pub age_ms: u64,
    /// The memory that it stands for.
    pub bytes: u64,
    /// Or else its folio is gone, and only its address can tell whether the kernel moved it.
    pub is_present: bool,
}

struct Table {
    cgroup_id: u64,
    share: QuotaKey,
    /// By slot.
    pages: BTreeMap<u16, Page>,
    interner: Interner,
}

impl Table {
    fn bytes(&self) -> usize {
        self.interner.bytes() + self.pages.len() * PAGE_ENTRY_BYTES
    }
}

#[derive(Default)]
pub struct Mirror(HashMap<u32, Table>);

impl Mirror {
    /// A workload whose stacks take too much memory loses its newest samples. Returns whether this
    /// one was kept.
    pub fn add(
        &mut self,
        share: QuotaKey,
        sample: &Sample,
        calls: Vec<Call>,
        is_whole: bool,
    ) -> bool {
        let (mut total, mut in_other_tables) = (0, 0);
        for (&number, table) in &self.0 {
            total += table.bytes();
            if table.share == share && number != sample.table {
                in_other_tables += table.bytes();
            }
        }
        let allowance = allowance(total).saturating_sub(in_other_tables);
        let cgroup_id = sample.executable.cgroup_id;
        let empty = || Table {
            cgroup_id,
            share,
            pages: BTreeMap::new(),
            interner: Interner::default(),
        };
        let table = self.0.entry(sample.table).or_insert_with(empty);
        if table.cgroup_id != cgroup_id {
            *table = empty();
        }
        table.share = share;
        let placed = (sample.placement.slots.into_iter())
            .zip(sample.placement.first_block..)
            .filter(|&(slot, _)| slot != NO_SLOT);
        for (slot, _) in placed.clone() {
            table.pages.remove(&slot);
        }
        if table.bytes() >= allowance {
            table.interner.collect_garbage();
        }
        if table.bytes() >= allowance {
            return false;
        }
        let stack = table.interner.intern(calls, is_whole);
        let place_in_chunk = |block| {
            let before =
                sampled_page(block).checked_sub(sample.placement.chunk_start / PAGE_BYTES)?;
            Some((
                before.try_into().ok()?,
                (sample.placement.chunk_bytes / PAGE_BYTES)
                    .try_into()
                    .ok()?,
            ))
        };
        table.pages.extend(placed.map(|(slot, block)| {
            let page = Page {
                id: sample.placement.id,
                block,
                is_shared: sample.placement.is_shared != 0,
                owner: sample.owner,
                start_boot_ns: sample.start_boot_ns,
                boot_ns: sample.boot_ns,
                stack: stack.clone(),
                place_in_chunk: place_in_chunk(block).unwrap_or_default(),
            };
            (slot, page)
        }));
        true
    }

    /// The pages that are in memory, or may be. A victim's census has only its own.
    pub fn count(&self, census: &Census) -> Vec<Counted> {
        let Some(table) = self.0.get(&census.table) else {
            return Vec::new();
        };
        let is_by_victim = census.tag == Tag::DEATH;
        let count = |(&slot, page): (&u16, &Page)| {
            let finding = census.findings.get(usize::from(slot))?;
            let is_sampled = rank(page.block, page.owner.pid) < census.threshold;
            let is_wanted = !is_by_victim || page.owner == census.owner;
            if finding.id & !NO_ADDRESS != page.id || !is_sampled || !is_wanted {
                return None;
            }
            let has_address = finding.id & NO_ADDRESS == 0;
            let is_present = finding.folio_change == 0 || has_address && finding.read_error == 0;
            if !is_present && (is_by_victim || !has_address) {
                return None;
            }
            Some(Counted {
                key: (census.table, page.id, page.block),
                page: page.clone(),
                share: table.share,
                age_ms: census.boot_ns.saturating_sub(page.boot_ns) / 1_000_000,
                bytes: BLOCK_BYTES * EVERY_BLOCK / census.threshold,
                is_present,
            })
        };
        table.pages.iter().filter_map(count).collect()
    }

    /// Each process that has pages, with the number of each table that they are in.
    pub fn pids_and_tables(&self) -> BTreeSet<(u32, u32)> {
        let mut pairs = BTreeSet::new();
        for (&number, table) in &self.0 {
            pairs.extend(table.pages.values().map(|page| (page.owner.pid, number)));
        }
        pairs
    }

    /// Forgets the pages of processes that have ended.
    pub fn forget(&mut self, has_ended: impl Fn(u32) -> bool) {
        self.0.retain(|_, table| {
            table.pages.retain(|_, page| !has_ended(page.owner.pid));
            table.interner.collect_garbage();
            !table.pages.is_empty()
        });
    }
}

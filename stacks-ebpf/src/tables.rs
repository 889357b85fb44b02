//! A table of samples for each memory cgroup, so that no workload can push out another's.

use aya_ebpf::Global;
use aya_ebpf::macros::map;
use aya_ebpf::maps::Array;
use oomwhy_stacks_common::{
    BLOCK_PAGES, EVERY_BLOCK, Field, MIN_SAMPLES, NO_ADDRESS, NO_SLOT, Owner, SAMPLES_AT_LIMIT,
    SLOTS, TABLES, bucket, rank,
};

use crate::memory::{Kernel, boot_ns, bounded};
use crate::slots::{self, BUCKET_SLOTS, Slot};

/// The limit of a cgroup that has none.
#[unsafe(no_mangle)]
static NODE_PAGES: Global<u64> = Global::new(0);
/// Unless it is 0, only this cgroup and those below it are sampled, as finely as a table allows.
#[unsafe(no_mangle)]
static ONLY_CGROUP_ID: Global<u64> = Global::new(0);

/// How far above a cgroup a limit is looked for.
const MAX_LEVELS: usize = 12;
/// A cgroup can have any of this many tables.
const CHOICES: u32 = 8;
pub const BUCKETS: usize = SLOTS / BUCKET_SLOTS;
const NO_TABLE: u32 = TABLES;
const CSS_ONLINE: u32 = 2;

/// A cgroup may send this many stacks at once, and then one in each interval.
const BURST: u64 = 4096;
const INTERVAL_NS: u64 = 5_000_000;

/// A sample that finds no room adds this much to `crowding`, and any other takes away 1.
const CROWDING_STEP: u32 = 8;
const MAX_CROWDING: u32 = 64;

#[map]
static SAMPLE_TABLES: Array<Table> = Array::with_max_entries(TABLES, 0);

/// CPUs that race on a table can lose a sample. The agent matches each by its id.
#[repr(C)]
pub struct Table {
    memcg: u64,
    serial: u64,
    pub cgroup_id: u64,
    /// The threshold that the cgroup's limit asks for.
    ceiling: u64,
    pub threshold: u64,
    budget_full_at_ns: u64,
    /// The last process to die, whose other threads need no census.
    pub last_victim: Owner,
    pub number: u32,
    last_id: u32,
    inserted: u32,
    crowding: u32,
    pub buckets: [[Slot; BUCKET_SLOTS]; BUCKETS],
}

pub fn get(number: u32) -> Option<&'static mut Table> {
    let table = SAMPLE_TABLES.get_ptr_mut(number)?;
    // SAFETY: the map's memory outlives the program, and any bytes are a valid `Table`.
    Some(unsafe { &mut *table })
}

pub fn find(memcg: Kernel) -> Option<&'static mut Table> {
    get(table_of(memcg.0))
}

pub fn find_or_take(memcg: Kernel) -> Option<&'static mut Table> {
    find(memcg).or_else(|| get(take_table(memcg.0)))
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn table_of(memcg: u64) -> u32 {
    let first = first_choice(Kernel(memcg));
    let serial: u64 = Kernel(memcg).read(Field::MemcgSerial);
    let is_own = |table: &mut Table| table.memcg == memcg && table.serial == serial;
    let mut numbers = (0..CHOICES).map(|choice| first + choice);
    (numbers.find(|&number| get(number).is_some_and(is_own))).unwrap_or(NO_TABLE)
}

/// When there are more cgroups than tables, those that use the most memory have them.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn take_table(memcg: u64) -> u32 {
    let memcg = Kernel(memcg);
    let first = first_choice(memcg);
    // The choice is in the lowest bits, so that the smallest value names it.
    let mut smallest = u64::MAX;
    for choice in 0..CHOICES {
        smallest = smallest.min(pages_of_user(first + choice) << 3 | u64::from(choice));
    }
    let is_outgrown = smallest >> 3 <= memcg.read::<u64>(Field::MemcgUsage) / 2;
    let number = first + smallest as u32 % CHOICES;
    let Some(table) = get(number).filter(|_| is_outgrown) else {
        return NO_TABLE;
    };
    table.memcg = memcg.0;
    table.serial = memcg.read(Field::MemcgSerial);
    table.cgroup_id = cgroup_id(memcg);
    table.number = number;
    // `follow_limit` then empties it.
    table.ceiling = 0;
    table.budget_full_at_ns = 0;
    number
}

/// The usage of the cgroup that has a table, or 0 once that cgroup has been removed.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn pages_of_user(number: u32) -> u64 {
    let Some(table) = get(number) else {
        return 0;
    };
    let memcg = Kernel(table.memcg);
    if memcg.read::<u64>(Field::MemcgSerial) != table.serial
        || memcg.read::<u32>(Field::MemcgFlags) & CSS_ONLINE == 0
    {
        return 0;
    }
    memcg.read(Field::MemcgUsage)
}

fn first_choice(memcg: Kernel) -> u32 {
    memcg.read::<u32>(Field::MemcgId) % (TABLES / CHOICES) * CHOICES
}

fn cgroup_id(memcg: Kernel) -> u64 {
    let cgroup = memcg.follow(Field::MemcgCgroup);
    cgroup.follow(Field::CgroupNode).read(Field::NodeId)
}

/// The threshold that gives `SAMPLES_AT_LIMIT` under the tightest limit on a cgroup, or 0 if the
/// cgroup is not sampled.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn highest_threshold(memcg: u64) -> u64 {
    let mut memcg = Kernel(memcg);
    let (only, mut limit) = (ONLY_CGROUP_ID.load(), NODE_PAGES.load());
    for _ in 0..MAX_LEVELS {
        let parent = memcg.follow(Field::MemcgParent);
        // The root has no limit.
        if parent == Kernel::NULL {
            break;
        }
        if only != 0 && cgroup_id(memcg) == only {
            return EVERY_BLOCK;
        }
        limit = limit.min(memcg.read(Field::MemcgMax));
        limit = limit.min(memcg.read(Field::MemcgHigh));
        memcg = parent;
    }
    if only != 0 {
        return 0;
    }
    EVERY_BLOCK.min(EVERY_BLOCK * BLOCK_PAGES * SAMPLES_AT_LIMIT / (limit | 1))
}

impl Table {
    pub fn has_samples(&self) -> bool {
        self.inserted >= MIN_SAMPLES
    }

    /// A lower threshold keeps a fair part of the samples. A higher one would lack the pages that
    /// were passed over, so the table starts again.
    pub fn follow_limit(&mut self, ceiling: u64) {
        if ceiling > self.ceiling {
            // A read that fails fills its buffer with zeros.
            Kernel::NULL.copy_to(bytemuck::bytes_of_mut(&mut self.buckets));
            (self.threshold, self.inserted, self.crowding) = (ceiling, 0, 0);
        }
        self.ceiling = ceiling;
        self.threshold = self.threshold.min(ceiling);
    }

    pub fn next_id(&mut self) -> u32 {
        self.last_id = self.last_id % (NO_ADDRESS - 1) + 1;
        self.last_id
    }

    /// Returns the number of the slot that it took, or `NO_SLOT` if its block is not sampled.
    pub fn insert(&mut self, new: &Slot) -> u16 {
        let [folio, block, owner, rest] = bytemuck::cast(*new);
        insert_slot(self.number, folio, block, owner, rest) as u16
    }

    /// A table that keeps running out of room goes on with half as many samples.
    fn place(&mut self, new: &Slot) -> u16 {
        if rank(new.block, new.owner.pid) >= self.threshold {
            return NO_SLOT;
        }
        let number = bucket(new.block, new.owner.pid) as usize;
        let bucket = &mut self.buckets[number];
        let Some(index) = slots::place(bucket, new, self.threshold) else {
            self.crowding += CROWDING_STEP;
            if self.crowding >= MAX_CROWDING {
                (self.threshold, self.crowding) = (self.threshold / 2 + 1, 0);
            }
            return NO_SLOT;
        };
        let index = bounded(index, BUCKET_SLOTS - 1);
        bucket[index] = *new;
        self.crowding = self.crowding.saturating_sub(1);
        self.inserted = self.inserted.saturating_add(1);
        (number * BUCKET_SLOTS + index) as u16
    }

    /// Whether the cgroup may send another stack.
    pub fn take_budget(&mut self) -> bool {
        let now = boot_ns();
        let full_at = self.budget_full_at_ns.max(now) + INTERVAL_NS;
        let has_room = full_at <= now + BURST * INTERVAL_NS;
        if has_room {
            self.budget_full_at_ns = full_at;
        }
        has_room
    }
}

/// The words are those of a `Slot`.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn insert_slot(table: u32, folio: u64, block: u64, owner: u64, rest: u64) -> u32 {
    let slot = bytemuck::cast([folio, block, owner, rest]);
    get(table)
        .map_or(NO_SLOT, |table| table.place(&slot))
        .into()
}

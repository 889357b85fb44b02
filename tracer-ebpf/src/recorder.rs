//! The flight recorder: the latest changes in the usage of each cgroup that has a limit. It stays
//! in the kernel, and only leaves with a kill.

use aya_ebpf::bindings::BPF_ANY;
use aya_ebpf::macros::map;
use aya_ebpf::maps::LruHashMap;
use oomwhy_common::{Field, NO_LIMIT, TRAIL_POINTS, Tag, Trail, TrailPoint};

use crate::kernel::{Address, boot_ns};
use crate::{cgroup, ring};

/// Only a charge that takes its cgroup across a multiple of this many pages is looked at.
const STRIDE_PAGES: u64 = 256;
/// A limit further above the charged cgroup than this is left to the sampler.
const MAX_LEVELS: usize = 8;

/// By the address of the memcg's counter. When it is full, the quietest cgroup makes room.
#[map]
static TRAILS: LruHashMap<u64, Trail> = LruHashMap::with_max_entries(4096, 0);

static EMPTY: Trail = Trail {
    tag: Tag::TRAIL,
    written: 0,
    serial: 0,
    latest_boot_ns: 0,
    latest_pages: 0,
    points: [TrailPoint {
        gap_ms: 0,
        pages: 0,
    }; TRAIL_POINTS],
};

/// This runs for every batch of charged pages on the machine, and mostly returns at once.
pub fn charge(mut counter: Address, pages: u64) {
    let usage: u64 = counter.read(Field::CounterUsage);
    if usage % STRIDE_PAGES + pages < STRIDE_PAGES {
        return;
    }
    for _ in 0..MAX_LEVELS {
        let parent = counter.follow(Field::CounterParent);
        // The root has no limit.
        if parent.is_null() {
            break;
        }
        let limit = counter.read(Field::CounterMax);
        if limit < NO_LIMIT {
            record(counter, limit);
        }
        counter = parent;
    }
}

/// Adds a point once usage has moved by a step, of which a trail holds one for the whole limit.
#[inline(never)]
fn record(counter: Address, limit: u64) {
    let usage: u64 = counter.read(Field::CounterUsage);
    let memcg = counter.container(Field::MemcgMemory);
    let Some(trail) = TRAILS
        .get_ptr_mut(counter.0)
        .or_else(|| start(counter, memcg))
    else {
        return;
    };
    // SAFETY: the map's memory outlives the program. Two CPUs that race here spoil a point, and
    // the agent checks each one.
    let trail = unsafe { &mut *trail };
    if trail.written > 0 && usage.abs_diff(trail.latest_pages) <= limit / TRAIL_POINTS as u64 {
        return;
    }
    let serial = memcg.read(Field::MemcgSerial);
    if trail.serial != serial {
        trail.serial = serial;
        trail.written = 0;
    }
    // Whole milliseconds of each time, so that rounding does not add up along the trail.
    let now = boot_ns();
    let gap_ms = (now / 1_000_000).saturating_sub(trail.latest_boot_ns / 1_000_000);
    let index = trail.written as usize % TRAIL_POINTS;
    trail.written = trail.written.wrapping_add(1);
    trail.latest_boot_ns = now;
    trail.latest_pages = usage;
    trail.points[index] = TrailPoint {
        gap_ms: gap_ms.min(u32::MAX.into()) as u32,
        pages: usage.min(u32::MAX.into()) as u32,
    };
}

/// Counters of swap, huge pages and more pass this way too. Only a memcg's `memory` gets a trail.
fn start(counter: Address, memcg: Address) -> Option<*mut Trail> {
    let controllers = memcg
        .follow(Field::MemcgCgroup)
        .member(Field::CgroupControllers);
    if cgroup::memory_controller(controllers) != memcg {
        return None;
    }
    #[expect(
        clippy::needless_borrows_for_generic_args,
        reason = "a copy would not fit on the stack"
    )]
    TRAILS.insert(counter.0, &EMPTY, BPF_ANY.into()).ok()?;
    TRAILS.get_ptr_mut(counter.0)
}

pub fn send(memcg: Address) {
    let Some(trail) = TRAILS.get_ptr(memcg.member(Field::MemcgMemory).0) else {
        return;
    };
    // SAFETY: the map's memory outlives the program, and any bytes are a valid `Trail`.
    let trail = unsafe { &*trail };
    if trail.serial == memcg.read::<u64>(Field::MemcgSerial) {
        ring::send_detail(bytemuck::bytes_of(trail));
    }
}

pub fn forget(memcg: Address) {
    // Most cgroups never had one.
    let _ = TRAILS.remove(memcg.member(Field::MemcgMemory).0);
}

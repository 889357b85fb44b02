//! The flight recorder: the latest changes in the usage of each cgroup that has a limit. It stays
//! in the kernel, and only leaves with a kill.

use aya_ebpf::Global;
use aya_ebpf::macros::map;
use aya_ebpf::maps::Array;
use oomwhy_common::{Field, NO_LIMIT, TRAIL_POINTS, Tag, Trail, TrailPoint};

use crate::kernel::{Address, boot_ns};
use crate::{cgroup, ring};

/// Only a charge that takes its cgroup across a multiple of this many pages is looked at.
/// The agent sets it to a power of two.
#[unsafe(no_mangle)]
static STRIDE_PAGES: Global<u64> = Global::new(1);
/// A limit further above the charged cgroup than this is left to the sampler.
const MAX_LEVELS: usize = 8;

const SLOTS: u32 = 4096;

/// By the memcg's id, which is the lowest that was free. An LRU map would lose live entries on a
/// machine with many CPUs.
#[map]
static TRAILS: Array<Trail> = Array::with_max_entries(SLOTS, 0);

/// This runs for every batch of charged pages on the machine, and mostly says no.
pub fn crosses_stride(usage: u64, pages: u64) -> bool {
    let stride = STRIDE_PAGES.load();
    (usage & stride.wrapping_sub(1)) + pages >= stride
}

pub fn charge(mut counter: Address) {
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
    let Some(trail) = trail_of(memcg) else {
        return;
    };
    // SAFETY: the map's memory outlives the program. Two CPUs that race here spoil a point, and
    // the agent checks each one.
    let trail = unsafe { &mut *trail };
    let serial = memcg.read(Field::MemcgSerial);
    let has_moved = usage.abs_diff(trail.latest_pages) > limit / TRAIL_POINTS as u64;
    if trail.serial == serial && !has_moved || !is_memcg(memcg) {
        return;
    }
    if trail.serial != serial {
        (trail.tag, trail.serial, trail.written) = (Tag::TRAIL, serial, 0);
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
fn is_memcg(memcg: Address) -> bool {
    let controllers = memcg
        .follow(Field::MemcgCgroup)
        .member(Field::CgroupControllers);
    !memcg.is_null() && cgroup::memory_controller(controllers) == memcg
}

fn trail_of(memcg: Address) -> Option<*mut Trail> {
    TRAILS.get_ptr_mut(memcg.read::<u32>(Field::MemcgId) % SLOTS)
}

pub fn send(memcg: Address) {
    let Some(trail) = trail_of(memcg).filter(|_| is_memcg(memcg)) else {
        return;
    };
    // SAFETY: the map's memory outlives the program, and any bytes are a valid `Trail`.
    let trail = unsafe { &*trail };
    if trail.serial == memcg.read::<u64>(Field::MemcgSerial) {
        ring::send_detail(bytemuck::bytes_of(trail));
    }
}

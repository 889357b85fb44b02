//! Cgroups: their paths from the host's root, their counters, and their end.

use aya_ebpf::helpers::generated::bpf_probe_read_kernel_str;
use aya_ebpf::macros::map;
use aya_ebpf::maps::Array;
use oomwhy_common::{Cgroup, CgroupEnd, Counter, Field, MAX_CGROUP_DEPTH, MISSING, Tag};

use crate::kernel::{Address, boot_ns, bounded, layout, opaque};
use crate::ring::{self, Framed};

/// `NAME_MAX`, its NUL, and one more to notice a longer name by.
const NAME_BYTES: usize = 257;
/// Every name starts before this, which is a power of two.
const NAME_STARTS: usize = MAX_CGROUP_DEPTH * (NAME_BYTES - 1);
pub const NAMES_BYTES: usize = (NAME_STARTS + NAME_BYTES).next_multiple_of(8);
/// Before Linux 6.1, not even an ancestor is named of a cgroup that is nested deeper still.
const MAX_LEVELS_SKIPPED: usize = 512;

#[map]
static END_RECORD: Array<Framed<CgroupEnd, NAMES_BYTES>> = Array::with_max_entries(1, 0);

/// The memcg in an array of pointers to controllers.
pub fn memory_controller(controllers: Address) -> Address {
    Address(controllers.plus(8 * layout(Field::MemoryController)).load())
}

pub fn is_v1(cgroup: Address) -> bool {
    cgroup
        .follow(Field::CgroupRoot)
        .read::<u32>(Field::RootHierarchy)
        != 0
}

pub fn counter(counter: Address) -> Counter {
    Counter {
        usage: counter.read(Field::CounterUsage),
        limit: counter.read(Field::CounterMax),
        peak: counter.read(Field::CounterPeak),
    }
}

/// What is cut is always the inner end, since the outer names say whose the cgroup is.
#[inline(never)]
pub fn describe(cgroup: Address, head: &mut Cgroup, names: &mut [u8; NAMES_BYTES]) {
    let mut node = cgroup.follow(Field::CgroupNode);
    let level = cgroup.read::<u32>(Field::CgroupLevel) as usize;
    *head = Cgroup {
        id: node.read(Field::NodeId),
        names_len: 0,
        is_cut: (level > MAX_CGROUP_DEPTH).into(),
        is_v1: is_v1(cgroup).into(),
    };

    if layout(Field::CgroupAncestors) == MISSING.into() {
        node = climb(node, level.saturating_sub(MAX_CGROUP_DEPTH));
    } else {
        let index = level.min(MAX_CGROUP_DEPTH) as u64;
        node = Address(cgroup.member(Field::CgroupAncestors).plus(8 * index).load())
            .follow(Field::CgroupNode);
    }
    read_names(node, head, names);
}

/// The node so many levels up, or `NULL` if that is too far.
#[inline(never)]
fn climb(mut node: Address, levels: usize) -> Address {
    if levels > MAX_LEVELS_SKIPPED {
        return Address::NULL;
    }
    for _ in 0..bounded(levels, MAX_LEVELS_SKIPPED) {
        node = node.follow(Field::NodeParent);
    }
    node
}

#[inline(never)]
fn read_names(mut node: Address, head: &mut Cgroup, names: &mut [u8; NAMES_BYTES]) {
    for _ in 0..MAX_CGROUP_DEPTH {
        let parent = node.follow(Field::NodeParent);
        if parent.is_null() {
            break;
        }
        let start = opaque(head.names_len as usize) % NAME_STARTS;
        let name = node.follow(Field::NodeName);
        // SAFETY: `start` leaves room for all that the helper may write.
        let len = unsafe {
            bpf_probe_read_kernel_str(
                names.as_mut_ptr().add(start).cast(),
                NAME_BYTES as u32,
                name.0 as _,
            )
        };
        let len = len.cast_unsigned() as usize;
        // 1 for a name that is too long and for an error, which drop the names so far. Otherwise 0.
        let has_failed = opaque(len.wrapping_sub(1) >> 8 & 1);
        head.names_len = (start.wrapping_add(len) & has_failed.wrapping_sub(1)) as u32;
        head.is_cut |= has_failed as u16;
        node = parent;
    }
}

pub fn removed(cgroup: Address) {
    let memcg = memory_controller(cgroup.member(Field::CgroupControllers));
    if memcg.is_null() {
        return;
    }
    let Some(record) = END_RECORD.get_ptr_mut(0) else {
        return;
    };
    // SAFETY: only this program uses it, and the kernel holds `cgroup_mutex` while that runs.
    let record = unsafe { &mut *record };
    record.head.tag = Tag::CGROUP_END;
    record.head.boot_ns = boot_ns();
    record.head.memory = counter(memcg.member(Field::MemcgMemory));
    describe(cgroup, &mut record.head.cgroup, &mut record.tail);
    ring::send_detail(record.bytes(record.head.cgroup.names_len as usize));
}

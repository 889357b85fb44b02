//! Cgroups: their paths from the host's root, their counters, and their end.

use aya_ebpf::helpers::generated::bpf_probe_read_kernel_str;
use aya_ebpf::macros::map;
use aya_ebpf::maps::PerCpuArray;
use oomwhy_common::{Cgroup, CgroupEnd, Counter, Field, MAX_CGROUP_DEPTH, MISSING, Tag};

use crate::kernel::{Address, boot_ns, bounded, layout};
use crate::ring::{self, Framed};

/// `NAME_MAX`, its NUL, and one more to notice a longer name by.
const NAME_BYTES: usize = 257;
pub const NAMES_BYTES: usize = MAX_CGROUP_DEPTH * NAME_BYTES;
/// Before Linux 6.1, not even an ancestor is named of a cgroup that is nested deeper still.
const MAX_LEVELS_SKIPPED: usize = 512;

#[map]
static END_RECORD: PerCpuArray<Framed<CgroupEnd, NAMES_BYTES>> =
    PerCpuArray::with_max_entries(1, 0);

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

    let too_deep = level.saturating_sub(MAX_CGROUP_DEPTH);
    if layout(Field::CgroupAncestors) != MISSING.into() {
        // The verifier would walk each round of the loop below, which is a third of its work.
        let index = level.min(MAX_CGROUP_DEPTH) as u64;
        node = Address(cgroup.member(Field::CgroupAncestors).plus(8 * index).load())
            .follow(Field::CgroupNode);
    } else if too_deep <= MAX_LEVELS_SKIPPED {
        for _ in 0..bounded(too_deep, MAX_LEVELS_SKIPPED) {
            node = node.follow(Field::NodeParent);
        }
    } else {
        return;
    }

    for _ in 0..MAX_CGROUP_DEPTH {
        let parent = node.follow(Field::NodeParent);
        if parent.is_null() {
            break;
        }
        let start = bounded(head.names_len as usize, NAMES_BYTES - NAME_BYTES);
        let name = node.follow(Field::NodeName);
        // SAFETY: `start` leaves room for all that the helper may write.
        let len = unsafe {
            bpf_probe_read_kernel_str(
                names.as_mut_ptr().add(start).cast(),
                NAME_BYTES as u32,
                name.0 as _,
            )
        };
        if let Ok(len @ 1..NAME_BYTES) = usize::try_from(len) {
            head.names_len += len as u32;
        } else {
            head.names_len = 0;
            head.is_cut = 1;
        }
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
    // SAFETY: it is this CPU's own, and the kernel removes one cgroup at a time.
    let record = unsafe { &mut *record };
    record.head.tag = Tag::CGROUP_END;
    record.head.boot_ns = boot_ns();
    record.head.memory = counter(memcg.member(Field::MemcgMemory));
    describe(cgroup, &mut record.head.cgroup, &mut record.tail);
    ring::send_detail(record.bytes(record.head.cgroup.names_len as usize));
}

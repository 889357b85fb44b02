//! Each workload's share of the room that is kept for killers known only by name. Without it,
//! anyone who took such a name could fill that room, and hide a real killer's signal.

use aya_ebpf::macros::map;
use aya_ebpf::maps::Array;
use oomwhy_common::{Field, SHARE_DEPTH};

use crate::kernel::{Address, bounded};
use crate::ring::{self, Room};

/// Some ten kills by Ray's monitor, each of which is several signals.
const SHARE_BYTES: u64 = 32 << 10;
/// Workloads whose ids fall in one slot have one share between them.
const SLOTS: u32 = 4096;
/// All cgroups that are nested deeper still have one share.
const MAX_LEVELS_BELOW: usize = 32;

#[repr(C)]
struct Share {
    /// What it has sent since the agent last caught up with it.
    bytes: u64,
    /// Where in the ring its latest record ends.
    end: u64,
}

#[map]
static SHARES: Array<Share> = Array::with_max_entries(SLOTS, 0);

/// The slot of the workload that `cgroup` belongs to.
#[inline(never)]
pub fn slot_of(cgroup: Address) -> u32 {
    let below = (cgroup.read::<u32>(Field::CgroupLevel) as usize).saturating_sub(SHARE_DEPTH);
    if below > MAX_LEVELS_BELOW {
        return 0;
    }
    let mut node = cgroup.follow(Field::CgroupNode);
    for _ in 0..bounded(below, MAX_LEVELS_BELOW) {
        node = node.follow(Field::NodeParent);
    }
    node.read::<u64>(Field::NodeId) as u32 % SLOTS
}

/// Whether the record found room. The share only counts once other signals have run out of it.
pub fn send(slot: u32, record: &[u8]) -> bool {
    if Room::SIGNALS.is_left() {
        return ring::send(record);
    }
    let Some(share) = SHARES.get_ptr_mut(slot) else {
        return false;
    };
    // SAFETY: the slot lives as long as the program. Another CPU may write it too, which can only
    // leave one record uncounted.
    unsafe {
        let bytes = if ring::read() >= (*share).end {
            0
        } else {
            (*share).bytes
        };
        let is_sent = bytes < SHARE_BYTES && Room::NAMED_KILLERS.send(record);
        if is_sent {
            (*share).bytes = bytes + record.len() as u64;
            (*share).end = ring::written();
        }
        is_sent
    }
}

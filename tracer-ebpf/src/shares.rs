//! Each workload's share of the room that is kept for killers known only by name. Without it,
//! anyone who took such a name could fill that room, and hide a real killer's signal.
//!
//! The probes can't tell at which depth a workload's own cgroups begin: a pod or a job lies three
//! names down, a Docker container two, and an LXC container one. So a record counts against the sender's
//! ancestor at each of those depths, and the outer ones have more room, though never all of it.

use aya_ebpf::macros::map;
use aya_ebpf::maps::Array;
use oomwhy_common::Field;

use crate::kernel::{Address, bounded};
use crate::ring::{self, Room};

/// Innermost first. The least is some ten kills by Ray's monitor, each of which is several signals.
const SHARE_BYTES: [u64; DEPTH] = [32 << 10, 256 << 10, 1 << 20];
const DEPTH: usize = 3;
/// For each depth. Cgroups whose ids fall in one slot have one share between them.
const SLOTS: u32 = 2048;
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
static SHARES: Array<Share> = Array::with_max_entries(DEPTH as u32 * SLOTS, 0);

/// A sender's slot at each depth, innermost first.
pub type Slots = [u32; DEPTH];

#[inline(never)]
pub fn find_slots(cgroup: Address, slots: &mut Slots) {
    let below = (cgroup.read::<u32>(Field::CgroupLevel) as usize).saturating_sub(DEPTH);
    let mut node = climb(cgroup.follow(Field::CgroupNode), below);
    for (slot, depth) in slots.iter_mut().zip(0..) {
        *slot = depth * SLOTS + node.read::<u64>(Field::NodeId) as u32 % SLOTS;
        node = node.follow(Field::NodeParent);
    }
}

#[inline(never)]
fn climb(mut node: Address, levels: usize) -> Address {
    if levels > MAX_LEVELS_BELOW {
        return Address::NULL;
    }
    for _ in 0..bounded(levels, MAX_LEVELS_BELOW) {
        node = node.follow(Field::NodeParent);
    }
    node
}

/// Whether the record found room. The shares only count once other signals have run out of it.
pub fn send(slots: &Slots, record: &[u8]) -> bool {
    if Room::SIGNALS.is_left() {
        return ring::send(record);
    }
    let has_room = (slots.iter().zip(SHARE_BYTES)).all(|(&slot, most)| unread_bytes(slot) < most);
    let is_sent = has_room && Room::NAMED_KILLERS.send(record);
    if is_sent {
        for &slot in slots {
            charge(slot, record.len() as u64);
        }
    }
    is_sent
}

#[inline(never)]
fn unread_bytes(slot: u32) -> u64 {
    SHARES
        .get(slot)
        .filter(|share| ring::read() < share.end)
        .map_or(0, |share| share.bytes)
}

#[inline(never)]
fn charge(slot: u32, bytes: u64) {
    let bytes = unread_bytes(slot) + bytes;
    if let Some(share) = SHARES.get_ptr_mut(slot) {
        // SAFETY: the slot lives as long as the program. Another CPU may write it too, which can only
        // leave one record uncounted.
        unsafe {
            *share = Share {
                bytes,
                end: ring::written(),
            }
        };
    }
}

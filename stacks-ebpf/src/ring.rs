//! The ring buffer. Its last quarter is kept for censuses: samples give way first.

use aya_ebpf::bindings::BPF_RB_AVAIL_DATA;
use aya_ebpf::macros::map;
use aya_ebpf::maps::{Array, RingBuf};

const RING_BYTES: u32 = 2 << 20;

#[map]
pub static RING: RingBuf = RingBuf::with_byte_size(RING_BYTES, 0);

pub fn has_room_for_sample() -> bool {
    RING.query(BPF_RB_AVAIL_DATA.into()) < u64::from(RING_BYTES / 4 * 3)
}

#[map]
static DROPPED: Array<u64> = Array::with_max_entries(1, 0);

pub fn count_dropped_sample() {
    if let Some(count) = DROPPED.get_ptr_mut(0) {
        // SAFETY: the map's memory outlives the program. CPUs that race here leave one uncounted.
        unsafe { *count += 1 };
    }
}

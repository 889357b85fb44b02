//! The ring buffer. Its second half is kept for kills: details give way first.

use aya_ebpf::bindings::BPF_RB_AVAIL_DATA;
use aya_ebpf::macros::map;
use aya_ebpf::maps::{PerCpuArray, RingBuf};
use bytemuck::{Pod, Zeroable};
use oomwhy_common::Dropped;

use crate::kernel::bounded;

const RING_BYTES: u32 = 8 << 20;

#[map]
static RING: RingBuf = RingBuf::with_byte_size(RING_BYTES, 0);

#[map]
static DROPPED: PerCpuArray<u64> = PerCpuArray::with_max_entries(Dropped::COUNT, 0);

/// A record and room for the bytes that follow it.
#[repr(C)]
#[derive(Zeroable)]
pub struct Framed<T, const N: usize> {
    pub head: T,
    pub tail: [u8; N],
}

impl<T: Pod, const N: usize> Framed<T, N> {
    pub fn bytes(&self, tail_len: usize) -> &[u8] {
        let len = size_of::<T>() + bounded(tail_len, N);
        // SAFETY: `T` has no padding, bytes need none before them, and `len` is within `self`.
        unsafe { core::slice::from_raw_parts(core::ptr::from_ref(self).cast(), len) }
    }
}

/// Whether the record found room.
pub fn send(record: &[u8]) -> bool {
    RING.output::<[u8]>(record, 0).is_ok()
}

/// Sends a record that a kill can be reported without.
pub fn send_detail(record: &[u8]) -> bool {
    send_in_first_half(record, Dropped::Details)
}

/// Anyone can send signals, so they never take the room of the kernel's kills either.
pub fn send_signal(record: &[u8]) -> bool {
    send_in_first_half(record, Dropped::Signals)
}

fn send_in_first_half(record: &[u8], or_else: Dropped) -> bool {
    let sent = RING.query(BPF_RB_AVAIL_DATA.into()) < u64::from(RING_BYTES / 2) && send(record);
    if !sent {
        count(or_else, 1);
    }
    sent
}

pub fn count(what: Dropped, how_many: u64) {
    if let Some(counter) = DROPPED.get_ptr_mut(what as u32) {
        // SAFETY: the counter is this CPU's own, and lives as long as the program.
        unsafe { *counter += how_many };
    }
}

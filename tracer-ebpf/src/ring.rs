//! The ring buffer. Its second half is kept for kills, and the less that a record matters, the
//! sooner it gives way.

use aya_ebpf::bindings::{BPF_RB_AVAIL_DATA, BPF_RB_CONS_POS, BPF_RB_PROD_POS};
use aya_ebpf::macros::map;
use aya_ebpf::maps::{PerCpuArray, RingBuf};
use bytemuck::{Pod, Zeroable};
use oomwhy_common::Dropped;

use crate::kernel::bounded;
use crate::log;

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
        self.bytes_within(bounded(tail_len, N))
    }

    /// For a length whose bound the verifier knows already.
    pub fn bytes_within(&self, tail_len: usize) -> &[u8] {
        let len = size_of::<T>() + tail_len.min(N);
        // SAFETY: `T` has no padding, bytes need none before them, and `len` is within `self`.
        unsafe { core::slice::from_raw_parts(core::ptr::from_ref(self).cast(), len) }
    }
}

/// Whether the record found room.
pub fn send(record: &[u8]) -> bool {
    RING.output::<[u8]>(record, 0).is_ok()
}

/// How full the ring may be for a record to be sent, in bytes.
#[derive(Clone, Copy)]
pub struct Room(u32);

impl Room {
    /// Anyone can send signals, and give their victims any amount of text.
    pub const SIGNALS: Self = Self(RING_BYTES / 4);
    /// What a kill can be reported without.
    pub const DETAILS: Self = Self(RING_BYTES / 8 * 3);
    /// The signals of a killer that is known only by its name, within its workload's share.
    pub const NAMED_KILLERS: Self = Self(RING_BYTES / 2);
    pub const KILLS: Self = Self(RING_BYTES);

    pub fn is_left(self) -> bool {
        RING.query(BPF_RB_AVAIL_DATA.into()) < self.0.into()
    }

    pub fn send(self, record: &[u8]) -> bool {
        self.is_left() && send(record)
    }

    /// Counts a record that finds no room.
    pub fn send_detail(self, record: &[u8]) -> bool {
        let is_sent = self.send(record);
        if !is_sent {
            count(Dropped::Details, 1);
        }
        is_sent
    }
}

/// Sends a record that a kill can be reported without.
pub fn send_detail(record: &[u8]) -> bool {
    Room::DETAILS.send_detail(record)
}

/// How many bytes have ever been written.
pub fn written() -> u64 {
    RING.query(BPF_RB_PROD_POS.into())
}

/// How many of those the agent has read.
pub fn read() -> u64 {
    RING.query(BPF_RB_CONS_POS.into())
}

pub fn count(what: Dropped, how_many: u64) {
    if how_many > 0 {
        log::no_room(what);
    }
    if let Some(counter) = DROPPED.get_ptr_mut(what as u32) {
        // SAFETY: the counter is this CPU's own, and lives as long as the program. One that
        // preempts this addition can only leave its own count out.
        unsafe { *counter += how_many };
    }
}

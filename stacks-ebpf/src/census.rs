//! Tells the agent which of a table's samples are still in memory.

use bytemuck::Zeroable;
use oomwhy_stacks_common::{Finding, Owner, Tag};

use crate::buffers::{self, Lease};
use crate::memory::boot_ns;
use crate::ring::RING;
use crate::slots::BUCKET_SLOTS;
use crate::tables::{self, BUCKETS, Table};

const NOT_TRIED: u16 = 1;

/// For `Tag::DEATH`, `owner` must be the current process, and only its
/// own samples are looked at.
pub fn send(tag: Tag, table: &Table, owner: Owner) {
    let lease = Lease::take();
    let Some(census) = buffers::census(lease.number) else {
        return;
    };
    census.tag = tag;
    census.table = table.number;
    census.owner = owner;
    census.boot_ns = boot_ns();
    census.threshold = table.threshold;
    let mut samples = 0;
    for bucket in 0..BUCKETS as u32 {
        samples += count_bucket(lease.number, bucket);
    }
    if samples > 0 || tag == Tag::REQUEST {
        // Without it the incident only lacks these samples.
        let _ = RING.output::<[u8]>(bytemuck::bytes_of(census), 0);
    }
}

/// Fills in the findings for one bucket, and returns how many samples it has.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn count_bucket(census: u32, bucket: u32) -> u32 {
    let first = bucket * BUCKET_SLOTS as u32;
    let mut samples = 0;
    for index in 0..BUCKET_SLOTS as u32 {
        samples += count_slot(census, first + index);
    }
    samples
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn count_slot(census: u32, number: u32) -> u32 {
    let Some(census) = buffers::census(census) else {
        return 0;
    };
    let slots = tables::get(census.table).map(|table| table.buckets.as_flattened());
    let slot = slots.and_then(|slots| slots.get(number as usize));
    let Some((slot, finding)) = slot.zip(census.findings.get_mut(number as usize)) else {
        return 0;
    };
    let is_by_victim = census.tag == Tag::DEATH;
    if slot.id == 0 || is_by_victim && slot.owner != census.owner {
        *finding = Finding::zeroed();
        return 0;
    }
    *finding = Finding {
        id: slot.id,
        folio_change: slot.folio_change(),
        read_error: if is_by_victim {
            slot.read_error()
        } else {
            NOT_TRIED
        },
    };
    1
}

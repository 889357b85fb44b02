//! A sampled page, and how it finds its place in a table.

use bytemuck::{Pod, Zeroable};
use oomwhy_stacks_common::{Field, NO_ADDRESS, Owner, PAGE_BYTES, fingerprint, rank, sampled_page};

use crate::memory::{Kernel, User};

pub const BUCKET_SLOTS: usize = 8;

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Slot {
    pub folio: u64,
    pub block: u64,
    pub owner: Owner,
    /// 0 for an empty slot.
    pub id: u32,
    pub fingerprint: u16,
    pub reserved: u16,
}

impl Slot {
    /// 0 while the folio is in the use that it was sampled in. The kernel may also have moved the
    /// memory to another folio, which only `read_error` can tell.
    pub fn folio_change(&self) -> u16 {
        let [mapping, index] = Kernel(self.folio).read::<[u64; 2]>(Field::FolioMapping);
        fingerprint(mapping, index) ^ self.fingerprint
    }

    /// 0 while the current process has memory at the address.
    pub fn read_error(&self) -> u16 {
        User(sampled_page(self.block).wrapping_mul(PAGE_BYTES)).copy_to(&mut [0])
    }

    /// Both are at the same address, or at the same place in the same file.
    fn is_in_place_of(&self, new: &Self) -> bool {
        self.block == new.block && self.owner == new.owner && (self.id ^ new.id) & NO_ADDRESS == 0
    }

    /// `current` is the process that is running, whose addresses can be tried.
    fn is_gone(&self, current: Owner) -> bool {
        self.folio_change() != 0
            && (self.owner != current || self.id & NO_ADDRESS != 0 || self.read_error() != 0)
    }
}

/// The index at which `new` belongs, or `None` if the bucket is full of pages that are in use.
pub fn place(bucket: &mut [Slot; BUCKET_SLOTS], new: &Slot, threshold: u64) -> Option<usize> {
    if let Some(index) = bucket.iter().position(|slot| slot.is_in_place_of(new)) {
        // A page that is still in use, though its address was free, was moved by `mremap`.
        if bucket[index].folio == new.folio || bucket[index].folio_change() != 0 {
            return Some(index);
        }
        bucket[index].id |= NO_ADDRESS;
    }
    let is_unused = |slot: &Slot| slot.id == 0 || rank(slot.block, slot.owner.pid) >= threshold;
    (bucket.iter().position(is_unused))
        .or_else(|| bucket.iter().position(|slot| slot.is_gone(new.owner)))
}

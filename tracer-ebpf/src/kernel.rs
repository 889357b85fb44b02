//! Reading kernel memory at the offsets that the agent found.
//!
//! The verifier's work is most of the agent's start. It forgets its progress within a loop, and
//! walks the remaining rounds again for each way through the body. So a loop here may be left
//! early, but has no other branch: it computes with masks, which `opaque` keeps from becoming one.

use aya_ebpf::Global;
use aya_ebpf::helpers::generated::{bpf_ktime_get_boot_ns, bpf_probe_read_kernel};
use bytemuck::Pod;
use oomwhy_common::{Field, MISSING};

/// Frozen before the verifier runs, so that it sees constants.
#[unsafe(no_mangle)]
static LAYOUT: [Global<u64>; Field::ALL.len()] = [const { Global::new(MISSING as u64) }; _];

pub fn layout(field: Field) -> u64 {
    LAYOUT[field as usize].load()
}

pub fn boot_ns() -> u64 {
    // SAFETY: the helper takes nothing and only reads a clock.
    unsafe { bpf_ktime_get_boot_ns() }
}

/// An address in the kernel. Any value is safe to read from: a fault gives zeros.
#[derive(Clone, Copy, PartialEq)]
pub struct Address(pub u64);

impl Address {
    pub const NULL: Self = Self(0);

    pub fn is_null(self) -> bool {
        self == Self::NULL
    }

    pub fn plus(self, bytes: u64) -> Self {
        Self(self.0.wrapping_add(bytes))
    }

    /// The address of a member, or `NULL` if this kernel lacks it.
    pub fn member(self, field: Field) -> Self {
        let offset = layout(field);
        // Only `MISSING` carries into the upper half.
        let is_missing = offset.wrapping_add(1) >> u32::BITS;
        Self(self.plus(offset).0 & is_missing.wrapping_sub(1))
    }

    /// The address of the struct that has this one as its member `field`.
    pub fn container(self, field: Field) -> Self {
        Self(self.0.wrapping_sub(layout(field)))
    }

    pub fn load<T: Pod>(self) -> T {
        let mut value = T::zeroed();
        self.copy_to(bytemuck::bytes_of_mut(&mut value));
        value
    }

    pub fn read<T: Pod>(self, field: Field) -> T {
        self.member(field).load()
    }

    pub fn follow(self, field: Field) -> Self {
        Self(self.read(field))
    }

    pub fn copy_to(self, buffer: &mut [u8]) {
        // SAFETY: the helper writes only to `buffer`, and survives any source address.
        unsafe {
            bpf_probe_read_kernel(buffer.as_mut_ptr().cast(), buffer.len() as u32, self.0 as _)
        };
    }
}

/// `len`, at most `max`, in a form that the verifier can follow: the compiler would otherwise drop
/// a bound that it can prove and the verifier can't.
pub fn bounded(len: usize, max: usize) -> usize {
    opaque(len).min(max)
}

/// `value`, of which the compiler then knows nothing.
pub fn opaque(value: usize) -> usize {
    // SAFETY: a reference is valid to read.
    unsafe { core::ptr::read_volatile(&raw const value) }
}

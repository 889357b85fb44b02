//! Reading the kernel's memory and the current process's. Any address is safe to read from: a
//! fault gives zeros.

use core::mem::MaybeUninit;

use aya_ebpf::Global;
use aya_ebpf::helpers::generated::{
    bpf_ktime_get_boot_ns, bpf_probe_read_kernel, bpf_probe_read_user,
};
use bytemuck::Pod;
use oomwhy_stacks_common::Field;

/// Frozen before the verifier runs, so that it sees constants.
#[unsafe(no_mangle)]
static LAYOUT: [Global<u32>; Field::COUNT] = [const { Global::new(0) }; _];

pub fn layout(field: Field) -> u64 {
    LAYOUT[field as usize].load().into()
}

pub fn boot_ns() -> u64 {
    // SAFETY: the helper takes nothing and only reads a clock.
    unsafe { bpf_ktime_get_boot_ns() }
}

#[derive(Clone, Copy, PartialEq)]
pub struct Kernel(pub u64);

impl Kernel {
    pub const NULL: Self = Self(0);

    pub fn plus(self, bytes: u64) -> Self {
        Self(self.0.wrapping_add(bytes))
    }

    pub fn load<T: Pod>(self) -> T {
        let mut value = MaybeUninit::<T>::uninit();
        // SAFETY: the helper fills all of `value`, with zeros if it fails. Any bytes are a `Pod`.
        unsafe {
            bpf_probe_read_kernel(
                value.as_mut_ptr().cast(),
                size_of::<T>() as u32,
                self.0 as _,
            );
            value.assume_init()
        }
    }

    pub fn read<T: Pod>(self, field: Field) -> T {
        self.plus(layout(field)).load()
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

#[derive(Clone, Copy, PartialEq)]
pub struct User(pub u64);

impl User {
    pub const NULL: Self = Self(0);

    pub fn plus(self, bytes: i32) -> Self {
        Self(self.0.wrapping_add_signed(bytes.into()))
    }

    pub fn read<T: Pod>(self, offset: i32) -> T {
        let (mut value, source) = (MaybeUninit::<T>::uninit(), self.plus(offset).0);
        // SAFETY: the helper fills all of `value`, with zeros if it fails. Any bytes are a `Pod`.
        unsafe {
            bpf_probe_read_user(
                value.as_mut_ptr().cast(),
                size_of::<T>() as u32,
                source as _,
            );
            value.assume_init()
        }
    }

    pub fn follow(self, offset: i32) -> Self {
        Self(self.read(offset))
    }

    /// Returns 0, or an error if a page is not in memory. It never brings one in.
    pub fn copy_to(self, buffer: &mut [u8]) -> u16 {
        // SAFETY: the helper writes only to `buffer`, and survives any source address.
        let error = unsafe {
            bpf_probe_read_user(buffer.as_mut_ptr().cast(), buffer.len() as u32, self.0 as _)
        };
        error.cast_unsigned() as u16
    }
}

/// `len`, at most `max`, in a form that the verifier can follow: the compiler would otherwise drop
/// a bound that it can prove and the verifier can't.
pub fn bounded(len: usize, max: usize) -> usize {
    // SAFETY: a reference is valid to read.
    unsafe { core::ptr::read_volatile(&raw const len) }.min(max)
}

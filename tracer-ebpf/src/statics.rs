//! State that lives between one hook and the next.

use core::cell::UnsafeCell;

/// Memory for the hooks that run under the kernel's `oom_lock`, of which one runs at a time.
pub struct OomLocked<T>(UnsafeCell<T>);

// SAFETY: `get` leaves it to its callers to hold the lock.
unsafe impl<T> Sync for OomLocked<T> {}

impl<T: bytemuck::Zeroable> OomLocked<T> {
    pub const fn zeroed() -> Self {
        // SAFETY: `T` is `Zeroable`.
        Self(UnsafeCell::new(unsafe { core::mem::zeroed() }))
    }

    /// # Safety
    ///
    /// The current thread must hold `oom_lock`, and no earlier reference may still be in use.
    #[expect(clippy::mut_from_ref, reason = "the kernel's lock makes it exclusive")]
    pub unsafe fn get(&self) -> &mut T {
        // SAFETY: by this function's contract.
        unsafe { &mut *self.0.get() }
    }
}

/// A word that one CPU writes and any may read. Older kernels have no atomic loads in BPF.
pub struct SharedWord(UnsafeCell<u64>);

// SAFETY: an aligned volatile word is read and written whole, as with the kernel's `READ_ONCE`.
unsafe impl Sync for SharedWord {}

impl SharedWord {
    pub const fn new() -> Self {
        Self(UnsafeCell::new(0))
    }

    pub fn get(&self) -> u64 {
        // SAFETY: the cell is valid and aligned, and no reference into it exists.
        unsafe { self.0.get().read_volatile() }
    }

    pub fn set(&self, value: u64) {
        // SAFETY: as in `get`.
        unsafe { self.0.get().write_volatile(value) }
    }
}

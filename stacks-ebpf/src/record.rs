//! A sample while it is being put together.

use oomwhy_stacks_common::{MAX_LINE_TABLE_BYTES, MAX_STACK_BYTES, PythonLayout, Sample};

use crate::memory::{Kernel, User, bounded};

/// The most that can be appended at once.
const PIECE_BYTES: usize = MAX_LINE_TABLE_BYTES;
/// A Python frame that starts before the record is full has room.
const TAIL_BYTES: usize = MAX_STACK_BYTES + 2 * PIECE_BYTES;

#[repr(C)]
pub struct Record {
    /// For the functions that walk Python's frames.
    pub python: PythonLayout,
    tail_len: usize,
    pub sample: Sample,
    tail: [u8; TAIL_BYTES],
}

impl Record {
    pub fn clear(&mut self) {
        self.tail_len = 0;
        // A read that fails fills its buffer with zeros.
        Kernel::NULL.copy_to(bytemuck::bytes_of_mut(&mut self.sample));
    }

    pub fn tail_len(&self) -> usize {
        self.tail_len
    }

    pub fn has_room_for_a_piece(&self) -> bool {
        self.tail_len <= TAIL_BYTES - PIECE_BYTES
    }

    pub fn is_full(&self) -> bool {
        self.tail_len >= MAX_STACK_BYTES
    }

    /// Appends `len` bytes, at most a piece, and returns how many: none if they can't be read.
    pub fn append(&mut self, source: User, len: usize) -> usize {
        let start = bounded(self.tail_len, TAIL_BYTES - PIECE_BYTES);
        let len = bounded(len, PIECE_BYTES);
        if source.copy_to(&mut self.tail[start..start + len]) != 0 {
            return 0;
        }
        self.tail_len += len;
        len
    }

    pub fn bytes(&self) -> &[u8] {
        let len = size_of::<Sample>() + bounded(self.tail_len, TAIL_BYTES);
        let start = core::ptr::from_ref(self).cast::<u8>();
        // SAFETY: `Sample` has no padding, `tail` follows it at once, and `len` ends within `tail`.
        unsafe { core::slice::from_raw_parts(start.add(core::mem::offset_of!(Self, sample)), len) }
    }
}

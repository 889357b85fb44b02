//! The data of numpy's arrays, PyTorch's tensors and Arrow's arrays, which is in no Python object.
//!
//! The last two are C++ and promise no layout, so each step checks the shape of what it reads.

use super::objects::{Slots, words};
use crate::sources::contents::process::{Memory, all_or_some};

const MAX_DIMENSIONS: u64 = 64;
const OWNS_DATA: u64 = 4;
/// Of the chunks, columns or children in a vector, so many stand for all.
const ELEMENTS_READ: u64 = 32;
const MAX_ARROW_DEPTH: u32 = 4;

pub enum NumpyData {
    /// What it owns, and its elements if those are objects.
    Own(u64, Option<Slots>),
    /// It is a view of this object.
    Base(u64),
}

pub fn numpy_data(memory: &Memory, array: u64) -> Option<NumpyData> {
    if memory.unsigned(array + 64)? & OWNS_DATA == 0 {
        return memory.pointer(array + 48).map(NumpyData::Base);
    }
    let (data, lengths, strides) = (
        memory.pointer(array + 16)?,
        memory.pointer(array + 32)?,
        memory.pointer(array + 40)?,
    );
    let mut bytes = 0;
    for axis in 0..memory.unsigned(array + 24)?.min(MAX_DIMENSIONS) {
        let (length, stride) = (
            memory.size(lengths + 8 * axis)?,
            memory.size(strides + 8 * axis)?,
        );
        bytes = length
            .checked_mul(stride)
            .filter(|&it| it < 1 << 44)?
            .max(bytes);
    }
    let has_objects = memory.byte(memory.pointer(array + 56)? + 24)? == b'O';
    Some(NumpyData::Own(
        memory.resident_part(data, bytes),
        has_objects.then(|| words(data, bytes / 8)),
    ))
}

/// What a tensor shares with its views.
pub struct Storage {
    pub address: u64,
    pub references: u64,
    /// In RAM. A GPU's memory has none.
    pub bytes: u64,
}

pub fn tensor_storage(memory: &Memory, tensor: u64) -> Option<Storage> {
    // Older releases have a flag before the pointer, and two words for an object's counts.
    let inner = [16, 24]
        .into_iter()
        .find_map(|offset| memory.pointer(tensor + offset).filter(|it| it % 8 == 0))?;
    let header = [16, 24]
        .into_iter()
        .find(|header| memory.pointer(inner + header).is_some())?;
    let address = memory.pointer(inner + header)?;
    let (data, _deleter) = (
        memory.pointer(address + header)?,
        memory.pointer(address + header + 8)?,
    );
    let is_on_cpu = memory.byte(address + header + 24)? == 0;
    let bytes = memory
        .size(address + header + 32)
        .filter(|&it| is_on_cpu && it < 1 << 44)?;
    Some(Storage {
        address,
        references: memory.unsigned(address + 8).filter(|&count| count > 0)?,
        bytes: memory.resident_part(data, bytes),
    })
}

/// pyarrow's objects have a `shared_ptr`, and the same pointer again after it.
pub fn arrow_object(memory: &Memory, object: u64) -> Option<u64> {
    let mut words = (object + 16..object + 64).step_by(8);
    words.find_map(|word| {
        memory
            .pointer(word)
            .filter(|&it| memory.word(word + 16) == Some(it))
    })
}

pub fn arrow_table_bytes(memory: &Memory, table: u64) -> Option<u64> {
    sum_over(memory, table + 32, |column| {
        arrow_chunks_bytes(memory, column)
    })
}

pub fn arrow_chunks_bytes(memory: &Memory, chunks: u64) -> Option<u64> {
    sum_over(memory, chunks, |array| arrow_array_bytes(memory, array))
}

pub fn arrow_array_bytes(memory: &Memory, array: u64) -> Option<u64> {
    array_data_bytes(memory, memory.pointer(array + 8)?, MAX_ARROW_DEPTH)
}

fn array_data_bytes(memory: &Memory, data: u64, depth: u32) -> Option<u64> {
    let own = sum_over(memory, data + 40, |buffer| {
        let bytes = memory.size(buffer + 24).filter(|&it| it < 1 << 44)?;
        Some(memory.resident_part(memory.pointer(buffer + 16)?, bytes))
    });
    let of_children = sum_over(memory, data + 64, |child| {
        array_data_bytes(memory, child, depth.checked_sub(1)?)
    });
    Some(own?.saturating_add(of_children.unwrap_or(0)))
}

/// `vector` is a `std::vector` of `shared_ptr`s.
fn sum_over(memory: &Memory, vector: u64, bytes_of: impl Fn(u64) -> Option<u64>) -> Option<u64> {
    let (start, end) = (memory.pointer(vector)?, memory.pointer(vector + 8)?);
    let len = end
        .checked_sub(start)
        .filter(|bytes| (16..1 << 28).contains(bytes))?
        / 16;
    let read =
        all_or_some(len, ELEMENTS_READ).filter_map(|n| bytes_of(memory.pointer(start + 16 * n)?));
    Some(read.fold(0, u64::saturating_add).saturating_mul(len) / len.min(ELEMENTS_READ))
}

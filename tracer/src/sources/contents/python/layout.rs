//! Where each version of CPython keeps what the probes don't read. The offsets are from its headers.

use oomwhy_stacks_common::PythonLayout;

use crate::cpython::Version;
use crate::sources::contents::process::Memory;

#[derive(Clone, Copy)]
pub struct Layout {
    pub minor: u8,
    /// What the probes know of threads, frames, code and strings.
    pub shared: PythonLayout,
    pub runtime_interpreter: u64,
    pub interpreter_modules: u64,
    pub interpreter_threads: u64,
    pub frame_globals: u64,
    pub frame_locals: u64,
    pub code_constants: u64,
    pub code_names: u64,
    pub code_local_names: u64,
    pub code_stack_size: u64,
    pub function_code: u64,
    pub function_globals: u64,
    /// Its defaults, its closure and its dict.
    pub function_data: [u64; 3],
    /// Up to 3.10 a pointer to the frame is there, and later the frame itself.
    pub generator_frame: u64,
    pub type_cached_keys: u64,
    pub tuple_items: u64,
    pub pool_bytes: u64,
}

impl Layout {
    /// `runtime` is the address of `_PyRuntime`. A free-threaded build has another allocator and other
    /// headers, and is not read.
    pub fn of(version: Version, memory: &Memory, runtime: u64) -> Option<Self> {
        let (minor, shared) = (
            version.minor,
            version.layout().filter(|_| !version.is_free_threaded)?,
        );
        // Each row has the offsets from 3.8 to 3.15.
        let pick = |row: [u64; 8]| row.get(usize::from(minor).checked_sub(8)?).copied();
        // From 3.13 on these move between patch releases, and `_PyRuntime` starts with a list of them.
        let listed = |row: [u64; 8]| match minor {
            ..13 => pick(row),
            _ => memory
                .word(runtime + 8 * pick(row)?)
                .filter(|&it| it < 1 << 20),
        };
        Some(Self {
            minor,
            shared,
            runtime_interpreter: listed([32, 32, 32, 40, 40, 5, 5, 5])?,
            interpreter_modules: listed([56, 856, 856, 888, 944, 11, 12, 12])?,
            interpreter_threads: listed([8, 8, 8, 16, 72, 9, 9, 9])?,
            frame_globals: pick([48, 48, 48, 8, 24, 24, 24, 24])?,
            frame_locals: pick([360, 360, 352, 72, 72, 72, 80, 80])?,
            code_constants: pick([56, 56, 56, 24, 24, 24, 24, 24])?,
            code_names: pick([64, 64, 64, 32, 32, 32, 32, 32])?,
            code_local_names: pick([72, 72, 72, 96, 96, 96, 96, 96])?,
            code_stack_size: pick([32, 32, 32, 68, 64, 64, 64, 64])?,
            function_code: if minor < 10 { 16 } else { 48 },
            function_globals: if minor < 10 { 24 } else { 16 },
            function_data: if minor < 10 {
                [32, 48, 72]
            } else {
                [56, 72, 88]
            },
            generator_frame: pick([16, 16, 16, 80, 72, 72, 72, 72])?,
            type_cached_keys: pick([0, 0, 0, 872, 880, 880, 880, 888])?,
            tuple_items: if minor < 14 { 24 } else { 32 },
            pool_bytes: if minor < 10 { 4 << 10 } else { 16 << 10 },
        })
    }
}

/// An address, and one of the offsets in `Layout::shared`.
pub fn at(address: u64, offset: i32) -> u64 {
    address.wrapping_add_signed(offset.into())
}

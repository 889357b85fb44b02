//! Executables and libraries: their headers, their symbols, the names of their addresses, and how to
//! unwind through them. All of this runs in the inspector.
//!
//! A workload's executables are hostile input. They are read with `pread` and never mapped, so one
//! that is truncated raises no SIGBUS, and every decoder has a limit on its reads.

mod demangle;
mod dwarf;
mod elf;
mod file;
mod go;
mod names;
mod reader;
mod rules;
mod symbols;

pub use self::file::{ElfFile, Headers, Identity};
pub use self::names::{bare_frame, go_frames, look_up};
pub use self::rules::{UnwindRule, rule_at};

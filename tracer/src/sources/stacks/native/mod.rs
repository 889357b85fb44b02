//! Native code: which files a process has mapped, how to unwind through them, and the names of their
//! addresses. All that opens a file here runs in the inspector, to answer the `questions`.
//!
//! A workload's executables are hostile input. They are read with `pread` and never mapped, so one
//! that is truncated raises no SIGBUS, and every decoder has a limit on its reads.

mod demangle;
mod dwarf;
mod elf;
mod file;
mod go;
mod names;
mod questions;
mod reader;
mod rules;
mod symbols;
mod unwind;

pub use self::file::{ElfFile, Headers};
pub use self::names::bare_frame;
pub use self::questions::{
    Close, FindRule, FindStillMapped, LookUpNames, MappedFile, Named, OpenFile,
};
pub use self::rules::UnwindRule;
pub use self::unwind::{Registers, unwind};
#[cfg(any(test, feature = "fuzz"))]
pub use self::{names::look_up, rules::rule_at};

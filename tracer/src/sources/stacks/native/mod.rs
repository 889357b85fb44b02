//! Native code: unwinding a copy of a stack, and naming its addresses.
//!
//! A workload's executables are hostile input. They are read with `pread` and never mapped, so one
//! that is truncated raises no SIGBUS, and every decoder has a limit on its reads.

mod binary;
mod demangle;
mod dwarf;
mod elf;
mod go;
mod in_memory;
mod maps;
mod names;
mod process;
mod reader;
mod symbols;
mod unwind;

pub use self::binary::{Binaries, Binary};
pub use self::names::{Names, look_up};
pub use self::process::Process;
pub use self::unwind::{Registers, Unwinder};

//! What the stack probes and the agent agree on: which pages are sampled, where the kernel and
//! CPython keep things, and the records that cross the ring buffer.

#![no_std]

mod layout;
mod records;
mod sampling;

pub use self::layout::*;
pub use self::records::*;
pub use self::sampling::*;

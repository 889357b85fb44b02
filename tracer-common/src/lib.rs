//! What the probes and the agent agree on: where the kernel keeps things, and the records that
//! cross the ring buffer.

#![no_std]

mod failures;
mod layout;
mod records;

pub use self::failures::*;
pub use self::layout::{Field, Lookup, MISSING};
pub use self::records::*;

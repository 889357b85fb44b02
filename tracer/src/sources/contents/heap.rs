//! What the reader of one runtime's heap does.

use std::ops::Range;

use super::process::Space;
use super::tally::{Sample, Tally};
use crate::event::HeapRuntime;

/// The methods are called in this order.
pub trait Heap {
    fn runtime(&self) -> HeapRuntime;

    /// How much is in use of a heap that has a limit of its own.
    fn used_bytes(&self) -> Option<u64> {
        None
    }

    /// For a heap that has addresses of its own: takes those out of the rest, and counts them.
    fn count(&mut self, _rest: &mut Space, _tally: &mut Tally) {}

    /// For one that is strewn among the rest: what lies over an address, if the runtime manages it.
    fn name_address(&self, _address: u64) -> Option<Sample> {
        None
    }

    /// What the runtime has in a block from `malloc`.
    fn name_block(&self, _block: &Range<u64>) -> Option<Sample> {
        None
    }

    /// Adds what takes longer to find, such as what holds the memory. The tally so far has been sent.
    fn look_closer(&mut self, _tally: &mut Tally) {}
}

//! Processes that are alike, and how many of them would fit.

use crate::incident::Process;

pub struct Workers<'a> {
    pub name: &'a str,
    /// Those that are busy. Their parent is not one of them.
    pub members: Vec<&'a Process>,
    pub parent: Option<&'a Process>,
    /// How many there are with the idle ones.
    pub started: u64,
    /// What the largest has to itself.
    pub each: u64,
    /// What they have to themselves, together.
    pub private: u64,
    /// What they all map since a fork.
    pub shared: u64,
    /// All else in the scope that can't be reclaimed.
    pub overhead: u64,
    /// None had reached its full size.
    pub were_growing: bool,
    /// How many would fit. Fewer than the `members`, and 0 if not even one would.
    pub fit: u64,
}

//! The kernel's own account of a kill, from 2.6.32 to today.
//!
//! Text passes through these stages, each of which holds a bounded amount of it:
//! `wrapping` mends broken lines, `line` and `stamp` read one, `machine` decides which lines belong
//! together, and `report` makes an incident of them.

mod clock;
mod cursor;
mod follow;
mod line;
mod machine;
mod memory;
mod parser;
mod record;
mod report;
mod stamp;
mod table;
mod wrapping;

pub use self::clock::Calendar;
pub use self::follow::Follower;
pub use self::parser::Parser;
use crate::event::Origin;
use crate::incident::Incident;

/// What a log says happened.
#[derive(Debug, Clone, PartialEq)]
pub enum Finding {
    Kill(Box<Incident>),
    NoKill(Box<NoKill>),
}

/// The kernel ran out of memory, and the log names no victim.
#[derive(Debug, Clone, PartialEq)]
pub struct NoKill {
    pub origin: Origin,
    /// The name of the process whose allocation failed.
    pub trigger: Option<String>,
    /// `None` when the report just stops.
    pub ending: Option<Ending>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Ending {
    NobodyKillable,
    Panic,
}

/// The longest name that the kernel keeps for a process.
const COMM_LEN: usize = 15;

#[cfg(test)]
mod tests;

//! What a log says happened.

use crate::event::Origin;
use crate::incident::Incident;

#[derive(Debug, Clone, PartialEq)]
pub enum LogFinding {
    /// A kill, a panic, or an allocation that failed.
    Incident(Box<Incident>),
    NoKill(Box<NoKill>),
}

/// The kernel ran out of memory, and the log names no victim.
#[derive(Debug, Clone, PartialEq)]
pub struct NoKill {
    pub origin: Origin,
    /// The name of the process whose allocation failed.
    pub trigger: Option<String>,
    /// The kernel says that it found nothing to kill. Otherwise the report just stops.
    pub is_nobody_killable: bool,
}

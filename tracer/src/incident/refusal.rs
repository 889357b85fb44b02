//! Memory that a process asked for and did not get, shortly before it failed.

use serde::{Deserialize, Serialize};

use crate::event::WarningKind;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Refusal {
    pub reason: Refused,
    /// How the process ended, as `wait` gives it.
    pub status: i32,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Refused {
    ResourceLimit {
        resource: Resource,
        limit_bytes: u64,
        used_bytes: u64,
        asked_bytes: u64,
    },
    Overcommit {
        asked_bytes: u64,
    },
    FullTmpfs {
        size_bytes: u64,
        /// Where the process had it mounted.
        path: Option<String>,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Resource {
    AddressSpace,
    Data,
}

impl Resource {
    /// The shell's command for it.
    pub fn ulimit(self) -> &'static str {
        match self {
            Self::AddressSpace => "ulimit -v",
            Self::Data => "ulimit -d",
        }
    }
}

impl Refused {
    pub fn warning_kind(&self) -> WarningKind {
        match self {
            Self::FullTmpfs { .. } => WarningKind::ShmFull,
            _ => WarningKind::AllocationRefused,
        }
    }
}

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::open_enum;

/// Why it happened and what to change. Later releases may reword the prose.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Diagnosis {
    pub cause: Cause,
    /// One sentence.
    pub summary: String,
    #[serde(default)]
    pub evidence: Vec<Evidence>,
    /// The most useful first.
    #[serde(default)]
    pub advice: Vec<Advice>,
}

open_enum! {
    /// The first of these that holds.
    Cause {
        NodeExhausted = "node_exhausted",
        NumaExhausted = "numa_exhausted",
        SharedMemory = "shared_memory",
        KernelMemory = "kernel_memory",
        TooManyWorkers = "too_many_workers",
        Startup = "startup",
        Spike = "spike",
        SteadyGrowth = "steady_growth",
        Unknown = "unknown",
    }
}

/// A fact, in figures, that the diagnosis rests on.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Evidence {
    /// What the fact is about, such as `growth` or `consumer`.
    pub kind: String,
    pub text: String,
}

/// Something to do, or to know before doing it.
#[skip_serializing_none]
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Advice {
    /// What kind of change it is, such as `raise_limit` or `fewer_workers`.
    pub kind: String,
    pub text: String,
    /// A shell command that makes the change.
    pub command: Option<String>,
    /// Where no command would last: the YAML to put in the place that `text` names.
    pub fragment: Option<String>,
    /// The size to try.
    pub suggested_bytes: Option<u64>,
}

impl Advice {
    pub fn new(kind: &str, text: impl Into<String>) -> Self {
        Self {
            kind: kind.into(),
            text: text.into(),
            command: None,
            fragment: None,
            suggested_bytes: None,
        }
    }

    pub fn with_command(self, command: Option<String>) -> Self {
        Self { command, ..self }
    }
}

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::open_enum::open_enum;

/// The code that first touched the memory that was still there, from samples of anonymous pages.
#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Allocations {
    /// How much memory the samples stand for. Memory from before the agent started has none.
    pub sampled_bytes: u64,
    /// Largest first. The smallest can be left out.
    #[serde(default)]
    pub sites: Vec<Site>,
    /// The allocation that failed, which is often not the one to blame.
    pub last: Option<LastAllocation>,
    /// The code that wrote to tmpfs and shared memory, which the fields above leave out.
    pub shared_memory: Option<SharedMemory>,
}

/// The code that first wrote the pages of tmpfs, /dev/shm and shared mappings that were still there.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SharedMemory {
    /// How much memory the samples stand for. What was written by a process that has ended has none.
    pub sampled_bytes: u64,
    /// Largest first. The smallest can be left out.
    #[serde(default)]
    pub sites: Vec<Site>,
}

impl Allocations {
    /// How much shared memory the samples stand for.
    pub fn shared_bytes(&self) -> u64 {
        (self.shared_memory.as_ref()).map_or(0, |shared| shared.sampled_bytes)
    }
}

/// A stack that took memory. Stacks that differ only inside a library are one site.
#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Site {
    pub bytes: u64,
    pub pid: Option<u32>,
    /// How long ago its memory was first touched, on average.
    pub age_ms: Option<u64>,
    /// The size of the one block that it was filling, if most of its memory is in one.
    pub requested_bytes: Option<u64>,
    /// Innermost first.
    #[serde(default)]
    pub frames: Vec<Frame>,
    /// The outermost frames are missing.
    pub truncated: Option<bool>,
}

/// The stack of the allocation that failed.
#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LastAllocation {
    pub pid: Option<u32>,
    /// Innermost first.
    #[serde(default)]
    pub frames: Vec<Frame>,
    /// The outermost frames are missing.
    pub truncated: Option<bool>,
}

/// One call in a stack.
#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Frame {
    pub function: Option<String>,
    /// The source file. For native code without one, the executable or the library.
    pub file: Option<String>,
    pub line: Option<u32>,
    pub language: Option<Language>,
    /// For native code without a source file: the address in `file`, as addr2line takes it. In
    /// the innermost frame it is the start of the function.
    pub offset: Option<u64>,
    /// For native code without a source file: the GNU build id of `file`.
    pub build_id: Option<String>,
}

open_enum! {
    /// What a frame's code is written in.
    Language {
        Python = "python",
        Go = "go",
        /// C, C++, Rust, Fortran, or any other that is compiled ahead of time.
        Native = "native",
    }
}

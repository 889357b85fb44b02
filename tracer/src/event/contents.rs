use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::allocations::Frame;
use super::open_enum::open_enum;

/// What the memory of one process was, from samples of its addresses. It has names, sizes and counts,
/// and never a value.
#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Contents {
    pub pid: Option<u32>,
    /// How long before the event it was read.
    pub age_ms: Option<u64>,
    pub runtime: Option<HeapRuntime>,
    /// The process's anonymous memory then. In an event that has `heap`, only its runtime's heap.
    pub sampled_bytes: u64,
    /// By how much that has grown since an earlier reading, if there was one.
    pub growth_bytes: Option<u64>,
    /// Largest first. The smallest are left out. A `variable` holds memory that other items count too.
    #[serde(default)]
    pub items: Vec<Item>,
}

open_enum! {
    /// A runtime whose heap oomwhy can read.
    HeapRuntime {
        Jvm = "jvm",
        Python = "python",
        Go = "go",
        Node = "node",
    }
}

/// A heap against the limit that its runtime sets for it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct HeapUse {
    pub runtime: HeapRuntime,
    /// As in force: the JVM's `-Xmx`, or Node's `--max-old-space-size`.
    pub limit_bytes: u64,
    /// As last read, without the youngest objects. Garbage counts until it is collected.
    pub used_bytes: u64,
}

/// One part of a process's memory.
#[skip_serializing_none]
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Item {
    pub kind: ItemKind,
    /// Of the type, the variable or the threads. For other kinds, whose memory it is, such as `malloc`.
    pub name: Option<String>,
    pub bytes: u64,
    /// By how much it has grown since that earlier reading.
    pub growth_bytes: Option<u64>,
    /// About how many objects, blocks, threads or goroutines it is. For a variable, its entries, and
    /// for free memory, the arenas.
    pub count: Option<u64>,
    /// For a variable: the type of its value.
    pub type_name: Option<String>,
    /// The fields that refer to it, nearest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub held_by: Vec<String>,
    /// Where a variable lives, a site allocates, or goroutines wait. Innermost first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub frames: Vec<Frame>,
}

open_enum! {
    /// What a part of a process's memory is.
    ItemKind {
        /// Objects of one class. In a collected heap, garbage is among them.
        Type = "type",
        /// All that is reachable from one of Python's variables.
        Variable = "variable",
        /// What one line of Go had allocated, and was in use at an earlier collection.
        Site = "site",
        /// The stacks of goroutines that wait at one line.
        Goroutines = "goroutines",
        /// The stacks of threads.
        Threads = "threads",
        /// Blocks of an allocator that are in use, and have no type.
        Blocks = "blocks",
        /// Raw data outside a runtime's heap, to which its objects refer.
        Buffers = "buffers",
        /// What an allocator or a collector keeps, and no object is in.
        Free = "free",
        /// A collector's newest objects, most of which are garbage.
        Young = "young",
        /// A runtime's own memory, such as compiled code.
        Runtime = "runtime",
        Unnamed = "unnamed",
    }
}

impl Item {
    /// Whether it is the room that any collector keeps for new objects.
    pub fn is_headroom(&self) -> bool {
        self.name.is_none() && matches!(self.kind, ItemKind::Young | ItemKind::Free)
    }

    pub fn new(kind: ItemKind, name: Option<&str>, bytes: u64) -> Self {
        Self {
            kind,
            name: name.map(Into::into),
            bytes,
            growth_bytes: None,
            count: None,
            type_name: None,
            held_by: Vec::new(),
            frames: Vec::new(),
        }
    }
}

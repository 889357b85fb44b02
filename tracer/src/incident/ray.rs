use serde::{Deserialize, Serialize};

/// What a raylet was told that it has. Ray admits work by these, and enforces none of them.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct RayNode {
    pub id: Option<String>,
    pub cpus: Option<u64>,
    /// For the heaps of tasks and actors.
    pub memory_bytes: Option<u64>,
    pub object_store_bytes: Option<u64>,
}

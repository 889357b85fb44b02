use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::open_enum::open_enum;

/// The limit that was hit.
#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Scope {
    pub constraint: Option<Constraint>,
    pub level: Option<Level>,
    /// The cgroup that has the limit, from the host's root. Often an ancestor of the victim's.
    pub cgroup: Option<String>,
    /// The Kubernetes container whose limit this is. Also at the level `pod`, when the pod's cgroup
    /// only repeats this one container's limit.
    pub container: Option<String>,
    /// The cgroup's hard limit, or the RAM of the node or of the allowed NUMA nodes. Never swap.
    pub limit_bytes: Option<u64>,
    /// The cgroup's memory.high, above which it is throttled.
    pub high_bytes: Option<u64>,
    pub usage_bytes: Option<u64>,
    /// Swap alone, also on cgroup v1. Left out when there is no limit.
    pub swap_limit_bytes: Option<u64>,
    pub swap_usage_bytes: Option<u64>,
    /// True when memory.oom.group made the kernel kill a whole cgroup.
    pub group_kill: Option<bool>,
    /// The NUMA nodes that the allocation was bound to.
    pub numa_nodes: Option<Vec<u32>>,
    /// The node's RAM.
    pub node_total_bytes: Option<u64>,
    /// The node's MemAvailable in the last sample before the event.
    pub node_available_bytes: Option<u64>,
}

open_enum! {
    /// What confined the allocation, in the kernel's terms.
    Constraint {
        Memcg = "memcg",
        Global = "global",
        Cpuset = "cpuset",
        Mempolicy = "mempolicy",
    }
}

open_enum! {
    /// Whose limit it was.
    Level {
        Container = "container",
        Pod = "pod",
        AllPods = "all_pods",
        SlurmStep = "slurm_step",
        SlurmJob = "slurm_job",
        Unit = "unit",
        Cgroup = "cgroup",
        Node = "node",
        Numa = "numa",
    }
}

impl Level {
    pub fn is_slurms(&self) -> bool {
        matches!(self, Self::SlurmJob | Self::SlurmStep)
    }
}

/// What the scope's memory was made of. `anon_bytes`, `file_bytes`, `shmem_bytes`, `kernel_bytes`
/// and `socket_bytes` do not overlap.
#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Memory {
    /// Heaps and stacks.
    pub anon_bytes: Option<u64>,
    /// Page cache, without shared memory.
    pub file_bytes: Option<u64>,
    /// Shared memory and files in tmpfs.
    pub shmem_bytes: Option<u64>,
    /// Slab, page tables, kernel stacks, pipes and the like.
    pub kernel_bytes: Option<u64>,
    /// Network buffers.
    pub socket_bytes: Option<u64>,
    /// Part of `kernel_bytes`.
    pub slab_bytes: Option<u64>,
    /// Part of `kernel_bytes`.
    pub page_tables_bytes: Option<u64>,
    /// Part of `kernel_bytes`.
    pub kernel_stack_bytes: Option<u64>,
    /// Part of `file_bytes`: what has yet to be written to its disk.
    pub dirty_bytes: Option<u64>,
    /// Pages from the reserved pool of huge pages.
    pub huge_page_bytes: Option<u64>,
    pub swap_bytes: Option<u64>,
    /// The largest files in tmpfs, largest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<TmpfsFile>,
    /// Set when the figures come from a sample this long before the event.
    pub age_ms: Option<u64>,
}

/// A file that takes memory for as long as it exists.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TmpfsFile {
    /// As the workload sees it.
    pub path: String,
    pub bytes: u64,
}

/// The scope's memory at one moment.
#[skip_serializing_none]
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Point {
    /// Negative: before the event.
    pub offset_ms: i64,
    /// Page cache included.
    pub usage_bytes: u64,
    /// Usage less the caches that the kernel can drop. Only on sampled points, and at the kill.
    pub working_set_bytes: Option<u64>,
}

impl Point {
    /// At a kill, the kernel has just failed to drop any more.
    pub fn at_kill(usage_bytes: u64) -> Self {
        Self {
            offset_ms: 0,
            usage_bytes,
            working_set_bytes: Some(usage_bytes),
        }
    }
}

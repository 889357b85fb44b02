//! What is known of a Slurm job beyond the path of its cgroup.

use serde::{Deserialize, Serialize};

use crate::event::Slurm;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent facts")]
pub struct Job {
    /// From the host's root.
    pub cgroup: String,
    /// What events say of the job as a whole.
    pub facts: Slurm,
    /// Who is told. Never root: a job chooses the paths that are written with these ids.
    pub owner: Option<Account>,
    /// On this node.
    pub limit: Option<u64>,
    pub request: Option<Request>,
    pub has_gpus: bool,
    pub has_other_nodes: bool,
    /// One of its tasks failed or was cancelled, or it lost a process. Its peak is then not its need.
    pub has_failed: bool,
    /// It ran a JVM or the like, whose heap would shrink with the request.
    pub has_managed_runtime: bool,
    /// Set on the node that runs the batch script.
    pub script_pid: Option<u32>,
    /// The file that the batch script writes to.
    pub output: Option<String>,
    pub submit_folder: Option<String>,
}

/// The ids that a process runs with.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Account {
    pub uid: u32,
    pub gid: u32,
    pub groups: Vec<u32>,
}

/// Memory, as the job asked for it.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Request {
    pub per: Per,
    pub bytes: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Per {
    Node,
    Cpu,
    Gpu,
}

/// The limits of the jobs that share a node.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct JobLimits {
    pub total_bytes: u64,
    /// How many jobs have none.
    pub unlimited: u64,
}

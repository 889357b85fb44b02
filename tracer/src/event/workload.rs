use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

/// Whose a process is. The layers stack: a Ray worker may run in a container in a pod.
#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Workload {
    pub kubernetes: Option<Kubernetes>,
    pub container: Option<Container>,
    pub slurm: Option<Slurm>,
    pub ray: Option<Ray>,
    pub systemd: Option<Systemd>,
}

/// A pod.
#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Kubernetes {
    /// As in the cgroup path: for a static pod, the hash of its configuration. Empty where a pasted
    /// text lacks it.
    pub pod_uid: String,
    pub namespace: Option<String>,
    pub pod: Option<String>,
    pub container: Option<String>,
    /// `Guaranteed`, `Burstable` or `BestEffort`.
    pub qos_class: Option<String>,
    /// The top of the pod's chain of owners, as far as the agent may read it.
    pub owner: Option<Owner>,
    /// The container's.
    pub memory_request_bytes: Option<u64>,
    /// The container's.
    pub memory_limit_bytes: Option<u64>,
    /// How often the container had been restarted before this run.
    pub restart_count: Option<u32>,
}

/// What made a pod: a Deployment, a CronJob, a RayCluster, a ClusterServiceVersion and so on.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Owner {
    pub kind: String,
    pub name: String,
}

/// A container.
#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Container {
    /// Empty where a pasted text lacks it. For LXC, the container's name.
    pub id: String,
    pub name: Option<String>,
    /// `containerd`, `cri-o`, `docker`, `podman` or `lxc`.
    pub runtime: Option<String>,
    /// As the pod's spec, Docker or Podman gives it.
    pub image: Option<String>,
    /// With a rootless Docker or Podman, the user whose container it is.
    pub owner_uid: Option<u32>,
}

/// A Slurm job.
#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Slurm {
    /// The raw id, which each array task and heterogeneous component has for itself.
    pub job_id: Option<u64>,
    /// The job's unique id, where the cgroup path has that in place of `job_id`.
    pub sluid: Option<String>,
    /// A number, `batch`, `extern` or `interactive`.
    pub step: Option<String>,
    /// The task's number in its step.
    pub task: Option<u32>,
    /// The process's rank, by its own account: torchrun's, or else MPI's, or else Slurm's.
    pub rank: Option<u32>,
    /// The name of the job's owner.
    pub user: Option<String>,
    /// The uid of the job's owner.
    pub uid: Option<u32>,
    /// This and the fields below are from the job's environment, which its owner can set.
    pub job_name: Option<String>,
    /// The account that it is charged to.
    pub account: Option<String>,
    /// The 123 of `123_4`.
    pub array_job_id: Option<u64>,
    /// The 4 of `123_4`.
    pub array_task_id: Option<u64>,
    /// The 123 of `123+1`.
    pub het_job_id: Option<u64>,
    /// The 1 of `123+1`.
    pub het_job_offset: Option<u64>,
    /// What the whole job asked for on this node.
    pub memory_request_bytes: Option<u64>,
}

impl Slurm {
    /// The id as squeue shows it: `123_4`, `123+1` or `123`.
    pub fn typed_id(&self) -> String {
        let array = self.array_job_id.zip(self.array_task_id);
        let het = self.het_job_id.zip(self.het_job_offset);
        (array.map(|(id, task)| format!("{id}_{task}")))
            .or(het.map(|(id, offset)| format!("{id}+{offset}")))
            .or(self.job_id.map(|id| id.to_string()))
            .or(self.sluid.clone())
            .unwrap_or_default()
    }
}

/// A Ray process, by its own account.
#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Ray {
    /// What follows `ray::` in its title. One bare name may be an actor's or a task's.
    pub title: Option<String>,
    pub actor_class: Option<String>,
    /// The task's name, as Ray gives it: for an actor, `Class.method`.
    pub task: Option<String>,
    /// Set for Ray's own processes, which run no user code: `raylet`, `gcs_server`, `IDLE`,
    /// `DashboardAgent` and so on.
    pub component: Option<String>,
    /// The name that the actor was given, where Ray's monitor killed it.
    pub actor_name: Option<String>,
    pub actor_id: Option<String>,
    pub job_id: Option<String>,
    pub worker_id: Option<String>,
    /// The id of its Ray node.
    pub node_id: Option<String>,
    /// As Ray prints it: in the worker's own pid namespace.
    pub pid: Option<u32>,
    /// Under KubeRay, the name of the RayCluster.
    pub cluster: Option<String>,
    /// Under KubeRay, the group of its pod.
    pub group: Option<String>,
}

/// A systemd unit.
#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Systemd {
    pub unit: String,
    /// Set when the unit belongs to this user's own manager, as `systemctl --user` shows it.
    pub manager_uid: Option<u32>,
}

//! A name for all the runs of a workload.

use crate::event::{Workload, WorkloadKey, workload_name};

/// `Deployment ml/worker, container app`, `Slurm job train of ana`, `unit db.service`.
pub fn recurring_name(workload: &Workload) -> Option<String> {
    if let Some(job) = &workload.slurm
        && let Some((name, uid)) = job.job_name.as_ref().zip(job.uid)
    {
        let user = job.user.clone().unwrap_or_else(|| format!("uid {uid}"));
        return Some(format!("Slurm job {name} of {user}"));
    }
    match workload.key_as::<&str>()? {
        WorkloadKey::Kubernetes {
            namespace,
            kind,
            name,
            container,
        } => {
            let container = container.map(|name| format!(", container {name}"));
            let container = container.unwrap_or_default();
            Some(format!("{kind} {namespace}/{name}{container}"))
        }
        _ => workload_name(workload),
    }
}

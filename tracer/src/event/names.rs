//! What people call a process, a workload and a limit. It is beside their data, so that a new
//! platform's names are added in the same place.

use std::fmt;

use super::{Constraint, Level, Process, Ray, Scope, Slurm, Workload};

/// The shortest name that its owner would know a process by.
pub fn process_name(process: &Process) -> &str {
    let ray = process
        .workload
        .as_ref()
        .and_then(|workload| workload.ray.as_ref());
    let pod = (process.workload.as_ref()).and_then(|workload| workload.kubernetes.as_ref());
    ray.filter(|ray| ray.component.is_none())
        .and_then(|ray| ray.actor_class.as_deref().or(ray.title.as_deref()))
        .or(process.comm.as_deref())
        // An eviction names containers, and no process.
        .or(pod.and_then(|pod| pod.container.as_deref()))
        .unwrap_or("an unnamed process")
}

/// Where a process runs, innermost first: `pod ml/worker-9w5p5`, `Slurm job 42, step 0`.
pub fn workload_name(workload: &Workload) -> Option<String> {
    let pod = workload
        .kubernetes
        .as_ref()
        .map(|pod| match (&pod.namespace, &pod.pod) {
            (Some(namespace), Some(name)) => format!("pod {namespace}/{name}"),
            (None, Some(name)) => format!("pod {name}"),
            _ if pod.pod_uid.is_empty() => "a pod".into(),
            _ => format!("pod {}", pod.pod_uid),
        });
    let container = || {
        let container = workload.container.as_ref()?;
        Some(match &container.name {
            Some(name) => format!("container {name}"),
            None if container.id.is_empty() => "a container".into(),
            None if container.runtime.as_deref() == Some("lxc") => {
                format!("container {}", container.id)
            }
            None => format!("container {:.12}", container.id),
        })
    };
    let job = workload.slurm.as_ref().map(job_name);
    let layers: Vec<_> = pod.or_else(container).into_iter().chain(job).collect();
    if layers.is_empty() {
        return workload
            .systemd
            .as_ref()
            .map(|systemd| format!("unit {}", systemd.unit));
    }
    Some(layers.join(" in "))
}

/// Whose limit it is: `the container`, `all pods together`.
pub fn scope_name(scope: &Scope) -> &'static str {
    match scope.level {
        _ if scope.container.is_some() => "the container",
        Some(Level::Container) => "the container",
        Some(Level::Pod) => "the pod",
        Some(Level::AllPods) => "all pods together",
        Some(Level::SlurmStep) => "the step",
        Some(Level::SlurmJob) => "the job",
        Some(Level::Unit) => "the unit",
        Some(Level::Cgroup) => "the cgroup",
        Some(Level::Node) => "the node",
        Some(Level::Numa) => "the allowed NUMA nodes",
        _ if scope.constraint == Some(Constraint::Memcg) => "a cgroup",
        _ => "something",
    }
}

fn job_name(job: &Slurm) -> String {
    let mut id = job.typed_id();
    // An array's ids are the job's own claim, and the raw id is not.
    if let Some(raw) = job.job_id.filter(|raw| raw.to_string() != id) {
        id = format!("{id} (id {raw})");
    }
    match &job.step {
        Some(step) => format!("Slurm job {id}, step {step}"),
        None => format!("Slurm job {id}"),
    }
}

impl fmt::Display for Ray {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let title = self.title.as_deref().unwrap_or_default();
        match (&self.component, &self.actor_class, &self.task) {
            (Some(component), ..) if component == "IDLE" => f.write_str("an idle Ray worker"),
            (Some(component), ..) => write!(f, "Ray's {component}"),
            (None, Some(class), task) => write!(f, "Ray actor {}", task.as_ref().unwrap_or(class)),
            (None, None, Some(task)) => write!(f, "Ray task {task}"),
            (None, None, None) if title.is_empty() => f.write_str("a Ray worker"),
            (None, None, None) => write!(f, "Ray worker {title}"),
        }
    }
}

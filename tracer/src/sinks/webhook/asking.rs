//! The command that gives the whole answer, of which a notice is only the start.

use std::path::{Path, PathBuf};

use crate::event::{Event, Workload};
use crate::format::shell_word;
use crate::history::DEFAULT_FOLDER;

/// How this agent's history is asked.
pub enum Asking {
    Cluster,
    Folder(PathBuf),
}

impl Asking {
    pub fn here(history: &Path) -> Self {
        // The kubelet sets it in every pod.
        match std::env::var_os("KUBERNETES_SERVICE_HOST") {
            Some(_) => Self::Cluster,
            None => Self::Folder(history.into()),
        }
    }

    pub fn command(&self, event: &Event) -> String {
        let workload = event.body.suspects_workload();
        let node = event.origin.node.as_deref().unwrap_or("the node");
        let (flag, value) = workload.and_then(filter).unwrap_or_else(|| {
            let time = event.origin.time.unwrap_or_default();
            ("since", time.strftime("%FT%RZ").to_string())
        });
        let filter = format!("--{flag}={}", shell_word(&value));
        match self {
            Self::Cluster => format!(
                "The whole answer: oomwhy report --cluster --node={} {filter}",
                shell_word(node)
            ),
            Self::Folder(folder) => {
                let path = (folder != DEFAULT_FOLDER)
                    .then(|| format!(" {}", shell_word(&folder.to_string_lossy())));
                let path = path.unwrap_or_default();
                format!("The whole answer, on {node}: sudo oomwhy report {filter}{path}")
            }
        }
    }
}

fn filter(workload: &Workload) -> Option<(&'static str, String)> {
    if let Some(job) = &workload.slurm {
        let id = job.job_id.map(|id| id.to_string());
        Some(("job", id.or(job.sluid.clone())?))
    } else if let Some(pod) = &workload.kubernetes {
        let name = pod.namespace.as_ref().zip(pod.pod.as_ref());
        let name = name.map(|(namespace, name)| format!("{namespace}/{name}"));
        Some(("pod", name.unwrap_or(pod.pod_uid.clone())))
    } else if let Some(container) = &workload.container {
        Some((
            "container",
            container.name.clone().unwrap_or(container.id.clone()),
        ))
    } else {
        Some(("unit", workload.systemd.as_ref()?.unit.clone()))
    }
}

//! The one answer to "which workload is this?".

use super::{Kubernetes, Workload};

/// Two processes belong to the same workload when their keys are equal. A key stays the same when
/// the workload is restarted, as far as its names are known.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum WorkloadKey<Name = String> {
    SlurmJob {
        id: Option<u64>,
        sluid: Option<Name>,
    },
    /// One container of all the pods that have the same top owner, or of a pod that has none.
    Kubernetes {
        namespace: Name,
        /// The owner's, such as `Deployment`, or else `Pod`.
        kind: Name,
        name: Name,
        container: Option<Name>,
    },
    /// A pod that is known only from its cgroup.
    UnnamedPod {
        uid: Name,
    },
    Container {
        id: Name,
    },
    Unit {
        name: Name,
        manager_uid: Option<u32>,
    },
}

impl WorkloadKey {
    /// A login, a terminal or a command has a new scope each time, so that does not say what ran in it.
    pub fn is_passing_unit(&self) -> bool {
        matches!(self, Self::Unit { name, .. } if !name.ends_with(".service"))
    }
}

impl Workload {
    /// A job that runs in a pod is a workload of its own. `None` for a Ray process outside of any.
    pub fn key(&self) -> Option<WorkloadKey> {
        self.key_as()
    }

    /// The same with `&str` for names, where it is only hashed or compared.
    pub fn key_as<'a, Name: From<&'a str>>(&'a self) -> Option<WorkloadKey<Name>> {
        if let Some(job) = &self.slurm {
            Some(WorkloadKey::SlurmJob {
                id: job.job_id,
                sluid: job.sluid.as_deref().map(Name::from),
            })
        } else if let Some(pod) = &self.kubernetes {
            Some(pod.key())
        } else if let Some(container) = &self.container {
            Some(WorkloadKey::Container {
                id: container.id.as_str().into(),
            })
        } else {
            self.systemd.as_ref().map(|systemd| WorkloadKey::Unit {
                name: systemd.unit.as_str().into(),
                manager_uid: systemd.manager_uid,
            })
        }
    }
}

impl Kubernetes {
    fn key<'a, Name: From<&'a str>>(&'a self) -> WorkloadKey<Name> {
        let (kind, name) = match (&self.owner, &self.pod) {
            (Some(owner), _) => (owner.kind.as_str(), &owner.name),
            (None, Some(pod)) => ("Pod", pod),
            (None, None) => {
                let uid = self.pod_uid.as_str().into();
                return WorkloadKey::UnnamedPod { uid };
            }
        };
        WorkloadKey::Kubernetes {
            namespace: self.namespace.as_deref().unwrap_or_default().into(),
            kind: kind.into(),
            name: name.as_str().into(),
            container: self.container.as_deref().map(Name::from),
        }
    }
}

impl Workload {
    /// Namespace, kind, name and container. An id that the next run will not have is left out, or the
    /// series would be without number.
    pub fn metric_labels(&self) -> [String; 4] {
        let of_kind = |kind: &str, name| [String::new(), kind.into(), name, String::new()];
        // Alerts select a pod by its namespace, whatever runs in it.
        let of_pod = self.kubernetes.as_ref().map(Kubernetes::key);
        match of_pod.or_else(|| self.key()) {
            Some(WorkloadKey::Kubernetes {
                namespace,
                kind,
                name,
                container,
            }) => [namespace, kind, name, container.unwrap_or_default()],
            Some(WorkloadKey::UnnamedPod { .. }) => of_kind("Pod", String::new()),
            Some(WorkloadKey::SlurmJob { .. }) => {
                let user = self.slurm.as_ref().and_then(|job| job.user.clone());
                of_kind("slurm_user", user.unwrap_or_default())
            }
            Some(WorkloadKey::Container { .. }) => of_kind("container", String::new()),
            Some(WorkloadKey::Unit { name, .. }) => of_kind("unit", name),
            None => Default::default(),
        }
    }
}

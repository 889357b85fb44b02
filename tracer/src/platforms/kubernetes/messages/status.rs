//! A pod, as far as a paste shows it.

use std::sync::Arc;

use jiff::Timestamp;

use crate::event::{self, Container, Kubernetes, Owner, Workload};
use crate::incident::{Manager, Pod, Process, Reference};

#[derive(Debug, Clone, Default)]
pub struct Status {
    /// Its `containers` are those whose resources the paste shows.
    pub pod: Pod,
    pub node: Option<String>,
    /// The kubelet evicted it, whatever for.
    pub is_evicted: bool,
}

/// How one run of a container ended.
#[derive(Debug, Clone, Default)]
pub struct Ending {
    /// Where the text has it.
    pub at: usize,
    pub container: Option<String>,
    /// `containerd://ID`
    pub container_id: Option<String>,
    pub reason: String,
    /// The runtime's own first process was killed, before the program ran.
    pub never_ran: bool,
    pub exit_code: Option<i32>,
    pub started: Option<Timestamp>,
    pub finished: Option<Timestamp>,
    pub restarts: Option<u32>,
}

impl Ending {
    pub fn is_oom_kill(&self) -> bool {
        self.reason == "OOMKilled" || self.never_ran
    }

    pub fn is_notable(&self) -> bool {
        self.is_oom_kill() || self.exit_code == Some(137)
    }
}

impl Status {
    /// Keeps what the pod's labels tell of where it comes from. Its owner must be set first.
    pub fn read_labels(&mut self, labels: &[(&str, &str)]) {
        let label = |key| Some(labels.iter().find(|label| label.0 == key)?.1);
        let of_ray = labels.iter().filter(|(key, _)| key.starts_with("ray.io/"));
        self.pod.marks = of_ray
            .map(|&(key, value)| (key.into(), value.into()))
            .collect();

        let owners = &mut self.pod.owners;
        // Only a Deployment adds this label, and it names its ReplicaSets for it.
        let deployment = (owners.chain.first().zip(label("pod-template-hash")))
            .filter(|(owner, _)| owner.kind == "ReplicaSet")
            .and_then(|(owner, hash)| owner.name.strip_suffix(hash)?.strip_suffix('-'))
            .map(|name| Reference {
                api_version: "apps/v1".into(),
                kind: "Deployment".into(),
                name: name.into(),
                ..Reference::default()
            });
        owners.chain.extend(deployment);
        if label("app.kubernetes.io/managed-by") == Some("Helm") {
            let release = label("app.kubernetes.io/instance").map(Into::into);
            owners.manager = release.map(|release| Manager::Helm { release });
        }
    }

    pub fn set_owner(&mut self, kind: &str, name: &str) {
        if kind == "Node" {
            self.pod.is_static = true;
            return;
        }
        self.pod.owners.chain = vec![Reference {
            kind: kind.into(),
            name: name.into(),
            ..Reference::default()
        }];
    }

    /// A container of the pod, since a status names no process.
    pub fn victim(&self, container: Option<&str>, id: Option<&str>) -> Process {
        let pod = &self.pod;
        let spec = container.and_then(|name| pod.container(name));
        let known = |text: &String| Some(text.clone()).filter(|text| !text.is_empty());
        let kubernetes = Kubernetes {
            pod_uid: pod.uid.clone(),
            namespace: known(&pod.namespace),
            pod: known(&pod.name),
            container: container.map(Into::into),
            qos_class: pod.qos_class.clone(),
            owner: pod.owners.chain.last().map(|owner| Owner {
                kind: owner.kind.clone(),
                name: owner.name.clone(),
            }),
            memory_request_bytes: spec.and_then(|spec| spec.resources.memory_request()),
            memory_limit_bytes: spec.and_then(|spec| spec.resources.memory_limit()),
            restart_count: None,
        };
        let container = (id.and_then(|id| id.split_once("://"))).map(|(runtime, id)| Container {
            id: id.into(),
            runtime: Some(runtime.into()),
            image: spec.and_then(|spec| spec.image.clone()),
            ..Container::default()
        });
        let workload = Workload {
            kubernetes: Some(kubernetes),
            container,
            ..Workload::default()
        };
        Process {
            // Advice rewrites a container's whole block of resources, so it must have seen that.
            pod: spec.map(|_| Arc::new(pod.clone())),
            ..Process::from(event::Process {
                workload: Some(workload),
                ..event::Process::default()
            })
        }
    }
}

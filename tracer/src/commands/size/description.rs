//! What a workload is called and how it is deployed, without the details of one run. Those are long,
//! and say nothing of the others.

use serde::{Deserialize, Serialize};

use crate::event::{Container, Kubernetes, Manifest, Slurm, Workload};

/// Most fit this.
const USUAL_BYTES: usize = 1000;

#[derive(Default, Serialize, Deserialize)]
pub struct Description<M = Manifest> {
    pub workload: Workload,
    pub manifest: Option<M>,
}

/// As JSON, which takes a fraction of the room.
pub fn write_description(run: &Workload, manifest: Option<&Manifest>) -> Box<[u8]> {
    let named_pod = run.kubernetes.as_ref().filter(|pod| pod.pod.is_some());
    let of_any_run = named_pod.map(|pod| Kubernetes {
        namespace: pod.namespace.clone(),
        pod: pod.pod.clone(),
        container: pod.container.clone(),
        owner: pod.owner.clone(),
        pod_uid: String::new(),
        qos_class: None,
        restart_count: None,
        ..*pod
    });
    let container = run.container.as_ref().filter(|_| named_pod.is_none());
    let workload = Workload {
        kubernetes: of_any_run.or_else(|| run.kubernetes.clone()),
        container: container.map(|it| Container {
            image: None,
            ..it.clone()
        }),
        slurm: run.slurm.as_ref().map(|job| Slurm {
            step: None,
            task: None,
            rank: None,
            ..job.clone()
        }),
        ray: None,
        systemd: run.systemd.clone(),
    };
    let mut json = Vec::with_capacity(USUAL_BYTES);
    // Neither strings nor a vector can fail.
    let _ = serde_json::to_writer(&mut json, &Description { workload, manifest });
    json.as_slice().into()
}

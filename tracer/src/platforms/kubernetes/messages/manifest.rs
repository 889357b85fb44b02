//! A pod from `kubectl get -o yaml` or `-o json`, alone or in a list, whole or in part.

use super::status::{Ending, Status};
use crate::format::parse_quantity;
use crate::incident::{MemoryVolume, PodContainer, Resources};
use crate::sources::messages::Node;

/// The pod that has this `status`.
pub fn status(node: Node) -> Status {
    let mut status = Status {
        is_evicted: node.get(&["reason"]) == Some("Evicted"),
        ..Status::default()
    };
    status.pod.qos_class = node.get(&["qosClass"]).map(Into::into);
    if let Some(metadata) = node.sibling("metadata") {
        let text = |key| metadata.get(&[key]).unwrap_or_default().to_owned();
        (status.pod.uid, status.pod.name) = (text("uid"), text("name"));
        status.pod.namespace = text("namespace");
        let owner = items(metadata, "ownerReferences").next();
        match owner.and_then(|owner| owner.get(&["kind"]).zip(owner.get(&["name"]))) {
            Some((kind, name)) => status.set_owner(kind, name),
            None => status.pod.owners.is_whole = !status.pod.uid.is_empty(),
        }
        status.read_labels(&pairs(metadata, "labels").collect::<Vec<_>>());
    }
    if let Some(spec) = node.sibling("spec") {
        status.node = spec.get(&["nodeName"]).map(Into::into);
        status.pod.resources = resources(spec);
        let main = items(spec, "containers").map(|item| container(item, false));
        let init = items(spec, "initContainers").map(|item| container(item, true));
        status.pod.containers = main.chain(init).collect();
        let volumes = items(spec, "volumes");
        status.pod.memory_volumes = volumes
            .filter(|volume| volume.get(&["emptyDir", "medium"]) == Some("Memory"))
            .map(|volume| MemoryVolume {
                name: volume.get(&["name"]).unwrap_or_default().into(),
                size_limit_bytes: (volume.get(&["emptyDir", "sizeLimit"])).and_then(parse_quantity),
            })
            .collect();
    }
    status
}

/// What a `terminated` says, and its pod. `None` if a later run of the container ended as badly.
pub fn ending(terminated: Node, at: usize) -> Option<(Status, Ending)> {
    let (state, item) = (terminated.parent(), terminated.parent().parent());
    let read = |run: Node| Ending {
        at,
        container: item.get(&["name"]).map(Into::into),
        container_id: run.get(&["containerID"]).map(Into::into),
        reason: run.get(&["reason"]).unwrap_or_default().into(),
        // YAML folds the message, so its words are looked for by the caller.
        never_ran: false,
        exit_code: run.get(&["exitCode"]).and_then(|code| code.parse().ok()),
        started: run.get(&["startedAt"]).and_then(|time| time.parse().ok()),
        finished: run.get(&["finishedAt"]).and_then(|time| time.parse().ok()),
        restarts: (item.get(&["restartCount"])).and_then(|count| count.parse().ok()),
    };
    let latest = item
        .child("state")
        .and_then(|state| state.child("terminated"));
    if state.key() == "lastState" && latest.is_some_and(|run| read(run).is_notable()) {
        return None;
    }
    let mut status = status(item.parent().parent());
    // From Kubernetes 1.33 the status has what is in force, which serves where the spec was cut.
    if status.pod.containers.is_empty() && item.child("resources").is_some() {
        status.pod.containers.push(container(item, false));
    }
    Some((status, read(terminated)))
}

fn items<'a>(node: Node<'a>, key: &str) -> impl Iterator<Item = Node<'a>> {
    node.child(key).into_iter().flat_map(Node::children)
}

fn pairs<'a>(node: Node<'a>, key: &str) -> impl Iterator<Item = (&'a str, &'a str)> {
    items(node, key).filter_map(|item| Some((item.key(), item.value()?)))
}

fn container(item: Node, is_init: bool) -> PodContainer {
    PodContainer {
        name: item.get(&["name"]).unwrap_or_default().into(),
        image: item.get(&["image"]).map(Into::into),
        is_init,
        resources: resources(item),
        ..PodContainer::default()
    }
}

fn resources(holder: Node) -> Resources {
    let quantities = |key| {
        let all = (holder.child("resources").into_iter()).flat_map(|node| pairs(node, key));
        all.map(|(name, amount)| (name.into(), amount.into()))
            .collect()
    };
    Resources {
        limits: quantities("limits"),
        requests: quantities("requests"),
    }
}

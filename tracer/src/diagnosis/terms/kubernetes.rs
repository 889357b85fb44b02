//! Pods and their containers: a change that lasts, made where the pod really comes from.

use std::collections::BTreeMap;

use super::Change;
use crate::diagnosis::sizing::spelled;
use crate::diagnosis::{Case, Finding};
use crate::event::{Cause, Level};
use crate::incident::{Manager, Pod, PodContainer, Reference, Resources};
use crate::words::{Size, process_name, shell_word};

const VOLUMES_NAMED: usize = 3;

pub fn set_limit(case: &Case, bytes: u64) -> Change {
    let size = spelled(bytes, "i");
    let name = case.incident.scope.container.as_ref();
    let Some(pod) = case.incident.pod.as_deref() else {
        let whose = name
            .map(|it| format!(" for container {it}"))
            .unwrap_or_default();
        return Change::in_words(format!("a memory limit of {size}{whose}"));
    };
    let container = name
        .and_then(|it| pod.container(it))
        .filter(|it| it.resources.memory_limit().is_some());
    let (subject, resources) = match (container, pod.resources.memory_limit()) {
        (Some(container), Some(whole)) if whole < bytes => {
            let name = &container.name;
            return Change::in_words(format!(
                "a memory limit of {size} for container {name}, and for the pod's own spec.resources"
            ));
        }
        (Some(container), _) => (
            format!("container {}", container.name),
            &container.resources,
        ),
        (None, Some(_)) => ("the pod's own spec.resources".into(), &pod.resources),
        (None, None) if case.level() == Some(&Level::Pod) => {
            return Change::in_words(format!(
                "{size} in all for the pod's containers, whose limits add up to the pod's"
            ));
        }
        (None, None) => return Change::in_words(format!("a memory limit of {size}")),
    };

    let raised = raised(resources, &size);
    let phrase = format!("a memory limit of {size} for {subject}");
    match source(pod, container) {
        Source::Owner(owner) => {
            // It replaces no pod while one is not ready.
            let more = if owner.kind == "StatefulSet" {
                ", and then delete the pod"
            } else {
                ""
            };
            let command = match container {
                Some(container) => set_resources(pod, owner, container, &raised),
                None => patch_pod_resources(pod, owner, &raised),
            };
            Change {
                command: Some(command),
                ..Change::in_words(phrase + more)
            }
        }
        Source::Elsewhere(place) => Change {
            fragment: Some(fragment(&raised)),
            ..Change::in_words(format!("{phrase}, {place}"))
        },
    }
}

/// Only memory changes. A request that equalled the limit still does, which keeps the QoS class.
fn raised(resources: &Resources, size: &str) -> Resources {
    let mut raised = resources.clone();
    raised.limits.insert("memory".into(), size.into());
    if resources.memory_request() == resources.memory_limit() {
        raised.requests.insert("memory".into(), size.into());
    }
    raised
}

enum Source<'a> {
    /// kubectl can change this, and nothing that left a mark will change it back.
    Owner(&'a Reference),
    /// Completes "Try a memory limit of 1Gi for container app, …".
    Elsewhere(String),
}

fn source<'a>(pod: &'a Pod, container: Option<&PodContainer>) -> Source<'a> {
    let owners = &pod.owners;
    let is_injected = container
        .zip(owners.template_containers.as_ref())
        .is_some_and(|(it, names)| !names.contains(&it.name));
    let list = if container.is_some_and(|it| it.is_init) {
        "initContainers"
    } else {
        "containers"
    };
    let field = if container.is_some() {
        format!("{list}[].resources")
    } else {
        "resources".into()
    };
    Source::Elsewhere(match (&owners.manager, owners.chain.last()) {
        _ if is_injected => {
            "in the settings of whatever injects it, since the pod's template lacks it".into()
        }
        _ if pod.is_static => format!("in spec.{field} of the static pod's manifest on the node"),
        (Some(Manager::Olm { csv }), _) => format!(
            "in spec.config.resources of the Subscription that installed {csv}. OLM undoes a change to the \
             Deployment, and gives this whole block to each of its containers"
        ),
        (Some(Manager::Helm { release }), _) => {
            format!(
                "in the values of Helm release {release} that set {field}, since an upgrade may undo kubectl's change"
            )
        }
        (Some(Manager::FluxHelmRelease { name }), _) => {
            format!(
                "in the spec.values of Flux's HelmRelease {name} that set {field}, since Flux may undo kubectl's change"
            )
        }
        (Some(Manager::FluxKustomization { name }), _) => {
            format!(
                "in {field} in the source of Flux's Kustomization {name}, since Flux undoes kubectl's change"
            )
        }
        (Some(Manager::ArgoCd { application }), _) => {
            let name = application
                .as_ref()
                .map(|it| format!(" {it}"))
                .unwrap_or_default();
            format!(
                "in {field} in the source of the Argo CD application{name}, since a sync undoes kubectl's change"
            )
        }
        (None, None) => {
            format!("in spec.{field} of the pod, which has no owner and must be made anew")
        }
        (None, Some(owner)) => {
            let named = format!("{} {}", owner.kind, owner.name);
            match owner.kind.as_str() {
                _ if !owners.is_whole => format!("in {field} of {named}, or of whatever owns that"),
                "RayCluster" => format!(
                    "in {}.template.spec.{field} of {named}, or of whatever owns that",
                    ray_group(pod)
                ),
                _ if !owner.is_built_in() => format!(
                    "in {named}, which the pod is made from: look for a resources field in its spec"
                ),
                "Job" | "ReplicaSet" => {
                    format!("in spec.template.spec.{field} of {named}, which must be made anew")
                }
                _ => return Source::Owner(owner),
            }
        }
    })
}

fn ray_group(pod: &Pod) -> String {
    let mark = |key| pod.marks.get(key).map(String::as_str);
    match (mark("ray.io/node-type"), mark("ray.io/group")) {
        (Some("head"), _) => "spec.headGroupSpec".into(),
        (_, Some(group)) => format!("spec.workerGroupSpecs[groupName={group}]"),
        _ => "spec.workerGroupSpecs[]".into(),
    }
}

fn kubectl(verb: &str, pod: &Pod, owner: &Reference) -> String {
    let object = format!("{}/{}", owner.kind.to_lowercase(), owner.name);
    format!(
        "kubectl {verb} {} -n {}",
        shell_word(&object),
        shell_word(&pod.namespace)
    )
}

/// The request, if it moves with the limit.
fn moved_request(raised: &Resources) -> Option<&String> {
    raised
        .requests
        .get("memory")
        .filter(|it| raised.limits.get("memory") == Some(it))
}

fn set_resources(
    pod: &Pod,
    owner: &Reference,
    container: &PodContainer,
    raised: &Resources,
) -> String {
    let flags = [
        ("limits", raised.limits.get("memory")),
        ("requests", moved_request(raised)),
    ];
    let flags = flags
        .into_iter()
        .filter_map(|(flag, size)| Some(format!(" --{flag}=memory={}", size?)));
    format!(
        "{} -c {}{}",
        kubectl("set resources", pod, owner),
        shell_word(&container.name),
        flags.collect::<String>()
    )
}

fn patch_pod_resources(pod: &Pod, owner: &Reference, raised: &Resources) -> String {
    use serde_json::json;
    let mut resources = json!({ "limits": { "memory": raised.limits.get("memory") } });
    if let Some(request) = moved_request(raised) {
        resources["requests"] = json!({ "memory": request });
    }
    let mut patch = json!({ "spec": { "template": { "spec": { "resources": resources } } } });
    if owner.kind == "CronJob" {
        patch = json!({ "spec": { "jobTemplate": patch } });
    }
    format!(
        "{} -p {}",
        kubectl("patch", pod, owner),
        shell_word(&patch.to_string())
    )
}

/// On one line, so that it can be pasted at any depth.
fn fragment(resources: &Resources) -> String {
    let part = |name, quantities: &BTreeMap<String, String>| {
        let pairs: Vec<_> = quantities
            .iter()
            .map(|(key, value)| format!("{key}: {value:?}"))
            .collect();
        (!pairs.is_empty()).then(|| format!("{name}: {{{}}}", pairs.join(", ")))
    };
    let parts = [
        part("limits", &resources.limits),
        part("requests", &resources.requests),
    ];
    format!(
        "resources: {{{}}}",
        parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
    )
}

pub fn add_notes(case: &Case, finding: &mut Finding) {
    memory_volumes(case, finding);
    extent_of_kill(case, finding);
    autoscaler(case, finding);
}

fn memory_volumes(case: &Case, finding: &mut Finding) -> Option<()> {
    let volumes = &case.incident.pod.as_ref()?.memory_volumes;
    (finding.cause == Cause::SharedMemory && !volumes.is_empty()).then_some(())?;
    let names = volumes
        .iter()
        .take(VOLUMES_NAMED)
        .map(|it| match it.size_limit_bytes {
            Some(bytes) => format!("{} (sizeLimit {})", it.name, Size(bytes)),
            None => format!("{} (no sizeLimit)", it.name),
        });
    let text = format!(
        "Files in emptyDir {} count against the limit until the pod is deleted: a restart does not free \
         them. Remove medium: Memory, or set a sizeLimit that leaves room for the processes.",
        names.collect::<Vec<_>>().join(" and ")
    );
    finding.advise_first("memory_volume", text);
    Some(())
}

fn extent_of_kill(case: &Case, finding: &mut Finding) -> Option<()> {
    let incident = case.incident;
    let chosen = &incident.victims.first()?.facts;
    chosen.workload.as_ref()?.kubernetes.as_ref()?;
    // Where the chosen one was the first process, the container would have ended anyway.
    chosen.ns_pid.filter(|&pid| pid != 1)?;
    if incident.scope.group_kill == Some(true) {
        let text = format!(
            "The whole container died with {}, as the kubelet asks. With singleProcessOOMKill: true in the \
             kubelet's configuration (Kubernetes 1.32 and later), only that process would.",
            process_name(chosen)
        );
        finding.advise("group_kill", text);
    } else {
        finding.observe(
            "child_kill",
            "It was not the container's first process, so the pod's status may show nothing.",
        );
    }
    Some(())
}

fn autoscaler(case: &Case, finding: &mut Finding) -> Option<()> {
    let subject = match case.incident.victims.first() {
        Some(victim) => &victim.facts.workload,
        None => &case.incident.workload,
    };
    subject.as_ref()?.kubernetes.as_ref()?;
    let lacks_room = finding.cause == Cause::NodeExhausted
        || finding.advice.iter().any(|it| it.kind == "larger_node");
    lacks_room.then(|| {
        finding.advise(
            "autoscaler",
            "The scheduler and the cluster autoscaler follow memory requests and do not react to an OOM: \
             no node is added until the requests say what the pods really use.",
        );
    })
}

//! What Kubernetes' users should know besides a size.

use crate::diagnosis::{Case, Finding};
use crate::event::{Advice, Cause, KillerKind};
use crate::incident::Kind;
use crate::words::{MIB, Size, process_name};

const VOLUMES_NAMED: usize = 3;
const REQUEST_STEP: u64 = 64 * MIB;

pub fn add_notes(case: &Case, finding: &mut Finding) {
    eviction(case, finding);
    memory_volumes(case, finding);
    extent_of_kill(case, finding);
    autoscaler(case, finding);
}

fn eviction(case: &Case, finding: &mut Finding) -> Option<()> {
    (case.incident.kind == Kind::Kill(KillerKind::Kubelet)).then_some(())?;
    let pod = case.incident.victims.first()?.pod.as_deref()?;
    let eviction = pod.eviction.as_ref()?;
    if let Some((available, threshold)) = eviction.available_bytes.zip(eviction.threshold_bytes) {
        let (available, threshold) = (Size(available), Size(threshold));
        let text =
            format!("The kubelet saw {available} available, under its threshold of {threshold}.");
        finding.observe("eviction", text);
    }

    let (name, used) = eviction.over_request.first()?;
    let container = pod.container(name)?;
    let request =
        (container.resources.memory_request()).map_or("none".into(), |it| Size(it).to_string());
    finding.clause = format!(
        "; container {name} used {} and requested {request}",
        Size(*used)
    );
    // A request may not exceed the limit.
    let most = container.resources.memory_limit().unwrap_or(u64::MAX) / MIB * MIB;
    let bytes = (used
        .saturating_add(used / 4)
        .checked_next_multiple_of(REQUEST_STEP)?)
    .min(most);
    (bytes >= *used && pod.node_allocatable_bytes.is_none_or(|it| bytes <= it)).then_some(())?;
    let change = super::set_request(pod, container, bytes);
    finding.advice.retain(|it| it.kind != "relieve_node");
    finding.advice.insert(
        0,
        Advice {
            kind: "raise_request".into(),
            text: format!(
                "The kubelet first evicts the pods that use more than they request. Try {}.",
                change.phrase
            ),
            command: change.command,
            fragment: change.fragment,
            suggested_bytes: Some(bytes),
        },
    );
    Some(())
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

//! What Kubernetes' users should know besides a size.

use crate::diagnosis::{Case, Finding};
use crate::event::{Advice, Cause, KillerKind};
use crate::format::{MIB, Size, process_name};
use crate::incident::{Incident, Kind, Process};

const VOLUMES_NAMED: usize = 3;
const REQUEST_STEP: u64 = 64 * MIB;

pub fn add_notes(case: &Case, finding: &mut Finding) {
    eviction(case, finding);
    memory_volumes(case, finding);
    extent_of_kill(case, finding);
    autoscaler(case, finding);
}

fn eviction(case: &Case, finding: &mut Finding) -> Option<()> {
    if case.incident.kind != Kind::Kill(KillerKind::Kubelet) {
        return None;
    }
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
    let request = (container.resources.memory_request())
        .map_or("none".into(), |bytes| Size(bytes).to_string());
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
    if bytes < *used
        || pod
            .node_allocatable_bytes
            .is_some_and(|allocatable| bytes > allocatable)
    {
        return None;
    }
    let change = super::resources::set_request(pod, container, bytes);
    finding
        .advice
        .retain(|advice| advice.kind != "relieve_node");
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
            settings: Vec::new(),
        },
    );
    Some(())
}

fn memory_volumes(case: &Case, finding: &mut Finding) -> Option<()> {
    let volumes = &case.incident.pod.as_ref()?.memory_volumes;
    if !finding.advises("free_shared_memory") || volumes.is_empty() {
        return None;
    }
    let names = volumes
        .iter()
        .take(VOLUMES_NAMED)
        .map(|volume| match volume.size_limit_bytes {
            Some(bytes) => format!("{} (sizeLimit {})", volume.name, Size(bytes)),
            None => format!("{} (no sizeLimit)", volume.name),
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
    let victim = incident.victims.first()?;
    let chosen = &victim.facts;
    chosen.workload.as_ref()?.kubernetes.as_ref()?;
    // With its main process, the container would have ended anyway. Talos takes the whole pod.
    if !is_secondary(victim, incident) || incident.kind == Kind::Kill(KillerKind::Talos) {
        return None;
    }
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
            "It was not the container's main process, so the pod's status may show nothing.",
        );
    }
    Some(())
}

/// Whether another process is seen to be its container's main one: the oldest, apart from an init
/// such as tini. A pid of 1 can't tell, since containers can share a pid namespace.
fn is_secondary(victim: &Process, incident: &Incident) -> bool {
    let came_first = |other: &Process| {
        let starts = other.started.zip(victim.started);
        victim.parent_pid.is_some() && other.facts.pid == victim.parent_pid
            || starts.is_some_and(|(others, own)| others < own)
    };
    let mut neighbours = incident.processes().filter(|other| {
        other.facts.cgroup == victim.facts.cgroup && other.facts.pid != victim.facts.pid
    });
    victim.facts.ns_pid.is_some_and(|pid| pid != 1)
        && neighbours.any(|other| came_first(other) && !other.is_container_init())
}

fn autoscaler(case: &Case, finding: &mut Finding) -> Option<()> {
    let subject = match case.incident.victims.first() {
        Some(victim) => &victim.facts.workload,
        None => &case.incident.workload,
    };
    subject.as_ref()?.kubernetes.as_ref()?;
    let lacks_room = finding.cause == Cause::NodeExhausted
        || finding
            .advice
            .iter()
            .any(|advice| advice.kind == "larger_node");
    lacks_room.then(|| {
        finding.advise(
            "autoscaler",
            "The scheduler and the cluster autoscaler follow memory requests and do not react to an OOM: \
             no node is added until the requests say what the pods really use.",
        );
    })
}

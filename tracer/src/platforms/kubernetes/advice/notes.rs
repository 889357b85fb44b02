//! What Kubernetes' users should know besides a size.

use crate::diagnosis::{Facts, Finding, Premise, Remedy, Strength};
use crate::event::{KillerKind, Level};
use crate::format::{MIB, Size, process_name};
use crate::incident::{Incident, Kind, Process};

const VOLUMES_NAMED: usize = 3;
const REQUEST_STEP: u64 = 64 * MIB;

pub fn eviction(facts: &Facts) -> Option<Finding> {
    if facts.incident.kind != Kind::Kill(KillerKind::Kubelet) {
        return None;
    }
    let pod = facts.incident.victims.first()?.pod.as_ref()?;
    let (eviction, mut finding) = (pod.eviction.as_ref()?, Finding::default());
    if let Some((available, threshold)) = eviction.available_bytes.zip(eviction.threshold_bytes) {
        let (available, threshold) = (Size(available), Size(threshold));
        let text =
            format!("The kubelet saw {available} available, under its threshold of {threshold}.");
        finding = finding.observe("eviction", text);
    }

    let largest = eviction.over_request.first();
    let Some((container, used)) =
        largest.and_then(|(name, used)| Some((pod.container(name)?, *used)))
    else {
        return Some(finding);
    };
    let request = (container.resources.memory_request())
        .map_or("none".into(), |bytes| Size(bytes).to_string());
    let name = &container.name;
    finding.clause = Some(format!(
        "; container {name} used {} and requested {request}",
        Size(used)
    ));
    // A request may not exceed the limit.
    let most = container.resources.memory_limit().unwrap_or(u64::MAX) / MIB * MIB;
    let bytes = (used
        .saturating_add(used / 4)
        .checked_next_multiple_of(REQUEST_STEP)?)
    .min(most);
    if bytes < used
        || pod
            .node_allocatable_bytes
            .is_some_and(|allocatable| bytes > allocatable)
    {
        return Some(finding);
    }
    let remedy = Remedy::SetRequest {
        pod: pod.clone(),
        container: name.clone(),
        bytes,
    };
    let why = "The kubelet first evicts the pods that use more than they request.";
    let finding = finding.ruling_out(&["relieve_node"]);
    Some(finding.propose(Strength::Read, "raise_request", remedy, why))
}

pub fn memory_volumes(facts: &Facts) -> Option<Finding> {
    let volumes = &facts.incident.pod.as_ref()?.memory_volumes;
    if volumes.is_empty() {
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
    let finding = Finding::new(Premise::Beside("free_shared_memory"));
    Some(finding.advise(Strength::Read, "memory_volume", text))
}

pub fn extent_of_kill(facts: &Facts) -> Option<Finding> {
    let incident = facts.incident;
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
        return Some(Finding::default().advise(Strength::Aside, "group_kill", text));
    }
    let text = "It was not the container's main process, so the pod's status may show nothing.";
    Some(Finding::default().observe("child_kill", text))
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

pub fn autoscaler(facts: &Facts) -> Option<Finding> {
    let subject = match facts.incident.victims.first() {
        Some(victim) => &victim.facts.workload,
        None => &facts.incident.workload,
    };
    subject.as_ref()?.kubernetes.as_ref()?;
    let premise = match facts.level()? {
        Level::Node | Level::AllPods => Premise::Always,
        _ => Premise::Beside("larger_node"),
    };
    let text = "The scheduler and the cluster autoscaler follow memory requests and do not react to \
                an OOM: no node is added until the requests say what the pods really use.";
    Some(Finding::new(premise).advise(Strength::Aside, "autoscaler", text))
}

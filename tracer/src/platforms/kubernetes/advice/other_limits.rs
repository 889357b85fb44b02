//! Limits that Kubernetes sets, and that are in no container's resources.

use crate::diagnosis::{Facts, Finding, Strength};
use crate::event::Level;
use crate::incident::Process;

fn is_named(process: &Process, starts: &[&str]) -> bool {
    let name = process.facts.comm.as_deref().unwrap_or_default();
    starts.iter().any(|start| name.starts_with(start))
}

/// The kubelet limits the cgroups of the node's own services to what it has reserved for them.
pub fn reservation(facts: &Facts) -> Option<Finding> {
    let incident = facts.incident;
    let cgroup = incident.scope.cgroup.as_deref()?;
    let is_shared = matches!(facts.level()?, Level::Unit | Level::Cgroup)
        && !cgroup.ends_with(".service")
        && !cgroup.contains(".scope")
        && !cgroup.starts_with("/user.slice");
    let mut processes = incident.victims.iter().chain(&incident.consumers);
    let text = "If the kubelet's enforceNodeAllocatable lists kube-reserved or system-reserved, the \
                kubelet sets this limit from kubeReserved or systemReserved, and sets it again when \
                it starts. Raise it there, or enforce only pods.";
    (is_shared && processes.any(|process| is_named(process, &["kubelet"])))
        .then(|| Finding::default().advise(Strength::Prerequisite, "reservation", text))
}

/// On the host, a pod of Kata Containers is one VM, whose size follows the containers' limits.
pub fn kata(facts: &Facts) -> Option<Finding> {
    const HYPERVISORS: &[&str] = &["qemu", "cloud-hyperviso", "firecracker"];
    let incident = facts.incident;
    incident.workload.as_ref()?.kubernetes.as_ref()?;
    let victim = incident.victims.first()?;
    // Only Kata's shim runs inside the pod's cgroup.
    let has_shim =
        (incident.consumers.iter()).any(|process| is_named(process, &["containerd-shim"]));
    let in_kata_cgroup = victim
        .facts
        .cgroup
        .as_ref()
        .is_some_and(|path| path.contains("/kata_"));
    let evidence = "The pod is a VM of Kata Containers, and all of it died with the victim.";
    let advice = "The VM gets Kata's default_memory on top of the containers' limits, so higher \
                  limits will not help. Raise overhead.podFixed.memory in the RuntimeClass until it \
                  covers that and the hypervisor, or lower default_memory.";
    (in_kata_cgroup || has_shim && is_named(victim, HYPERVISORS)).then(|| {
        // The VM's memory shows as shared memory, and it grows with the containers' limits.
        Finding::default()
            .ruling_out(&[
                "raise_limit",
                "larger_node",
                "free_shared_memory",
                "find_spike",
                "find_leak",
            ])
            .observe("kata", evidence)
            .advise(Strength::Prerequisite, "pod_overhead", advice)
    })
}

//! `doctor --cluster`.

use anyhow::Result;

use super::check::{Check, Status};
use crate::format::count;
use crate::platforms::kubernetes::access::Access;
use crate::platforms::kubernetes::live::audit::{self, ACCELERATOR_LABEL, Audit, Flavour};

const NAMES_SHOWN: usize = 50;

pub fn checks(access: &Access) -> Result<Vec<Check>> {
    let audit = audit::run(access)?;
    Ok(std::iter::once(coverage(&audit))
        .chain(gpu_labels(&audit))
        .collect())
}

fn coverage(audit: &Audit) -> Check {
    const NAME: &str = "coverage";
    let nodes = count(audit.linux_nodes, "Linux node");
    if audit.uncovered.is_empty() {
        return Check::ok(NAME, format!("a ready agent on each of {nodes}"));
    }
    let detail = format!(
        "no ready agent on {} of {nodes}: {}",
        audit.uncovered.len(),
        listed(&audit.uncovered)
    );
    let fix = "Install the chart, or see what keeps its pods off these nodes: \
        kubectl describe daemonsets,pods -A -l app.kubernetes.io/name=oomwhy";
    Check {
        status: Status::Failed,
        ..Check::limited(NAME, detail, fix)
    }
}

fn gpu_labels(audit: &Audit) -> Vec<Check> {
    const NAME: &str = "GPU labels";
    const FIXES: &[(Flavour, &str)] = &[
        (
            Flavour::OpenShift,
            "Add cluster-api/accelerator: TYPE to spec.template.spec.metadata.labels of the MachineSet. \
             Nodes that exist need kubectl label as well.",
        ),
        (
            Flavour::ClusterApi,
            "Add cluster-api/accelerator=TYPE to the kubelet's node-labels in the bootstrap template (for \
             kubeadm, joinConfiguration.nodeRegistration.kubeletExtraArgs), and to the MachineDeployment's \
             annotation capacity.cluster-autoscaler.kubernetes.io/labels. Nodes that exist need kubectl label as well.",
        ),
    ];
    let findings = FIXES.iter().filter_map(|(flavour, fix)| {
        let found = audit.unlabelled.iter().filter(|(kind,_)| kind == flavour);
        let names: Vec<_> = found.map(|(_,name)| name.clone()).collect();
        let detail = format!(
            "without {ACCELERATOR_LABEL}, the autoscaler keeps adding nodes while the GPU driver starts: {}",
            listed(&names)
        );
        (!names.is_empty()).then(|| Check::limited(NAME, detail, fix))
    });
    let unread = audit.machine_sets_error.iter().map(|error| {
        Check::limited(
            NAME,
            format!("MachineSets were not checked: {error}"),
            "Run it as a user who may list them.",
        )
    });
    let mut checks: Vec<_> = findings.chain(unread).collect();
    if checks.is_empty() {
        checks.push(Check::ok(
            NAME,
            format!("no GPU node or MachineSet under Cluster API lacks {ACCELERATOR_LABEL}"),
        ));
    }
    checks
}

fn listed(names: &[String]) -> String {
    match names.split_at_checked(NAMES_SHOWN) {
        Some((shown, rest @ [_, ..])) => format!("{} and {} more", shown.join(", "), rest.len()),
        _ => names.join(", "),
    }
}

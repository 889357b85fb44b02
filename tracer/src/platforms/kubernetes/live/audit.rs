//! A look at a whole cluster, with the user's own credentials.

use std::collections::{BTreeMap, HashSet};

use anyhow::{Result, anyhow};
use serde::Deserialize;

use super::objects::{ApiNode, ApiPod, Object};
use crate::delivery::network;
use crate::platforms::kubernetes::access::Access;
use crate::platforms::kubernetes::api::{self, AGENTS, Api};

pub const ACCELERATOR_LABEL: &str = "cluster-api/accelerator";
/// Each flavour's versions, newest first.
const MACHINE_SETS: &[(Flavour, &[&str])] = &[
    (Flavour::OpenShift, &["machine.openshift.io/v1beta1"]),
    (
        Flavour::ClusterApi,
        &["cluster.x-k8s.io/v1beta2", "cluster.x-k8s.io/v1beta1"],
    ),
];

/// Whose Machine API it is, which decides where a node's labels are set.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Flavour {
    OpenShift,
    ClusterApi,
}

#[derive(Debug, Default)]
pub struct Audit {
    pub linux_nodes: usize,
    /// Linux nodes without a ready agent.
    pub uncovered: Vec<String>,
    /// `node NAME` or `MachineSet NAMESPACE/NAME`, with GPUs and without the label.
    pub unlabelled: Vec<(Flavour, String)>,
    /// Why MachineSets could not be listed, though the cluster may have some.
    pub machine_sets_error: Option<String>,
    /// The MachineSets that a labelled node came from.
    labelled_sets: HashSet<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct MachineSetSpec {
    template: Object<Object>,
}

pub fn run(access: &Access) -> Result<Audit> {
    network::runtime()?.block_on(async {
        let api = Api::configure(access).await?;
        let failure =
            |what, error| anyhow!("can't list the cluster's {what}: {}", api::cause(&error));
        let mut covered = HashSet::new();
        let agents = api.list("/api/v1/pods", AGENTS, |pod: ApiPod| {
            if pod
                .status
                .conditions
                .iter()
                .any(|condition| condition.r#type == "Ready" && condition.status == "True")
            {
                covered.insert(pod.spec.node_name);
            }
        });
        agents.await.map_err(|error| failure("pods", error))?;

        let mut audit = Audit::default();
        let nodes = api.list("/api/v1/nodes", "", |node| audit.add_node(node, &covered));
        nodes.await.map_err(|error| failure("nodes", error))?;
        for &(flavour, versions) in MACHINE_SETS {
            for version in versions {
                let path = format!("/apis/{version}/machinesets");
                match api
                    .list(&path, "", |set| audit.add_machine_set(flavour, &set))
                    .await
                {
                    Err(error) if api::status(&error) == Some(404) => continue,
                    Err(error) => audit.machine_sets_error = Some(api::cause(&error)),
                    Ok(_) => {}
                }
                break;
            }
        }
        Ok(audit)
    })
}

impl Audit {
    fn add_node(
        &mut self,
        Object {
            metadata, status, ..
        }: ApiNode,
        covered: &HashSet<String>,
    ) {
        let (labels, annotations) = (&metadata.labels, &metadata.annotations);
        if labels
            .get("kubernetes.io/os")
            .is_none_or(|os| os == "linux")
        {
            self.linux_nodes += 1;
            self.uncovered
                .extend((!covered.contains(&metadata.name)).then(|| metadata.name.clone()));
        }
        if labels.contains_key(ACCELERATOR_LABEL) {
            self.labelled_sets
                .extend(annotations.get("cluster.x-k8s.io/owner-name").cloned());
            return;
        }
        let is_gpu = |name: &str| name.ends_with("/gpu") || name.starts_with("nvidia.com/mig-");
        // Until its driver has started, only the label says that it has one.
        let has_gpu = counts_any(&status.capacity, is_gpu)
            || labels
                .get("nvidia.com/gpu.present")
                .is_some_and(|present| present == "true");
        let flavours = [
            ("machine.openshift.io/machine", Flavour::OpenShift),
            ("cluster.x-k8s.io/machine", Flavour::ClusterApi),
        ];
        if let Some((_, flavour)) = flavours
            .iter()
            .find(|(annotation, _)| has_gpu && annotations.contains_key(*annotation))
        {
            self.unlabelled
                .push((*flavour, format!("node {}", metadata.name)));
        }
    }

    fn add_machine_set(&mut self, flavour: Flavour, set: &Object<MachineSetSpec>) {
        let metadata = &set.metadata;
        let has_gpu = counts_any(&metadata.annotations, |name| {
            matches!(
                name,
                "machine.openshift.io/GPU" | "capacity.cluster-autoscaler.kubernetes.io/gpu-count"
            )
        });
        let is_labelled = match flavour {
            Flavour::OpenShift => set
                .spec
                .template
                .spec
                .metadata
                .labels
                .contains_key(ACCELERATOR_LABEL),
            // Its nodes get the label from a bootstrap provider, each in its own way.
            Flavour::ClusterApi => {
                let promised = metadata
                    .annotations
                    .get("capacity.cluster-autoscaler.kubernetes.io/labels");
                self.labelled_sets.contains(&metadata.name)
                    || promised.is_some_and(|labels| labels.contains(ACCELERATOR_LABEL))
            }
        };
        if has_gpu && !is_labelled {
            self.unlabelled.push((
                flavour,
                format!("MachineSet {}/{}", metadata.namespace, metadata.name),
            ));
        }
    }
}

fn counts_any(counts: &BTreeMap<String, String>, is_wanted: impl Fn(&str) -> bool) -> bool {
    counts
        .iter()
        .any(|(name, count)| is_wanted(name) && count.parse().is_ok_and(|number: u64| number > 0))
}

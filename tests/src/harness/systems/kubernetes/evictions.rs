//! The kubelet's own kills.

use serde_json::{Value, json};

use super::api::{self, text};
use super::chart;
use super::kills::KILLED;
use super::node::{self, NODE_ADDRESS};
use super::workloads::{
    TENANT, container, deploy, gated_hog, is_running, kill_in, names, open, pod, pod_of,
};
use crate::checks::{MIB, advice, assert_contains, assert_json, number};
use crate::lab::Lab;

const THRESHOLD: u64 = 1536 * MIB;

/// One that evicts early, and that has the kernel kill single processes.
pub fn use_other_kubelet(lab: &mut Lab) {
    let changes = json!({
        "evictionHard": { "memory.available": THRESHOLD.to_string() },
        "evictionPressureTransitionPeriod": "1s",
        "singleProcessOOMKill": true,
    });
    node::configure_kubelet(lab, &changes);
}

pub fn eviction(lab: &mut Lab) {
    use_other_kubelet(lab);
    let summary = lab.wait_for(&format!(
        "curl -ksSf https://{NODE_ADDRESS}:10250/stats/summary?only_cpu_and_memory=true"
    ));
    let available = number(&api::parse(&summary)["node"]["memory"]["availableBytes"]);
    let size = (available - THRESHOLD) / MIB + 400;
    let script = format!("exec {} take={size}M hold", gated_hog(lab, "batch"));
    let mut batch = container("batch", &script, "");
    batch["resources"] = json!({ "requests": { "memory": "32Mi" } });
    let deployment = deploy(lab, &pod("batch", &[batch]));

    let first = pod_of(lab, "batch", is_running);
    open(lab, "batch");
    let kill = kill_in(lab, &first, 0);
    assert_json!(kill, {
        "source": "kubernetes",
        "killer": { "kind": "kubelet" },
        "scope": { "level": "node" },
    });
    lab.assert_cause(&kill, "node_exhausted");
    assert_json!(names(&kill), {
        "namespace": TENANT,
        "pod": first["metadata"]["name"],
        "container": "batch",
        "owner": { "kind": "Deployment", "name": "batch" },
        "memory_request_bytes": 32 * MIB,
    });
    let command = text(&advice(&kill, "raise_request")["command"]);
    assert_contains(
        command,
        "deployment/batch -n shop -c batch --requests=memory=",
    );
    let event = api::wait_for_event(lab, &deployment, KILLED);
    assert_contains(text(&event["message"]), command);

    // The runtime ends a deleted pod with the same signals as an evicted one.
    let deleted = pod_of(lab, "batch", is_running);
    let name = text(&deleted["metadata"]["name"]);
    lab.sh(&format!("kubectl delete pod -n {TENANT} {name}"));

    // The next agent finds two evicted pods, of which this one has only seen the first.
    let missed = pod_of(lab, "batch", is_running);
    chart::signal(lab, "STOP");
    open(lab, "batch");
    pod_of(lab, "batch", |pod| {
        pod["metadata"]["uid"] == missed["metadata"]["uid"] && pod["status"]["reason"] == "Evicted"
    });
    chart::signal(lab, "KILL");
    kill_in(lab, &missed, 0);
    let kills = lab.of_type("kill");
    let reported: Vec<&Value> = (kills.iter().map(names))
        .filter(|names| names["container"] == "batch")
        .map(|names| &names["pod_uid"])
        .collect();
    assert_eq!(
        reported,
        [&first, &missed].map(|pod| &pod["metadata"]["uid"])
    );
}

//! `explain` on what the real kubectl prints.

use serde_json::{Value, json};

use super::api::text;
use super::workloads::{TENANT, container, deploy, is_running, pod, pod_of};
use crate::checks::{MIB, assert_json};
use crate::lab::Lab;

const FORMS: [&str; 3] = ["describe pod", "get pod -o yaml", "get pod -o json"];

pub fn explain_reads_kubectl(lab: &mut Lab) {
    deploy(
        lab,
        &pod("healthy", &[container("app", "exec hog hold", "64Mi")]),
    );
    // Paced, so that the kubelet has recorded the run before it dies.
    deploy(
        lab,
        &pod(
            "dying",
            &[container("app", "exec hog take=all@16M", "96Mi")],
        ),
    );
    let healthy = pod_of(lab, "healthy", is_running);
    let dying = pod_of(lab, "dying", |pod| {
        pod["status"]["containerStatuses"][0]["lastState"]["terminated"]["reason"] == "OOMKilled"
    });
    for form in FORMS {
        assert_eq!(explained(lab, form, &healthy), json!([]), "{form}");
        // containerd sometimes misses a kill, and the status of that run only has its exit code.
        let kill = lab.wait_until("a status with a kill", |lab| {
            Some(explained(lab, form, &dying)[0].take()).filter(|event| event["type"] == "kill")
        });
        assert_json!(kill, {
            "node": "node1",
            "scope": { "limit_bytes": 96 * MIB },
            "victims": [{ "workload": { "kubernetes": {
                "namespace": TENANT, "pod": dying["metadata"]["name"], "container": "app",
                "owner": { "kind": "Deployment", "name": "dying" },
            } } }],
        });
    }
}

fn explained(lab: &mut Lab, form: &str, pod: &Value) -> Value {
    let name = text(&pod["metadata"]["name"]);
    let events = lab.sh(&format!(
        "kubectl {form} -n {TENANT} {name} >/tmp/paste; oomwhy explain -o json /tmp/paste"
    ));
    json!(lab.parse_events(&events))
}

//! Pods that run out of memory, and the kills that were theirs.

use serde_json::{Value, json};

use super::api::{self, text};
use super::node::STATIC_PODS;
use crate::checks::{logged_victims, reported_victims};
use crate::lab::Lab;

pub const IMAGE: &str = "localhost/hog:1";
pub const TENANT: &str = "shop";
pub const NEIGHBOUR: &str = "bank";
const GATES: &str = "/run/gates";

/// It runs a shell script. `limit` is a quantity, or empty.
pub fn container(name: &str, script: &str, limit: &str) -> Value {
    let mut container = json!({
        "name": name,
        "image": IMAGE,
        "command": ["sh", "-c", script],
        "volumeMounts": [{ "name": "gates", "mountPath": GATES }],
    });
    if !limit.is_empty() {
        container["resources"] = json!({ "limits": { "memory": limit } });
    }
    container
}

/// A pod, or the template of one, with the label `app=NAME`.
pub fn pod(name: &str, containers: &[Value]) -> Value {
    json!({
        "metadata": { "name": name, "labels": { "app": name } },
        "spec": {
            "containers": containers,
            "volumes": [{ "name": "gates", "hostPath": { "path": GATES } }],
            "terminationGracePeriodSeconds": 1,
            "automountServiceAccountToken": false,
        },
    })
}

/// A Deployment or a StatefulSet, with the name of its pod.
pub fn controller(pod: &Value) -> Value {
    let metadata = &pod["metadata"];
    json!({
        "metadata": { "name": metadata["name"] },
        "spec": { "selector": { "matchLabels": metadata["labels"] }, "template": pod },
    })
}

pub fn apps(resource: &str) -> String {
    format!("/apis/apps/v1/namespaces/{TENANT}/{resource}")
}

pub fn pods(namespace: &str) -> String {
    format!("/api/v1/namespaces/{namespace}/pods")
}

/// Returns the Deployment.
pub fn deploy(lab: &mut Lab, pod: &Value) -> Value {
    api::create(lab, &apps("deployments"), &controller(pod))
}

/// Without an owner, and never restarted.
pub fn run_once(lab: &mut Lab, namespace: &str, mut pod: Value) -> Value {
    pod["spec"]["restartPolicy"] = json!("Never");
    // A new namespace takes no pod until it has its service account.
    api::parse(&lab.wait_for(&api::post(&pods(namespace), &pod)))
}

/// Waits for the tenant's pod with the label `app=NAME`.
pub fn pod_of(lab: &mut Lab, app: &str, is_wanted: impl Fn(&Value) -> bool) -> Value {
    let path = format!("{}?labelSelector=app={app}", pods(TENANT));
    api::wait_for_item(lab, &path, is_wanted)
}

pub fn is_running(pod: &Value) -> bool {
    pod["status"]["containerStatuses"][0]["state"]["running"].is_object()
}

/// The start of a `hog` command that waits, each time it is run, until `open` lets it go on.
pub fn gated_hog(lab: &mut Lab, gate: &str) -> String {
    lab.sh(&format!(
        "mkdir -p {GATES}; cd {GATES}; rm -f {gate}; mkfifo {gate}"
    ));
    format!("hog create={GATES}/{gate}")
}

/// Waits for a `hog` to come to the gate.
pub fn open(lab: &mut Lab, gate: &str) {
    lab.wait_for(&format!("timeout 20 cat {GATES}/{gate}"));
}

/// The names in the event, of its chosen victim.
pub fn names(kill: &Value) -> &Value {
    &kill["victims"][0]["workload"]["kubernetes"]
}

/// Waits for a pod's kill, counted from 0, whose victims must be in the kernel's log.
#[track_caller]
pub fn kill_in(lab: &mut Lab, pod: &Value, index: usize) -> Value {
    let uid = text(&pod["metadata"]["uid"]);
    let kill = lab.wait_until(&format!("kill {index} in pod {uid}"), |lab| {
        let kills = lab.of_type("kill").into_iter();
        kills
            .filter(|kill| names(kill)["pod_uid"] == uid)
            .nth(index)
    });
    let logged = logged_victims(&lab.kernel_log);
    for victim in reported_victims(std::slice::from_ref(&kill)) {
        assert!(logged.contains(&victim), "the kernel did not kill {victim}");
    }
    kill
}

/// Does not wait for their ends: a scenario looks only at its own pods.
pub fn remove_all(lab: &mut Lab) {
    let namespaces = format!("namespaces/{{{TENANT},{NEIGHBOUR}}}");
    let at_once = "gracePeriodSeconds=0&propagationPolicy=Background";
    let deletions = [
        format!("/apis/apps/v1/{namespaces}/{{deployments,replicasets,statefulsets}}?{at_once}"),
        format!("/apis/batch/v1/{namespaces}/{{cronjobs,jobs}}?{at_once}"),
        format!("/api/v1/{namespaces}/pods?{at_once}"),
    ];
    let deletions = deletions.map(|path| api::curl("DELETE", &path) + " >/dev/null");
    lab.sh(&format!("rm -f {STATIC_PODS}/*\n{}", deletions.join("\n")));
}

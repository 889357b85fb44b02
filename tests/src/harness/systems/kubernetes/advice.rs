//! Advice for each kind of owner. The marks of OLM are written here: no OLM runs.

use serde_json::{Value, json};

use super::api::{self, text};
use super::workloads::{
    TENANT, apps, container, controller, gated_hog, is_running, kill_in, names, open, pod, pod_of,
};
use crate::checks::{MIB, advice, assert_contains, assert_json, number};
use crate::lab::Lab;

const GREEDY: &str = "exec hog take=all";

pub fn lasting_advice(lab: &mut Lab) {
    // It waits until the kubelet has told of it, since no other container's name would do.
    let script = format!("exec {} take=all", gated_hog(lab, "shipper"));
    let mut sidecar = container("shipper", &script, "32Mi");
    sidecar["restartPolicy"] = json!("Always");
    let mut store = pod("store", &[container("main", "sleep inf", "64Mi")]);
    store["spec"]["initContainers"] = json!([sidecar]);
    api::create(lab, &apps("statefulsets"), &controller(&store));

    let mut nightly = pod("nightly", &[container("sum", GREEDY, "")]);
    nightly["spec"]["resources"] = json!({ "limits": { "memory": "48Mi" } });
    run_cron_job(lab, nightly);

    let mut manager = container("manager", GREEDY, "");
    manager["resources"] = json!({ "limits": { "cpu": "2", "memory": "32Mi" }, "requests": { "cpu": "10m", "memory": "16Mi" } });
    let mut operator = controller(&pod("olm", &[manager]));
    operator["metadata"]["ownerReferences"] = json!([{
        "apiVersion": "operators.coreos.com/v1alpha1",
        "kind": "ClusterServiceVersion",
        "name": "mesh.v1.2.0",
        "uid": "2",
        "controller": false,
    }]);
    api::create(lab, &apps("deployments"), &operator);

    pod_of(lab, "store", is_running);
    open(lab, "shipper");
    let kill = first_kill(lab, "store");
    assert_json!(names(&kill), { "container": "shipper", "owner": { "kind": "StatefulSet" } });
    follow(
        lab,
        &kill,
        &apps("statefulsets/store"),
        "/spec/template/spec/initContainers/0",
    );

    let kill = first_kill(lab, "nightly");
    assert_json!(kill["scope"], { "limit_bytes": 48 * MIB });
    assert_json!(names(&kill), { "owner": { "kind": "CronJob", "name": "nightly" } });
    follow(
        lab,
        &kill,
        &batch("cronjobs/nightly"),
        "/spec/jobTemplate/spec/template/spec",
    );

    let kill = first_kill(lab, "olm");
    assert_json!(names(&kill)["owner"], { "kind": "ClusterServiceVersion", "name": "mesh.v1.2.0" });
    let change = advice(&kill, "raise_limit");
    assert_contains(
        text(&change["text"]),
        "spec.config.resources of the Subscription",
    );
    let fragment = format!(
        r#"resources: {{limits: {{cpu: "2", memory: "{}"}}, requests: {{cpu: "10m", memory: "16Mi"}}}}"#,
        suggested(change)
    );
    assert_json!(change, { "command": null, "fragment": fragment });
}

fn batch(resource: &str) -> String {
    format!("/apis/batch/v1/namespaces/{TENANT}/{resource}")
}

/// Now, as `kubectl create job --from` does.
fn run_cron_job(lab: &mut Lab, mut pod: Value) {
    pod["spec"]["restartPolicy"] = json!("Never");
    let name = &pod["metadata"]["name"];
    let spec = json!({ "backoffLimit": 0, "template": pod });
    let cron_job = json!({
        "metadata": { "name": name },
        "spec": { "schedule": "@daily", "jobTemplate": { "spec": spec } },
    });
    let uid = &api::create(lab, &batch("cronjobs"), &cron_job)["metadata"]["uid"];
    let owner = json!({ "apiVersion": "batch/v1", "kind": "CronJob", "name": name, "uid": uid, "controller": true });
    let job = json!({ "metadata": { "name": "now", "ownerReferences": [owner] }, "spec": spec });
    api::create(lab, &batch("jobs"), &job);
}

fn first_kill(lab: &mut Lab, app: &str) -> Value {
    let pod = pod_of(lab, app, |_| true);
    kill_in(lab, &pod, 0)
}

fn suggested(change: &Value) -> String {
    format!("{}Mi", number(&change["suggested_bytes"]) / MIB)
}

/// Runs the advised command, which must set the limit in this `part` of the object at `path`.
fn follow(lab: &mut Lab, kill: &Value, path: &str, part: &str) {
    let change = advice(kill, "raise_limit");
    lab.sh(text(&change["command"]));
    let limit = format!("{part}/resources/limits/memory");
    assert_eq!(
        api::get(lab, path).pointer(&limit),
        Some(&json!(suggested(change)))
    );
}

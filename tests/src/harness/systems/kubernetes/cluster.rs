//! The cluster around the agent: an API server that is away, other nodes, other ways to install.

use serde_json::{Value, json};

use super::api::{self, text};
use super::chart::{self, CHART};
use super::kills::KILLED;
use super::node::{self, STATIC_PODS};
use super::workloads::{
    TENANT, container, deploy, gated_hog, is_running, kill_in, names, open, pod, pod_of, run_once,
};
use crate::checks::{MIB, assert_contains, assert_json};
use crate::lab::Lab;

pub fn api_server_away(lab: &mut Lab) {
    let script = format!("exec {} take=all", gated_hog(lab, "known"));
    deploy(lab, &pod("known", &[container("app", &script, "32Mi")]));
    let known = pod_of(lab, "known", is_running);
    let scrape = chart::scrape(&chart::agent(lab));
    lab.sh("systemctl stop kube-apiserver");
    lab.wait_for(&format!("{scrape} | grep -x 'oomwhy_pod_watch_up 0'"));

    // Only the node's files know of a static pod that starts now.
    let script = format!("exec {} take=all", gated_hog(lab, "local"));
    let mut local = pod("local", &[container("agent", &script, "48Mi")]);
    (local["apiVersion"], local["kind"]) = (json!("v1"), json!("Pod"));
    local["metadata"]["namespace"] = json!(TENANT);
    lab.write(&format!("{STATIC_PODS}/local.json"), &local.to_string());

    open(lab, "known");
    assert_json!(names(&kill_in(lab, &known, 0)), {
        "pod": known["metadata"]["name"],
        "container": "app",
        "owner": { "kind": "Deployment", "name": "known" },
        "memory_limit_bytes": 32 * MIB,
    });
    open(lab, "local");
    let kill = lab.wait_until("the static pod's kill", |lab| {
        let mut kills = lab.of_type("kill").into_iter();
        kills.find(|kill| names(kill)["pod"] == "local-node1")
    });
    assert_json!(names(&kill), { "namespace": TENANT, "container": "agent", "memory_limit_bytes": null });
    assert_contains(
        text(&kill["diagnosis"]["summary"]),
        "The container reached its 48 MiB limit",
    );

    node::start_api_server(lab);
    api::wait_for_event(lab, &known, KILLED);
    lab.wait_for(&format!("{scrape} | grep -x 'oomwhy_pod_watch_up 1'"));
    pod_of(lab, "local", is_running);
    open(lab, "local");
    let by_hash = json!({ "metadata": { "namespace": TENANT, "uid": names(&kill)["pod_uid"] } });
    assert_json!(names(&kill_in(lab, &by_hash, 1)), { "memory_limit_bytes": 48 * MIB, "owner": null });
    api::wait_for_event(lab, &by_hash, KILLED);
    let description = lab.sh(&format!("kubectl describe pod -n {TENANT} local-node1"));
    assert_contains(&description, "of the static pod's manifest on the node");
}

pub fn doctor(lab: &mut Lab) {
    let machine_sets = "/apis/machine.openshift.io/v1beta1/namespaces/default/machinesets";
    // The scenario before may have restarted it.
    chart::wait_until_ready(lab);
    assert_json!(checks(lab, 0), [{ "check": "coverage", "status": "ok" }, { "status": "ok" }, null]);

    for (name, labels) in [
        ("gpu-bare", json!({})),
        ("gpu-labelled", json!({ "cluster-api/accelerator": "a100" })),
    ] {
        let node = json!({
            "metadata": { "name": name, "labels": labels, "annotations": { "machine.openshift.io/machine": name } },
            "status": { "capacity": { "nvidia.com/gpu": "1" } },
        });
        api::create(lab, "/api/v1/nodes", &node);
    }
    let definitions = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
    let any_fields = json!({ "openAPIV3Schema": { "type": "object", "x-kubernetes-preserve-unknown-fields": true } });
    let definition = json!({
        "metadata": { "name": "machinesets.machine.openshift.io" },
        "spec": {
            "group": "machine.openshift.io",
            "scope": "Namespaced",
            "names": { "plural": "machinesets", "kind": "MachineSet" },
            "versions": [{ "name": "v1beta1", "served": true, "storage": true, "schema": any_fields }],
        },
    });
    api::create(lab, definitions, &definition);
    let set = json!({
        "apiVersion": "machine.openshift.io/v1beta1",
        "kind": "MachineSet",
        "metadata": { "name": "gpus", "annotations": { "machine.openshift.io/GPU": "1" } },
    });
    lab.wait_for(&api::post(machine_sets, &set));

    let found = checks(lab, 1);
    lab.sh(&api::curl("DELETE", "/api/v1/nodes/gpu-{bare,labelled}"));
    lab.sh(&api::curl("DELETE", definitions));
    assert_json!(found, [{ "status": "failed" }, { "check": "GPU labels", "status": "limited" }]);
    assert_contains(
        text(&found[0]["detail"]),
        "2 of 3 Linux nodes: gpu-bare, gpu-labelled",
    );
    assert_contains(
        text(&found[1]["detail"]),
        ": node gpu-bare, MachineSet default/gpus",
    );
    assert_contains(text(&found[1]["fix"]), "spec.template.spec.metadata.labels");
}

fn checks(lab: &mut Lab, status: i32) -> Value {
    let output = lab.try_sh("oomwhy doctor --cluster -o json");
    assert_eq!(output.status, status, "{}{}", output.stdout, output.stderr);
    output.stdout.lines().map(api::parse).collect()
}

/// The minimal profile runs. The server accepts the plain manifest, and the chart for OpenShift.
pub fn other_profiles(lab: &mut Lab) {
    let flags = format!("-f {CHART}/values-minimal.yaml");
    let agent = chart::helm(lab, "minimal", &flags, |_| true);
    assert_json!(agent["spec"], { "hostPID": null, "automountServiceAccountToken": false });
    let script = format!("exec {} take=all", gated_hog(lab, "minimal"));
    let victim = run_once(
        lab,
        TENANT,
        pod("lean", &[container("app", &script, "32Mi")]),
    );
    pod_of(lab, "lean", is_running);
    open(lab, "minimal");
    let uid = text(&victim["metadata"]["uid"]);
    let log = chart::log_folder(&agent);
    let line = lab.wait_for(&format!(
        "cut -d' ' -f4- {log}/0.log | grep {uid} | grep '\"type\":\"kill\"'"
    ));
    let kill = lab.parse_events(&line).remove(0);
    assert_json!(kill, {
        "source": "ebpf",
        "scope": { "container": "app", "limit_bytes": 32 * MIB },
        "victims": [{ "cmdline": ["hog"] }],
    });
    assert_json!(names(&kill), { "namespace": TENANT, "pod": "lean", "container": "app" });
    let remove = |path| api::curl("DELETE", path);
    lab.sh(&remove("/apis/apps/v1/namespaces/minimal/daemonsets"));
    lab.sh(&remove("/api/v1/namespaces/minimal/pods"));

    let dry_run =
        "kubectl apply --server-side --force-conflicts --dry-run=server --validate=false -f";
    lab.sh(&format!(
        "helm template oomwhy {CHART} -n oomwhy --set openshift=true,metrics.dashboard=true >/run/openshift.yaml
        {dry_run} /run/openshift.yaml -f /usr/local/share/deploy/oomwhy.yaml"
    ));
    lab.wait_for("[ $(pgrep -x oomwhy | wc -w) = 1 ]");
}

//! The kernel's kills in pods: their names, their limit, and what `kubectl` shows of them.

use serde_json::{Value, json};

use super::api::{self, text};
use super::workloads::{
    IMAGE, NEIGHBOUR, TENANT, container, deploy, gated_hog, is_running, kill_in, names, open, pod,
    pod_of, run_once,
};
use super::{chart, evictions, export, node};
use crate::checks::{MIB, advice_text, assert_contains, assert_json, number};
use crate::lab::Lab;
use crate::recorder::Truth;

pub const KILLED: &str = "ProcessOOMKilled";

pub fn crash_loop(lab: &mut Lab) {
    // Paced, so that the kubelet has recorded the run before it dies.
    let mut manager = container("manager", "exec hog take=400M@64M ready hold", "320Mi");
    manager["resources"]["requests"] = json!({ "memory": "128Mi" });
    let deployment = deploy(lab, &pod("operator", &[manager]));
    let looping = pod_of(lab, "operator", |_| true);
    let name = text(&looping["metadata"]["name"]);
    for restarts in 0..2 {
        let kill = kill_in(lab, &looping, restarts);
        assert_json!(kill, {
            "node": "node1",
            "source": "ebpf",
            "scope": { "level": "pod", "container": "manager", "limit_bytes": 320 * MIB },
            "victims": [{ "ns_pid": 1, "workload": { "container": { "runtime": "containerd", "image": IMAGE } } }],
            // Only the kernel's log has the split of the very moment.
            "memory": { "age_ms": null },
        });
        let shmem = number(&kill["memory"]["shmem_bytes"]);
        assert_contains(&lab.kernel_log, &format!("] shmem {shmem}"));
        assert_json!(names(&kill), {
            "namespace": TENANT,
            "pod": name,
            "container": "manager",
            "qos_class": "Burstable",
            "owner": { "kind": "Deployment", "name": "operator" },
            "memory_request_bytes": 128 * MIB,
            "memory_limit_bytes": 320 * MIB,
            "restart_count": restarts,
        });
    }

    api::wait_for_event(lab, &looping, KILLED);
    let description = lab.sh(&format!("kubectl describe pod -n {TENANT} {name}"));
    let line = description.lines().find(|line| line.contains(KILLED));
    let line = line.unwrap_or_else(|| panic!("no Event in:\n{description}"));
    assert_contains(line, "Warning");
    assert_contains(line, "The container reached its 320 MiB limit");

    let on_owner = lab.wait_until("the repeats to be counted", |lab| {
        let events = api::events_on(lab, &deployment);
        let is_counted = |event: &Value| event["series"]["count"].as_u64() >= Some(2);
        events.into_iter().find(is_counted)
    });
    assert_contains(text(&on_owner["message"]), name);

    let (_, rest) = line.split_once("Run: `").expect("a command");
    let (command, _) = rest.split_once('`').expect("the command's end");
    assert_contains(command, "kubectl set resources deployment/operator");
    lab.sh(command);
    let fixed = pod_of(lab, "operator", |pod| pod["metadata"]["name"] != name);
    let uid = text(&fixed["metadata"]["uid"]);
    // Its first run has printed its pid, and so has all the memory that it wants.
    lab.wait_for(&format!("grep 'F 1$' /var/log/pods/*{uid}/manager/0.log"));
    assert!(!lab.kernel_log.contains(&uid.replace('-', "_")));

    let report = lab.sh(&format!(
        "kubectl logs -n oomwhy -l app.kubernetes.io/name=oomwhy --tail=-1 | oomwhy report --pod {name} -"
    ));
    assert_contains(&report, &format!("{TENANT}/{name}"));
    assert_contains(&report, "320 MiB");
}

pub fn child_kill(lab: &mut Lab) {
    evictions::use_other_kubelet(lab);
    let script = gated_hog(lab, "worker") + " name=worker take=all; sleep inf";
    let containers = [
        container("server", &script, "64Mi"),
        container("proxy", "sleep inf", "32Mi"),
    ];
    deploy(lab, &pod("web", &containers));
    let web = pod_of(lab, "web", is_running);
    open(lab, "worker");
    let kill = kill_in(lab, &web, 0);
    assert_json!(kill, {
        "scope": { "level": "container", "container": "server", "limit_bytes": 64 * MIB },
        "victims": [{ "comm": "worker" }, null],
    });
    assert_json!(names(&kill), { "pod": web["metadata"]["name"], "container": "server" });
    let event = api::wait_for_event(lab, &web, KILLED);
    assert_contains(text(&event["message"]), "Killed worker");

    let status = &pod_of(lab, "web", is_running)["status"];
    assert_json!(status["containerStatuses"][1], { "name": "server", "restartCount": 0 });
    assert!(!status.to_string().contains("OOM"), "{status}");
}

pub fn full_empty_dir(lab: &mut Lab) {
    let script = "exec dd if=/dev/zero of=/cache/part bs=1M oflag=append conv=notrunc";
    let mut writer = container("writer", script, "64Mi");
    writer["volumeMounts"] = json!([{ "name": "cache", "mountPath": "/cache" }]);
    let mut template = pod("cache", &[writer]);
    template["spec"]["volumes"] = json!([{ "name": "cache", "emptyDir": { "medium": "Memory" } }]);
    deploy(lab, &template);
    let full = pod_of(lab, "cache", |_| true);
    // The second victim meets a volume that is full already, and is often the runtime's own.
    for index in 0..2 {
        let kill = kill_in(lab, &full, index);
        assert_json!(kill, {
            "scope": { "level": "pod", "container": "writer", "limit_bytes": 64 * MIB },
        });
        lab.assert_cause(&kill, "shared_memory");
        assert_json!(names(&kill), { "pod": full["metadata"]["name"], "owner": { "name": "cache" } });
        assert!(number(&kill["victims"][0]["anon_rss_bytes"]) < 8 * MIB);
    }
    let event = api::wait_for_event(lab, &full, KILLED);
    assert_contains(text(&event["message"]), "emptyDir cache (no sizeLimit)");
}

pub fn deleted_pod_and_otlp(lab: &mut Lab) {
    let script = format!("exec {} take=all", gated_hog(lab, "brief"));
    let deployment = deploy(lab, &pod("brief", &[container("task", &script, "48Mi")]));
    let brief = pod_of(lab, "brief", is_running);
    let [name, uid] = ["name", "uid"].map(|field| text(&brief["metadata"][field]));
    let path = format!("/api/v1/namespaces/{TENANT}/pods/{name}?gracePeriodSeconds=0");
    let cgroup_uid = uid.replace('-', "_");

    // However slow the guest is, the pod has left no trace by the time the agent looks.
    export::forget_records(lab);
    chart::signal(lab, "STOP");
    open(lab, "brief");
    lab.sh(&format!(
        "until dmesg | grep -q oom-kill:.*{cgroup_uid}; do sleep 0.1; done; {}",
        api::curl("DELETE", &path)
    ));
    lab.wait_for(&format!(
        "! find $CG/kubepods.slice /var/log/containers | grep -e {cgroup_uid} -e {name}"
    ));
    chart::signal(lab, "CONT");

    let kill = kill_in(lab, &brief, 0);
    assert_json!(kill["scope"], { "level": "pod", "container": "task", "limit_bytes": 48 * MIB });
    assert_json!(names(&kill), {
        "namespace": TENANT,
        "pod": name,
        "container": "task",
        "owner": { "kind": "Deployment", "name": "brief" },
    });
    let event = api::wait_for_event(lab, &deployment, KILLED);
    assert_contains(text(&event["message"]), name);

    assert_json!(export::record_of(lab, &kill), {
        "event_name": "oomwhy.kill",
        "resource": {
            "k8s.cluster.name": "lab",
            "k8s.node.name": "node1",
            "k8s.namespace.name": TENANT,
            "k8s.pod.name": name,
            "k8s.pod.uid": uid,
            "k8s.container.name": "task",
            "k8s.deployment.name": "brief",
            "container.image.name": "localhost/hog",
        },
        "attributes": { "process.pid": kill["victims"][0]["pid"], "oomwhy.limit_bytes": 48 * MIB },
        "body": { "diagnosis": kill["diagnosis"] },
    });
}

pub fn node_wide_oom(lab: &mut Lab) {
    node::configure_kubelet(lab, &json!({}));
    // Otherwise the control plane rereads its programs for minutes before the kernel gives up.
    lab.sh("echo max >$CG/system.slice/memory.min");
    let script = format!("exec {} name=ledger take=all", gated_hog(lab, "vault"));
    let mut greedy = container("ledger", &script, "");
    greedy["resources"] = json!({ "requests": { "memory": "3Gi" } });
    let vault = run_once(lab, NEIGHBOUR, pod("vault", &[greedy]));
    let modest = container("cart", "exec hog take=200M ready hold", "");
    let cart = run_once(lab, TENANT, pod("cart", &[modest]));
    let uid = text(&cart["metadata"]["uid"]);
    lab.wait_for(&format!("grep 'F 1$' /var/log/pods/*{uid}/cart/0.log"));
    export::forget_records(lab);
    open(lab, "vault");

    let kill = kill_in(lab, &cart, 0);
    kill_in(lab, &vault, 0);
    lab.sh("echo 0 >$CG/system.slice/memory.min");
    assert_json!(kill, {
        "scope": { "constraint": "global", "level": "node" },
        "top_consumers": [{ "workload": { "kubernetes": { "namespace": NEIGHBOUR, "pod": "vault" } } }],
    });
    lab.assert_cause(&kill, "node_exhausted");
    assert_contains(text(&kill["diagnosis"]["summary"]), "bank/vault");
    assert_contains(advice_text(&kill, "autoscaler"), "requests");

    let event = api::wait_for_event(lab, &cart, KILLED);
    let vault_uid = text(&vault["metadata"]["uid"]).replace('-', "_");
    let secrets = [NEIGHBOUR, "vault", "ledger", &vault_uid];
    lab.prove(&kill, &Truth::Secrets(&secrets));
    for told in [event, export::record_of(lab, &kill)].map(|record| record.to_string()) {
        assert_contains(&told, "another workload");
        for secret in secrets {
            assert!(!told.contains(secret), "{secret} is in {told}");
        }
    }
}

/// Of two pods that are just as full, only Ray's gets an Event. A third has opted out of its kill's.
pub fn ray_pod_near_its_limit(lab: &mut Lab) {
    let app = container("app", "exec hog take=122M hold", "128Mi");
    let plain = run_once(lab, TENANT, pod("plain", &[app]));
    let mut quiet = pod("quiet", &[container("app", "exec hog take=all", "32Mi")]);
    quiet["metadata"]["annotations"] = json!({ "oomwhy/events": "none" });
    let quiet = run_once(lab, TENANT, quiet);
    let script = format!(
        "exec {} title=ray::ConsumerActor.consume take=122M hold",
        gated_hog(lab, "actor")
    );
    let mut worker = pod("worker", &[container("ray-worker", &script, "128Mi")]);
    worker["metadata"]["labels"] = json!({ "ray.io/cluster": "ingest", "ray.io/group": "small", "ray.io/node-type": "worker" });
    worker["metadata"]["ownerReferences"] = json!([{
        "apiVersion": "ray.io/v1", "kind": "RayCluster", "name": "ingest", "uid": "1", "controller": true,
    }]);
    let worker = run_once(lab, TENANT, worker);

    warning_in(lab, &plain);
    kill_in(lab, &quiet, 0);
    open(lab, "actor");
    let warning = warning_in(lab, &worker);
    assert_json!(warning, {
        "scope": { "container": "ray-worker", "limit_bytes": 128 * MIB },
        "workload": { "kubernetes": { "pod": "worker", "owner": { "kind": "RayCluster", "name": "ingest" } } },
        "top_consumers": [{
            "workload": { "ray": { "actor_class": "ConsumerActor", "cluster": "ingest", "group": "small" } },
        }],
    });
    let event = api::wait_for_event(lab, &worker, "MemoryNearLimit");
    assert_contains(text(&event["message"]), "workerGroupSpecs[groupName=small]");
    // Events are written in order, so theirs would be there by now.
    for pod in [plain, quiet] {
        assert_eq!(api::events_on(lab, &pod), [] as [Value; 0]);
    }
}

fn warning_in(lab: &mut Lab, pod: &Value) -> Value {
    lab.wait_until("a pod to be near its limit", |lab| {
        lab.of_type("warning").into_iter().find(|warning| {
            warning["kind"] == "near_limit"
                && warning["workload"]["kubernetes"]["pod_uid"] == pod["metadata"]["uid"]
        })
    })
}

//! Deployments that run again after the command that `size` gave.

use serde_json::Value;

use super::api::{self, text};
use super::workloads::{TENANT, apps, container, deploy, kill_in, pod, pod_of};
use crate::checks::{AS_A_DAY, MIB, assert_json, number};
use crate::lab::Lab;

/// Each one's name, its first limit in MiB, and what it does before it says that it is ready.
const DEPLOYMENTS: [(&str, u64, &str); 3] = [
    ("oversized", 512, "take=60M sleep=3"),
    ("spiky", 512, "take=20M sleep=2 take=150M free=150M sleep=2"),
    // Paced, so that the kubelet has recorded the run before it dies.
    ("starved", 64, "sleep=3 take=80M@32M"),
];

pub fn pods_fit_their_sizes(lab: &mut Lab) {
    let since = lab.sh("date -u +%FT%TZ");
    for (name, mebibytes, steps) in DEPLOYMENTS {
        let script = format!("exec hog {steps} ready hold");
        let app = container("app", &script, &format!("{mebibytes}Mi"));
        deploy(lab, &pod(name, &[app]));
    }
    let first = DEPLOYMENTS.map(|(name, ..)| pod_of(lab, name, |_| true));
    for ((name, ..), pod) in DEPLOYMENTS.into_iter().zip(&first) {
        if name == "starved" {
            kill_in(lab, pod, 0);
        } else {
            wait_until_ready(lab, pod);
        }
        scale(lab, name, 0);
    }

    // They were stopped, so it takes a day of watching.
    let command = format!(
        "cat /var/lib/oomwhy/* | sed '{AS_A_DAY}' | oomwhy size --namespace {TENANT} --since {} -",
        since.trim()
    );
    let sizes = DEPLOYMENTS.map(|(name, ..)| size_of(lab, &command, name));
    println!("{}", lab.sh(&command));
    let [oversized, spiky, _] = &sizes;
    assert!(
        number(&oversized["suggested_bytes"]) < 256 * MIB,
        "{oversized}"
    );
    assert_json!(spiky, { "advice": [{ "kind": "lower_limit" }] });

    for ((name, ..), size) in DEPLOYMENTS.into_iter().zip(&sizes) {
        lab.sh(text(&size["advice"][0]["command"]));
        scale(lab, name, 1);
    }
    for ((name, ..), size) in DEPLOYMENTS.into_iter().zip(&sizes) {
        let limit = format!("{}Mi", number(&size["suggested_bytes"]) / MIB);
        let second = pod_of(lab, name, |pod| {
            pod["spec"]["containers"][0]["resources"]["limits"]["memory"] == limit
        });
        wait_until_ready(lab, &second);
        lab.catch_up();
        let uid = text(&second["metadata"]["uid"]).replace('-', "_");
        assert!(
            !lab.kernel_log.contains(&uid),
            "{name} was killed at {limit}"
        );
    }
}

/// Its first run has printed its pid, and so has had all the memory that it wants.
fn wait_until_ready(lab: &mut Lab, pod: &Value) {
    let uid = text(&pod["metadata"]["uid"]);
    lab.wait_for(&format!("grep 'F 1$' /var/log/pods/*{uid}/app/0.log"));
}

fn scale(lab: &mut Lab, name: &str, replicas: u32) {
    let patch = api::curl("PATCH", &apps(&format!("deployments/{name}/scale")));
    lab.sh(&format!(
        r#"{patch} -H 'Content-Type: application/merge-patch+json' -d '{{"spec":{{"replicas":{replicas}}}}}'"#
    ));
}

/// Waits until the history has enough for a size.
fn size_of(lab: &mut Lab, command: &str, name: &str) -> Value {
    lab.wait_until(&format!("a size for {name}"), |lab| {
        let lines = lab.sh(&format!("{command} -o json"));
        lab.parse_events(&lines).into_iter().find(|size| {
            size["workload"]["kubernetes"]["owner"]["name"] == name
                && size["suggested_bytes"].is_u64()
        })
    })
}

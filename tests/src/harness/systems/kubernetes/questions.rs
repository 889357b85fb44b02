//! `--cluster`, through the real API server and kubelet.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::api::{self, text};
use super::chart;
use super::node::KUBECONFIG;
use super::workloads::{TENANT, container, deploy, is_running, kill_in, pod, pod_of, remove_all};
use crate::checks::{MIB, assert_contains, assert_json};
use crate::lab::Lab;

const HISTORY: &str = "/var/lib/oomwhy";
/// Under emulation, the kubelet may take this long to start a process.
const CLUSTER: &str = "--cluster --timeout 2m";

pub fn cluster_answers_as_the_history(lab: &mut Lab) {
    chart::wait_until_ready(lab);
    deploy(
        lab,
        &pod("idle", &[container("app", "exec hog take=8M hold", "64Mi")]),
    );
    deploy(
        lab,
        &pod("asked", &[container("app", "exec hog take=all", "32Mi")]),
    );
    let victim = pod_of(lab, "asked", |_| true);
    kill_in(lab, &victim, 0);
    pod_of(lab, "idle", is_running);

    let of_idle = |lab: &mut Lab, flags: &str| {
        let lines = lab.sh(&format!("oomwhy top -o json {flags} | grep idle-"));
        let events = lab.parse_events(&lines).into_iter();
        events
            .map(|it| it["scope"]["cgroup"].to_string())
            .collect::<BTreeSet<_>>()
    };
    assert_eq!(of_idle(lab, CLUSTER), of_idle(lab, ""));
    let table = lab.sh(&format!("oomwhy top {CLUSTER} -n {TENANT}"));
    assert_contains(&table, "node1  shop/idle-");
    assert!(!table.contains("oomwhy"), "{table}");

    remove_all(lab);
    lab.wait_for(&format!(
        "grep -h '\"type\":\"usage\"' {HISTORY}/* | grep -q shop"
    ));
    let until = lab.sh("date -u +%FT%TZ; sleep 3");
    for question in [
        "report",
        "report -o json",
        "report --pod none",
        "size",
        "size -o json",
    ] {
        let question = format!("oomwhy {question} --until {}", until.trim());
        let asked = lab.sh(&format!("{question} {CLUSTER}"));
        assert_eq!(asked, lab.sh(&format!("{question} {HISTORY}")));
        assert!(
            asked.contains("asked") || asked.contains("oomwhy was watching"),
            "{asked}"
        );
    }
}

/// The rights are those that docs/fleet.md lists.
pub fn cluster_needs_its_rights(lab: &mut Lab) {
    chart::wait_until_ready(lab);
    lab.sh(&format!(
        "jq '.users[0].user.as = \"ada\"' {KUBECONFIG} >/run/ada"
    ));
    let rbac = "/apis/rbac.authorization.k8s.io/v1/namespaces/oomwhy";
    for (resource, verbs) in [
        ("pods", json!(["list"])),
        ("pods/exec", json!(["get", "create"])),
    ] {
        for command in ["report -o json", "size", "top"] {
            let output = lab.try_sh(&format!("oomwhy {command} {CLUSTER} --kubeconfig /run/ada"));
            assert_eq!((output.status, &*output.stdout), (1, ""));
            assert_contains(
                &output.stderr,
                "the rights to list pods, and to get and create pods/exec",
            );
        }
        let metadata = json!({ "name": resource.replace('/', "-"), "labels": { "for": "ada" } });
        let rules = json!([{ "apiGroups": [""], "resources": [resource], "verbs": verbs }]);
        api::create(
            lab,
            &format!("{rbac}/roles"),
            &json!({ "metadata": metadata, "rules": rules }),
        );
        let binding = json!({
            "metadata": metadata,
            "roleRef": { "kind": "Role", "name": metadata["name"] },
            "subjects": [{ "kind": "User", "name": "ada" }],
        });
        api::create(lab, &format!("{rbac}/rolebindings"), &binding);
    }
    lab.wait_for(&format!("oomwhy report {CLUSTER} --kubeconfig /run/ada"));
    lab.sh(&api::curl(
        "DELETE",
        &format!("{rbac}/{{roles,rolebindings}}?labelSelector=for=ada"),
    ));
}

pub fn cluster_question_in_a_storm(lab: &mut Lab) {
    chart::wait_until_ready(lab);
    let agent = chart::agent(lab);
    lab.cgroup("storm", "8M");
    lab.hog("in=storm take=all");
    lab.kill();
    // Eight full files, as the default limit allows, and none of them in the page cache.
    lab.sh(&format!(
        "cd {HISTORY}; grep -h storm *.jsonl | tail -1 >/run/line; grep -h heartbeat *.jsonl | tail -1 >>/run/line
        for day in 1 2 3 4 5 6 7 8; do
            yes \"$(cat /run/line)\" | head -c 31M | sed '$d' >2020-01-0$day.node1.jsonl
        done; sync; echo 1 >/proc/sys/vm/drop_caches"
    ));
    for name in ["first", "second"] {
        lab.sh(&format!(
            "systemd-run -q --collect -u {name} -E KUBECONFIG={KUBECONFIG} sh -c \
                'oomwhy report -o list --cluster --timeout 5m >/run/{name} 2>&1; echo exit $? >>/run/{name}'"
        ));
    }
    lab.wait_for("pgrep -f 'oomwhy answe[r]'");
    for _ in 0..10 {
        lab.sh("for round in $(seq 10); do hog in=storm take=all || :; done 2>/dev/null");
    }
    assert!(lab.kills().len() > 100);
    for name in ["first", "second"] {
        let answer = lab.wait_for(&format!("grep -q ^exit /run/{name}; cat /run/{name}"));
        assert_contains(&answer, "cgroup /storm");
        assert_contains(&answer, "exit 0");
    }
    let peak =
        lab.number("cat /sys/fs/cgroup$(cut -d: -f3 /proc/$(pgrep -xo oomwhy)/cgroup)/memory.peak");
    lab.sh(&format!("rm {HISTORY}/2020-* /run/first /run/second"));
    println!("the agent's container peaked at {} MiB", peak / MIB);
    assert_eq!(restarts(&chart::agent(lab)), restarts(&agent));
    let is_of_kills = |loss: &Value| ["kills", "victims", "history"].contains(&text(&loss["what"]));
    assert!(!lab.of_type("loss").iter().any(is_of_kills));
}

fn restarts(pod: &Value) -> &Value {
    &pod["status"]["containerStatuses"][0]["restartCount"]
}

/// The three commands of docs/on-call.md.
pub fn from_an_alert_to_the_fix(lab: &mut Lab) {
    chart::wait_until_ready(lab);
    deploy(
        lab,
        &pod(
            "checkout",
            &[container("app", "exec hog take=36M hold", "32Mi")],
        ),
    );
    let victim = pod_of(lab, "checkout", |_| true);
    kill_in(lab, &victim, 0);
    lab.sh("ln -sf oomwhy /usr/local/bin/kubectl-oomwhy");
    let list = lab.sh("kubectl oomwhy report -o list --since 1h --timeout 2m");
    assert_contains(&list, "Deployment shop/checkout, container app");
    assert_contains(&list, "Try a memory limit of 96Mi");
    let answer = lab.sh("kubectl oomwhy report -n shop --pod 'checkout-*' --timeout 2m");
    let mut lines = answer.lines().map(str::trim);
    let fix = lines.find(|it| it.starts_with("kubectl set resources"));
    println!("{list}{answer}");
    lab.sh(fix.unwrap_or_else(|| panic!("no command in {answer}")));
    let is_new = |pod: &Value| pod["metadata"]["uid"] != victim["metadata"]["uid"];
    pod_of(lab, "checkout", |pod| is_new(pod) && is_running(pod));
    lab.sh("sleep 10");
    assert_json!(restarts(&pod_of(lab, "checkout", is_new)), 0);
}

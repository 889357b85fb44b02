//! The chart's pod beside 250 others. An emulated kubelet can't run that many, so it is stopped:
//! the pods are real objects on the API server, and their cgroups and processes are made by hand.

use serde_json::{Value, json};

use super::api;
use super::node::{self, KUBECONFIG};
use super::workloads::{TENANT, container, pod, pods, remove_all};
use crate::bench::{Sizes, mebibytes, peak, rss_anon};
use crate::checks::assert_contains;
use crate::lab::Lab;

const BATCH: usize = 50;
const BATCHES: usize = 5;
const ROUNDS: usize = 8;
const PARENT: &str = "kubepods/burstable";

pub fn bench_250_pods(lab: &mut Lab) {
    let own = lab.sh("cut -d: -f3- /proc/$(pgrep -x oomwhy)/cgroup");
    let own = own.trim();
    lab.sh("systemctl stop kubelet kube-scheduler");
    lab.cgroup(&format!("{PARENT}/first"), "max");
    (0..BATCHES).for_each(|batch| add(lab, batch));
    let mut sizes = Sizes::default();
    for round in 0..ROUNDS {
        let selected = format!(
            "{}?labelSelector=batch={round}&gracePeriodSeconds=0",
            pods(TENANT)
        );
        lab.sh(&format!(
            "{} >/dev/null; cd $CG/{PARENT}
             for cgroup in $(cat /run/batch-{round}); do echo 1 >$cgroup/cgroup.kill; done; sleep 2; rmdir $(cat /run/batch-{round})",
            api::curl("DELETE", &selected)
        ));
        add(lab, BATCHES + round);
        lab.sh("sleep 20");
        sizes.0.push(rss_anon(lab, own));
        println!("        {sizes}");
    }
    kill_in_newest_pod(lab);
    assert_names_a_filler(&lab.kill());
    println!("        peak {:.1} MiB", peak(lab, own));
    start_among_the_pods(lab);
    let ooms = ooms(lab, &format!("{own}/.."));
    lab.sh(&format!("echo 1 >$CG/{PARENT}/cgroup.kill"));
    remove_all(lab);
    lab.sh("sleep 2; find $CG/kubepods -depth -type d -delete");
    node::configure_kubelet(lab, &json!({}));
    assert!(ooms == 0 && sizes.is_flat(), "it missed its target");
}

fn kill_in_newest_pod(lab: &mut Lab) {
    let newest = format!("$(cut -d' ' -f1 /run/batch-{})", BATCHES + ROUNDS - 1);
    lab.hog(&format!("in={PARENT}/{newest} take=all"));
}

/// Or else the figures would be those of an agent that knows of no pods.
fn assert_names_a_filler(kill: &Value) {
    let names = &kill["victims"][0]["workload"]["kubernetes"];
    assert_contains(&names["pod"].to_string(), "filler-");
}

/// The chart's agent learnt of the pods one by one. An agent that starts now gets them in one list
/// without pages. The stopped kubelet can't start it, so it runs in a cgroup with the chart's limit.
fn start_among_the_pods(lab: &mut Lab) {
    const LATE: &str = "late-agent";
    let list_bytes = lab.number(&format!(
        "{} | wc -c",
        api::curl("GET", "/api/v1/pods?resourceVersion=0&pretty=false")
    ));
    lab.cgroup(LATE, "64M");
    // Its code is dropped from the page cache first, so that it is charged for it.
    lab.sh(&format!(
        "dd if=$(command -v oomwhy) iflag=nocache count=0 status=none
         KUBECONFIG={KUBECONFIG} hog in={LATE} exec oomwhy trace -o json --stacks on --kubernetes \
             --node-name node1 --pod-events none --listen 127.0.0.1:9465 >/run/late 2>>/run/agent.log &"
    ));
    lab.wait_for("curl -sSf http://127.0.0.1:9465/metrics | grep -x 'oomwhy_pod_watch_up 1'");
    kill_in_newest_pod(lab);
    let line = lab.wait_for(r#"grep -m1 '"type":"kill"' /run/late"#);
    assert_names_a_filler(&lab.parse_events(&line)[0]);
    println!(
        "        started among them, with a list of {:.1} MiB: RssAnon {:.1} MiB, peak {:.1} MiB",
        mebibytes(list_bytes),
        rss_anon(lab, LATE),
        peak(lab, LATE)
    );
    let ooms = ooms(lab, LATE);
    lab.sh(&format!("echo 1 >$CG/{LATE}/cgroup.kill"));
    lab.wait_for(&format!("rmdir $CG/{LATE}"));
    assert_eq!(ooms, 0, "it missed its target");
}

fn ooms(lab: &mut Lab, cgroup: &str) -> u64 {
    lab.number(&format!(
        "awk '/^oom / {{ print $2 }}' $CG/{cgroup}/memory.events"
    ))
}

fn add(lab: &mut Lab, batch: usize) {
    let mut app = container("app", "sleep inf", "16Mi");
    app["env"] = (0..40)
        .map(|index| json!({ "name": format!("SETTING_{index}"), "value": "v".repeat(80) }))
        .collect();
    let mut object = pod("", &[app]);
    object["metadata"] =
        json!({ "generateName": "filler-", "labels": { "batch": batch.to_string() } });
    object["spec"]["nodeName"] = json!("node1");
    lab.write("/run/pod.json", &object.to_string());
    let many = format!("{}?fieldManager=[1-{BATCH}]&pretty=false", pods(TENANT));
    // The whole answers would take minutes on the serial line.
    let uids = lab.sh(&format!(
        r#"{} --json @/run/pod.json | grep -o '"uid":"[^"]*' | cut -c8-"#,
        api::curl("POST", &many)
    ));
    let names: Vec<_> = uids.lines().map(|uid| format!("pod{uid}")).collect();
    assert_eq!(names.len(), BATCH);
    lab.write(&format!("/run/batch-{batch}"), &names.join(" "));
    lab.sh(&format!(
        "cd $CG/{PARENT}; mkdir $(cat /run/batch-{batch})
         for cgroup in $(cat /run/batch-{batch}); do echo 16M >$cgroup/memory.max; hog in={PARENT}/$cgroup take=2M hold >/dev/null 2>&1 & done"
    ));
}

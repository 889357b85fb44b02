//! Trouble short of a kill, and healthy workloads that look like it.

use super::scenarios;
use crate::checks::{MIB, assert_contains, assert_json};
use crate::lab::Lab;

scenarios! {
    healthy_workloads_are_left_alone: OneOfEach,
    thrashing: OneOfEach + OwnAgent,
    throttled: OneV2 + OwnAgent,
    frozen: V1 + OwnAgent,
    stuck_victim: OneOfEach + OwnAgent,
    thresholds_and_kinds_can_be_set: One + OwnAgent,
}

const QUICK: &str = "oomwhy trace -o json --stalled-after 4s --stuck-after 3s";

fn healthy_workloads_are_left_alone(lab: &mut Lab) {
    for name in ["steady", "warm-up", "stream"] {
        lab.cgroup(name, "64M");
    }
    lab.spawn("in=steady take=38M ready hold");
    lab.spawn("in=warm-up ready take=40M@2M hold");
    // Limited only once it is full, since the sampler reads the two at different moments.
    lab.cgroup("full/inner", "max");
    lab.spawn("in=full/inner take=59M ready hold");
    lab.cgroup("full/inner", "64M");
    lab.cgroup("full", "64M");
    lab.hog(
        "in=stream exec sh -c 'sleep 25 & dd if=/dev/zero of=/disk/large bs=1M count=160
             while kill -0 $!; do cat /disk/large >/dev/null; done'",
    );
    lab.first_in("warning", "full/inner");
    let warnings = serde_json::json!(lab.of_type("warning"));
    assert_json!(warnings, [{ "kind": "near_limit", "top_consumers": [{ "cgroup": "/full/inner", "cmdline": ["hog"] }] }, null]);
}

#[track_caller]
fn assert_stalls(lab: &mut Lab, symptom: &str) -> serde_json::Value {
    let is_stall = |warning: &serde_json::Value| warning["kind"] == "stalled";
    let stall = lab.wait_until("a stall", |lab| {
        lab.all_in("warning", "app").into_iter().find(is_stall)
    });
    assert_contains(&stall["diagnosis"]["summary"].to_string(), symptom);
    lab.sh("sleep 5");
    assert_eq!(lab.kills().len(), 0);
    assert_eq!(
        lab.of_type("warning")
            .iter()
            .filter(|warning| is_stall(warning))
            .count(),
        1
    );
    stall
}

fn thrashing(lab: &mut Lab) {
    lab.start_agent(QUICK);
    lab.cgroup("app", "64M");
    lab.sh(
        "dd if=/dev/zero of=/disk/code bs=1M count=32 conv=fsync; echo 1 >/proc/sys/vm/drop_caches",
    );
    lab.spawn("in=app take=54M ready reread=/disk/code");
    assert_stalls(lab, "is thrashing at its 64 MiB limit");
}

fn throttled(lab: &mut Lab) {
    lab.start_agent(QUICK);
    lab.cgroup("app", "256M");
    lab.sh("echo 32M >$CG/app/memory.high");
    lab.spawn("in=app ready take=all");
    let stall = assert_stalls(lab, "throttled above its memory.high of 32 MiB");
    assert_json!(stall, { "scope": { "high_bytes": 32 * MIB, "limit_bytes": 256 * MIB } });
}

fn frozen(lab: &mut Lab) {
    lab.start_agent(QUICK);
    lab.cgroup("app", "32M");
    lab.sh("echo 1 >$CG/app/memory.oom_control");
    lab.spawn("in=app ready take=all");
    assert_stalls(lab, "is frozen at its 32 MiB limit");
}

fn stuck_victim(lab: &mut Lab) {
    lab.start_agent(QUICK);
    lab.cgroup("app", "64M");
    lab.sh("fsfreeze --freeze /disk");
    let stuck = lab.spawn("in=app take=48M ready create=/disk/file");
    lab.wait_until_blocked(stuck);
    lab.hog("in=app adj=-500 take=24M");
    let is_stuck = |warning: &serde_json::Value| warning["kind"] == "stuck_victim";
    let warning = lab.wait_until("a stuck victim", |lab| {
        lab.of_type("warning").into_iter().find(is_stuck)
    });
    lab.sh("fsfreeze --unfreeze /disk");
    // It never took its signal, so its command line comes from /proc.
    assert_json!(lab.kill(), { "victims": [{ "pid": stuck, "cmdline": ["hog", "in=app"] }] });
    assert_json!(warning, { "victims": [{ "pid": stuck }, null] });
}

fn thresholds_and_kinds_can_be_set(lab: &mut Lab) {
    lab.cgroup("app", "64M");
    lab.spawn("in=app take=38M ready hold");
    lab.start_agent("oomwhy trace -o json --near-limit 50 --warn forecast,stalled");
    lab.sh("sleep 3");
    lab.stop_agent();
    assert_eq!(lab.of_type("warning").len(), 0);
    lab.start_agent("oomwhy trace -o json --near-limit 50");
    assert_json!(lab.first_in("warning", "app"), { "kind": "near_limit" });
}

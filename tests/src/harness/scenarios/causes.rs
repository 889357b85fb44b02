//! Each cause, from real allocations of three or more sizes and rates.

use serde_json::Value;

use super::scenarios;
use crate::checks::{MIB, advice, advice_text, assert_contains, assert_json, list, number};
use crate::lab::Lab;

scenarios! {
    node_exhausted: OneOfEach,
    numa_exhausted: OneOfEach,
    shared_memory: OneOfEach,
    kernel_memory: OneOfEach,
    too_many_workers: OneOfEach,
    growth_from_the_start: OneOfEach,
    spike: OneOfEach,
    steady_growth: OneOfEach,
    ramp_after_idling: OneOfEach,
    newborn_cgroup_has_a_timeline: Every,
    split_from_a_sample_when_the_log_is_silent: One,
}

/// The kernel prints ten full reports in five seconds, and the split comes from those.
pub const AWAIT_RATE_LIMIT: &str = "sleep 5";

/// Asserts the cause, and returns all the advice as one text.
#[track_caller]
fn diagnosed(event: &Value, cause: &str) -> String {
    assert_eq!(event["diagnosis"]["cause"], cause, "{event}");
    assert!(list(&event["timeline"]).len() <= 128);
    event["diagnosis"]["advice"].to_string()
}

fn last_kill(lab: &mut Lab) -> Value {
    lab.kills().pop().expect("a kill")
}

fn node_exhausted(lab: &mut Lab) {
    lab.cgroup("system.slice/small.service", "max");
    lab.cgroup("system.slice/greedy.service", "max");
    for steps in [
        "take=all",
        "take=300M sleep=2 take=all",
        "take=450M take=all@40M",
    ] {
        lab.spawn("in=system.slice/small.service adj=1000 take=8M ready hold");
        let seen = lab.kills().len();
        lab.hog(&format!("in=system.slice/greedy.service adj=-100 {steps}"));
        let kill = lab.kills().swap_remove(seen);
        let advice = diagnosed(&kill, "node_exhausted");
        assert_contains(&advice, "unit greedy.service");
        assert!(!advice.contains("suggested_bytes"), "{advice}");
        assert!(
            list(&kill["timeline"]).len() >= 2,
            "the node's timeline is sampled"
        );
    }
}

fn numa_exhausted(lab: &mut Lab) {
    for steps in ["take=all", "take=32M sleep=1 take=all", "take=all@40M"] {
        lab.hog(&format!("bind=1 {steps}"));
        let advice = diagnosed(&last_kill(lab), "numa_exhausted");
        assert_contains(&advice, "--membind");
        assert!(!advice.contains("suggested_bytes"), "{advice}");
    }
}

fn shared_memory(lab: &mut Lab) {
    lab.sh(AWAIT_RATE_LIMIT);
    for (name, limit, fill, heap) in [
        ("a", "16M", 99, "take=all"),
        ("b", "64M", 40, "take=all@16M"),
        ("c", "160M", 100, "take=all"),
    ] {
        lab.cgroup(name, limit);
        lab.hog(&format!(
            "in={name} exec dd if=/dev/zero of=/dev/shm/{name} bs=256k count={}",
            4 * fill
        ));
        lab.hog(&format!("in={name} {heap}"));
        assert_contains(
            &diagnosed(&lab.first_in("kill", name), "shared_memory"),
            "outlive the process",
        );
    }
}

fn kernel_memory(lab: &mut Lab) {
    lab.sh(AWAIT_RATE_LIMIT);
    for (name, limit, steps) in [
        ("a", "16M", "pipes=all"),
        ("b", "48M", "pipes=all@16M"),
        ("c", "128M", "pipes=80M take=all"),
    ] {
        lab.cgroup(name, limit);
        lab.hog(&format!("in={name} {steps}"));
        let kill = lab.first_in("kill", name);
        diagnosed(&kill, "kernel_memory");
        assert_contains(&kill["diagnosis"]["evidence"].to_string(), "pipe buffers");
    }
}

fn too_many_workers(lab: &mut Lab) {
    lab.sh(AWAIT_RATE_LIMIT);
    for (name, limit, base, workers, each) in [
        ("a", "32M", 0, 4, 10),
        ("b", "96M", 0, 12, 10),
        ("c", "200M", 60, 6, 30),
    ] {
        lab.cgroup(name, limit);
        // One after another, so that the earlier ones are fully grown.
        let run =
            |count: u64| format!("in={name} take={base}M fork={count} in-turn take={each}M ready");
        lab.spawn(&format!("{} hold", run(workers)));
        let advice = diagnosed(&lab.first_in("kill", name), "too_many_workers");
        let fit = advice
            .split_once("at most ")
            .and_then(|(_, rest)| rest.split(' ').next()?.parse().ok());
        let fit: u64 = fit.unwrap_or_else(|| panic!("no count in {advice}"));

        // The advice holds, and is not timid: the pages from before the fork count once.
        lab.sh(&format!("while [ -n \"$(cat $CG/{name}/cgroup.procs)\" ]; do kill -9 $(cat $CG/{name}/cgroup.procs) || :; done"));
        let kills = lab.kills().len();
        lab.spawn(&format!("{} hold", run(fit)));
        assert_eq!(lab.kills().len(), kills);
        let room = number(&lab.first_in("kill", name)["scope"]["limit_bytes"]) / MIB - base;
        assert!(fit + 2 >= room / each, "{advice}");
    }
}

/// An early death is no evidence that the program needs that much just to start.
fn growth_from_the_start(lab: &mut Lab) {
    // After a stall of 2 s, the rest of the rise would be a spike.
    for (name, limit, steps) in [
        ("a", "16M", "take=all"),
        ("b", "200M", "take=all"),
        ("c", "64M", "take=all@8M"),
    ] {
        let cgroup = lab.without_a_stall(|lab, trial| {
            let cgroup = format!("{name}{trial}");
            lab.cgroup(&cgroup, limit);
            lab.hog(&format!("in={cgroup} {steps}"));
            cgroup
        });
        diagnosed(&lab.first_in("kill", &cgroup), "steady_growth");
    }
    // In a crash loop, the earlier rounds don't count.
    lab.cgroup("loop", "64M");
    lab.hog("in=loop take=all@32M");
    lab.without_a_stall(|lab, _| lab.hog("in=loop take=all"));
    diagnosed(&last_kill(lab), "steady_growth");
}

fn spike(lab: &mut Lab) {
    // Each calm outlasts the sampler's longest rest, of 5 s. No two spike at once, since each needs a CPU.
    let cases = [
        ("a", "32M", "take=12M sleep=8 take=all"),
        ("pod/b", "96M", "take=56M sleep=24 take=all@20M,busy"),
        ("c", "200M", "take=20M take=18M@1M take=all"),
    ];
    // The sampler looks at a process once for each limit around it.
    lab.cgroup("pod", "128M");
    start_all(lab, &cases);
    for (name, ..) in cases {
        let kill = lab.first_in("kill", name);
        diagnosed(&kill, "spike");
        assert!(
            number(&kill["top_consumers"][0]["growth_bytes"])
                > number(&kill["scope"]["limit_bytes"]) / 4
        );
    }
    // A newcomer beside an old process is a spike too.
    lab.cgroup("d", "64M");
    lab.spawn("in=d name=old adj=-500 take=40M sleep=8 ready hold");
    lab.hog("in=d name=new take=all");
    let kill = lab.first_in("kill", "d");
    assert!(!diagnosed(&kill, "spike").contains("find_leak"));
    let newcomer = &kill["top_consumers"][1];
    assert_eq!(newcomer["comm"], "new");
    assert!(number(&newcomer["growth_bytes"]) > number(&kill["scope"]["limit_bytes"]) / 4);
}

fn start_all(lab: &mut Lab, cases: &[(&str, &str, &str)]) {
    for (name, limit, steps) in cases {
        lab.cgroup(name, limit);
        lab.spawn(&format!("in={name} ready {steps}"));
    }
}

fn steady_growth(lab: &mut Lab) {
    lab.cgroup("team", "48M");
    // The agent remembers the kills of other scenarios, at other limits, by their cgroups' names.
    let cases = [
        ("slow", "32M", "take=all@700K"),
        ("fast", "200M", "take=all@4M"),
        ("team/c", "max", "take=16M take=all@512K"),
    ];
    start_all(lab, &cases);
    // A slow leak beside a larger steady process, while file I/O keeps the cgroup full of cache.
    lab.cgroup("mixed", "128M");
    lab.spawn("in=mixed name=steady take=72M ready hold");
    let leaker = lab.spawn("in=mixed name=leaker ready sleep=12 take=all@1M");
    lab.sh(
        "hog in=mixed exec sh -c 'dd if=/dev/zero of=/disk/data bs=64k count=1024 conv=fsync;
            while sleep 4; do cat /disk/data; done' >/dev/null 2>&1 & sleep 45",
    );

    for name in ["slow", "fast", "team", "mixed"] {
        let kill = lab.first_in("kill", name);
        assert_contains(&diagnosed(&kill, "steady_growth"), "if it is a leak");
        assert!(
            number(&advice(&kill, "raise_limit")["suggested_bytes"])
                > number(&kill["scope"]["limit_bytes"])
        );
        // A leak is warned of before its kill.
        let warning = lab.first_in("warning", name);
        assert_json!(warning, { "kind": "forecast", "diagnosis": { "cause": "steady_growth" } });
        assert!(warning["time"].as_str() < kill["time"].as_str());
    }
    let kill = lab.first_in("kill", "mixed");
    assert_json!(kill, { "top_consumers": [{ "comm": "steady" }, { "pid": leaker }] });
    assert_contains(advice_text(&kill, "find_leak"), "leaker keeps");
}

/// The points after the last one that is still near `idle_bytes`.
fn ramp_points(kill: &Value, idle_bytes: u64) -> usize {
    let is_above = |point: &&Value| number(&point["usage_bytes"]) > idle_bytes + 4 * MIB;
    list(&kill["timeline"])
        .iter()
        .rev()
        .take_while(is_above)
        .count()
}

fn ramp_after_idling(lab: &mut Lab) {
    lab.cgroup("app", "64M");
    lab.hog("in=app take=24M sleep=20 take=all");
    let kill = lab.kill();
    diagnosed(&kill, "spike");
    assert!(ramp_points(&kill, 24 * MIB) >= 8);
    assert!(kill["timeline"][0]["offset_ms"].as_i64() < Some(-20_000));
}

fn newborn_cgroup_has_a_timeline(lab: &mut Lab) {
    lab.cgroup("team", "24M");
    lab.sh("mkdir $CG/team/new; hog in=team/new take=all || rmdir $CG/team/new");
    assert!(ramp_points(&lab.kill(), 0) >= 8);
}

fn split_from_a_sample_when_the_log_is_silent(lab: &mut Lab) {
    lab.cgroup("noise", "4M");
    lab.cgroup("app", "64M");
    lab.hog("in=app exec dd if=/dev/zero of=/dev/shm/file bs=1M count=48");
    lab.sh("sleep 3");
    let from_a_sample = lab.wait_until("a kill without a report", |lab| {
        lab.sh("for i in $(seq 10); do hog in=noise take=all || :; done; hog in=app take=all || :");
        lab.kills()
            .pop()
            .filter(|kill| kill["memory"]["age_ms"].is_number())
    });
    assert_json!(from_a_sample, { "scope": { "cgroup": "/app" }, "diagnosis": { "cause": "shared_memory" } });
}

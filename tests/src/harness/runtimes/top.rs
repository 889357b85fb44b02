//! `top`. This guest's clock does not depend on the host's load, so its forecasts can be timed.

use serde_json::Value;

use crate::checks::{MIB, assert_contains, assert_json, number};
use crate::lab::Lab;
use crate::scenarios::paths::JOB;
use crate::scenarios::scenarios;

scenarios! {
    top_puts_a_slow_leak_first: One + OwnAgent,
    top_in_a_terminal: One + OwnAgent,
    top_without_root: One + OwnAgent,
}

const TOLERANCE: f64 = 0.3;

fn full_and_roomy_units(lab: &mut Lab) {
    for (name, limit, size) in [("full", "64M", "60M"), ("roomy", "512M", "100M")] {
        lab.cgroup(&format!("system.slice/{name}.service"), limit);
        lab.spawn(&format!(
            "in=system.slice/{name}.service take={size} ready hold"
        ));
    }
    lab.cgroup("system.slice/leak.service", "128M");
}

fn units(events: &[Value]) -> Vec<&Value> {
    events
        .iter()
        .map(|event| &event["workload"]["systemd"]["unit"])
        .collect()
}

fn top_puts_a_slow_leak_first(lab: &mut Lab) {
    full_and_roomy_units(lab);
    for rate in ["300K", "2M"] {
        // The truth is when the kernel kills it.
        let output = lab.sh(&format!(
            "hog in=system.slice/leak.service take=30M take=all@{rate} & sleep 10
            oomwhy top -o json >/tmp/top; cut -d' ' -f1 /proc/uptime
            wait $! || cut -d' ' -f1 /proc/uptime"
        ));
        let times: Vec<f64> = output.lines().flat_map(str::parse).collect();
        let printed = lab.sh("cat /tmp/top");
        let events = lab.parse_events(&printed);
        assert_eq!(
            units(&events),
            ["leak.service", "full.service", "roomy.service"]
        );
        assert_json!(events[1], { "type": "usage", "time_to_limit_ms": null, "scope": { "limit_bytes": 64 * MIB } });
        let (forecast, truth) = (
            number(&events[0]["time_to_limit_ms"]) as f64 / 1000.0,
            times[1] - times[0],
        );
        println!("        at {rate}/s: {forecast:.1} s left by top, and {truth:.1} s in truth");
        assert!((forecast / truth - 1.0).abs() <= TOLERANCE);
    }
    let table = lab.sh("oomwhy top | grep leak.service");
    assert_contains(&table, " 2  leak.service");
}

fn top_in_a_terminal(lab: &mut Lab) {
    full_and_roomy_units(lab);
    let screens = lab.sh(
        "cd /programs; mkdir -p /dev/pts; mount -t devpts devpts /dev/pts
        hog in=system.slice/leak.service exec python3 terminal.py leak >/dev/null 2>&1 &
        python3 terminal.py drive",
    );
    println!("{screens}");
}

fn top_without_root(lab: &mut Lab) {
    lab.cgroup(JOB, "64M");
    lab.cgroup(&format!("{JOB}/step_batch/user/task_0"), "max");
    let task = format!("in={JOB}/step_batch/user/task_0 uid=1000");
    lab.sh(&format!(
        "echo $(SLURM_JOB_NAME=align hog {task} exec hog take=32M ready hold &)"
    ));
    let table = lab.sh(&format!("hog {task} exec oomwhy top | tail -n +3"));
    assert_contains(&table, "  64M ");
    assert!(
        table.ends_with(" job 4217 align (user) *\n") && table.lines().count() == 1,
        "{table}"
    );

    // A container has only its own branch of the tree.
    lab.cgroup("container", "128M");
    let printed = lab.sh(
        "hog in=container unshare=cgroup exec unshare -m sh -ec '
            umount $CG; mount -t cgroup2 cgroup2 $CG
            echo $(hog take=40M ready hold &) >/dev/null; exec hog uid=1000 exec oomwhy top -o json'",
    );
    let [event] = &lab.parse_events(&printed)[..] else {
        panic!("{printed}");
    };
    assert_json!(event["scope"], { "level": "container", "limit_bytes": 128 * MIB, "cgroup": null });
    assert!(
        (40..50).contains(&(number(&event["working_set_bytes"]) / MIB)),
        "{event}"
    );
}

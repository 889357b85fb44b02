//! systemd, which the guest runs anyway, and the memory killers that run as its units.

use serde_json::{Value, json};

use super::System;
use super::hooks::hook_under_the_shipped_unit;
use super::inspector::stalled_mount_under_the_shipped_unit;
use super::package::{deb_reports_a_kill, rpm_reports_a_kill};
use crate::checks::{MIB, assert_json, list};
use crate::lab::Lab;
use crate::scenarios::scenarios;
use crate::sites::{CATALOG_PY, assert_catalog};

pub const SYSTEM: System = System {
    name: "systemd",
    set_up,
    begin: |lab| lab.begin(),
    scenarios: ALL,
};

scenarios! {
    service_at_its_limit: Every,
    stacks_of_a_service: Every,
    killed_by_earlyoom: Every,
    killed_by_oomd: Every,
    stopping_is_no_kill: Every,
    hook_under_the_shipped_unit: Every,
    stalled_mount_under_the_shipped_unit: Every,
    sizes_of_units: Every,
    deb_reports_a_kill: Every,
    rpm_reports_a_kill: Every,
}

fn set_up(lab: &mut Lab) {
    lab.wait_for("systemctl is-active multi-user.target");
}

fn service_at_its_limit(lab: &mut Lab) {
    lab.write(
        "/run/systemd/system/report.service",
        "[Service]\nMemoryMax=64M\nExecStart=hog take=all",
    );
    lab.sh("systemctl start report");
    assert_json!(lab.kill(), {
        "scope": { "level": "unit", "limit_bytes": 64 * MIB },
        "victims": [{ "workload": { "systemd": { "unit": "report.service" } } }],
    });
    lab.wait_for("systemctl show -P Result report | grep -x oom-kill");
}

fn start_service(lab: &mut Lab, name: &str, settings: &str) {
    lab.write(
        &format!("/run/systemd/system/{name}.service"),
        &format!("[Service]\n{settings}"),
    );
    lab.sh(&format!("systemctl daemon-reload; systemctl start {name}"));
}

fn stacks_of_a_service(lab: &mut Lab) {
    lab.write("/srv/catalog.py", CATALOG_PY);
    start_service(
        lab,
        "catalog",
        "MemoryMax=128M\nExecStart=python3 /srv/catalog.py 0.01",
    );
    let kill = lab.kill();
    assert_catalog(lab, &kill);
}

fn killed_by_earlyoom(lab: &mut Lab) {
    lab.write("/etc/default/earlyoom", "EARLYOOM_ARGS='-m 85,1 -r 0'");
    lab.sh("systemctl start earlyoom");
    start_service(
        lab,
        "greedy",
        "ExecStart=hog name=greedy take=1500M@60M hold",
    );
    let pid = lab.wait_for(r"journalctl -u earlyoom | grep -oP 'sending SIGTERM to process \K\d+'");
    lab.sh("systemctl stop earlyoom");
    lab.stop_agent();
    assert_json!(json!(lab.of_type("kill")), [{
        "killer": { "kind": "earlyoom" },
        "scope": { "level": "node" },
        "victims": [{ "pid": pid.trim().parse::<u64>().ok(), "cmdline": ["hog"] }, null],
        "top_consumers": [{ "workload": { "systemd": { "unit": "greedy.service" } } }],
    }, null]);
    lab.assert_cause(&lab.of_type("kill")[0], "node_exhausted");
}

fn killed_by_oomd(lab: &mut Lab) {
    lab.write(
        "/run/systemd/oomd.conf.d/quick.conf",
        "[OOM]\nDefaultMemoryPressureDurationSec=2s",
    );
    lab.sh("systemctl start systemd-oomd; dd if=/dev/zero of=/var/tmp/large bs=1M count=96 oflag=direct");
    start_service(
        lab,
        "squeezed",
        "MemoryHigh=32M\nManagedOOMMemoryPressureLimit=1%\n\
         ExecStart=hog fork=3 take=9M reread=/var/tmp/large",
    );
    // The unit is gone at its kill, so its limit must come from a sample.
    lab.first_in("warning", "system.slice/squeezed.service");
    lab.sh("systemctl set-property --runtime squeezed ManagedOOMMemoryPressure=kill");
    lab.wait_for("systemctl show -P Result squeezed | grep -x oom-kill");
    lab.sh("systemctl stop systemd-oomd");
    lab.stop_agent();
    let kills = lab.of_type("kill");
    assert_json!(json!(kills), [{ "scope": { "level": "unit", "high_bytes": 32 * MIB } }]);
    let mut victims = Vec::new();
    for kill in &kills {
        assert_json!(kill, { "killer": { "kind": "systemd_oomd" } });
        victims.extend(list(&kill["victims"]));
    }
    let victim = json!({ "workload": { "systemd": { "unit": "squeezed.service" } } });
    assert_json!(json!(victims), [victim, victim, victim, null]);
    // Its signals are one kill, unless the host has stalled the guest for 300 ms between two.
    for [earlier, later] in kills.array_windows() {
        assert!(
            seconds_between(earlier, later) >= 0.29,
            "one kill was split"
        );
    }
}

/// For events that are less than a minute apart.
fn seconds_between(earlier: &Value, later: &Value) -> f64 {
    let [earlier, later] = [earlier, later].map(|event| {
        let seconds = event["time"].as_str().and_then(|time| {
            time.strip_suffix('Z')?
                .rsplit(':')
                .next()?
                .parse::<f64>()
                .ok()
        });
        seconds.expect("a time")
    });
    (later - earlier).rem_euclid(60.0)
}

fn stopping_is_no_kill(lab: &mut Lab) {
    start_service(
        lab,
        "stubborn",
        "TimeoutStopSec=1\nKillSignal=SIGCONT\nExecStart=hog take=8M hold",
    );
    lab.sh("systemctl stop stubborn; systemctl show -P ExecMainStatus stubborn | grep -x 9");
    lab.stop_agent();
    assert_json!(json!(lab.events), [{ "type": "stop", "kills": 0 }]);
}

/// Each runs three times, and only one of them to its own end.
fn sizes_of_units(lab: &mut Lab) {
    lab.start_agent("oomwhy trace -o json --history /var/tmp/units");
    let until_told = "ExecStart=sh -c 'rm -f /run/told; until [ -e /run/told ]; do sleep 1; done'";
    for (name, settings) in [
        (
            "batch",
            "Type=oneshot\nExecStartPre=true\nExecStart=hog take=20M sleep=4",
        ),
        (
            "failing",
            "ExecStart=sh -c 'hog take=20M sleep=2; exit 1'\nExecStopPost=true",
        ),
        (
            "restarted",
            "ExecStart=sh -c 'trap \"exit 0\" TERM; sleep inf & wait'",
        ),
        // Its main process exits with 0, and gets no signal.
        (
            "told",
            &format!("{until_told}\nExecStop=sh -c ': >/run/told; sleep 3'"),
        ),
    ] {
        lab.write(
            &format!("/run/systemd/system/{name}.service"),
            &format!("[Service]\nMemoryMax=512M\n{settings}"),
        );
    }
    lab.sh("systemctl daemon-reload
        for _ in 1 2 3; do systemctl restart failing restarted told; systemctl start batch; done
        systemctl stop restarted told; systemctl reset-failed failing");
    lab.stop_agent();
    let lines = lab.sh("oomwhy size -o json /var/tmp/units; rm -r /var/tmp/units");
    let sizes = lab.parse_events(&lines);
    let size_of = |name: &str| {
        let is_wanted =
            |size: &&Value| size["workload"]["systemd"]["unit"] == format!("{name}.service");
        sizes.iter().find(is_wanted).expect("a size for each")
    };
    assert_json!(size_of("failing"), { "failed_runs": 3, "suggested_bytes": null });
    for name in ["restarted", "told"] {
        assert_json!(size_of(name), { "whole_runs": 3, "suggested_bytes": null });
    }
    assert_json!(size_of("batch"), { "suggested_bytes": 128 * MIB, "advice": [{ "kind": "lower_limit" }] });
}

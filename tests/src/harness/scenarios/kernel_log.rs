//! Without the probes: `trace` on the kernel's log, and `explain` on the machine itself.

use serde_json::{Value, json};

use super::causes::AWAIT_RATE_LIMIT;
use super::scenarios;
use crate::checks::{MIB, assert_contains, assert_json, list};
use crate::lab::Lab;

scenarios! {
    falls_back_to_the_log: Every,
    log_has_a_group_whole: V2 + OwnAgent,
    log_without_its_device: One + OwnAgent,
    log_past_the_rate_limit: One + OwnAgent,
    explain_reads_this_machine: One,
}

fn falls_back_to_the_log(lab: &mut Lab) {
    lab.cgroup("app", "32M");
    lab.sh("hog in=app name=earlier take=all || :");
    lab.kill();
    lab.begin();
    let start = lab.start_agent(
        "unshare -m sh -c 'mount -t tmpfs tmpfs /sys/kernel/btf; exec oomwhy trace -o json 2>/tmp/log'",
    );
    assert_json!(start, { "source": "kernel_log", "step": "kernel_log" });
    lab.sh(AWAIT_RATE_LIMIT);
    let pid = lab.spawn("in=app ready take=all");
    assert_json!(lab.kill(), {
        "source": "kernel_log", "node": "guest", "boot_id": start["boot_id"], "log_time": null,
        "scope": { "constraint": "memcg", "cgroup": "/app", "limit_bytes": 32 * MIB },
        "victims": [{ "pid": pid, "comm": "hog", "cgroup": "/app" }],
    });
    let log = lab.sh("cat /tmp/log");
    assert_eq!(
        log.matches("/sys/kernel/btf/vmlinux is missing").count(),
        1,
        "{log}"
    );
    assert_contains(&log, "will lack command lines");
}

fn log_has_a_group_whole(lab: &mut Lab) {
    lab.start_agent("oomwhy trace -o json --source kernel_log");
    lab.cgroup("app", "64M");
    lab.sh("echo 1 >$CG/app/memory.oom.group");
    lab.spawn("in=app fork=9 ready hold");
    lab.hog("in=app take=all");
    let kill = lab.kill();
    assert_json!(kill, { "scope": { "group_kill": true } });
    assert_eq!(list(&kill["victims"]).len(), 10);
}

fn log_without_its_device(lab: &mut Lab) {
    lab.start_agent("unshare -m sh -c 'mount -t tmpfs tmpfs /dev; exec oomwhy trace -o json --source kernel_log'");
    lab.cgroup("app", "32M");
    // The harness clears the log as it reads, which hides it from syslog(2).
    lab.sh("hog in=app name=unseen take=all || :; until grep -q unseen /run/events; do sleep 0.2; done");
    assert_json!(lab.kill(), { "source": "kernel_log", "victims": [{ "comm": "unseen" }] });
}

fn log_past_the_rate_limit(lab: &mut Lab) {
    lab.start_agent("oomwhy trace -o json --source kernel_log");
    lab.cgroup("small", "2M");
    lab.cgroup("large", "3M");
    // The kernel's log says how many kills had a full report. Both kinds must be among them.
    let (kills, reports) = lab.wait_until("kills with a report and without", |lab| {
        lab.sh("for _ in $(seq 8); do for name in small large; do hog in=$name name=$name take=all || :; done; done");
        let kills = lab.kills();
        let reports = lab.kernel_log.matches("] memory: usage ").count();
        (0 < reports && reports < kills.len()).then_some((kills, reports))
    });
    assert_eq!(kills.len() % 16, 0);
    let has_limit = |kill: &&Value| !kill["scope"]["limit_bytes"].is_null();
    assert_eq!(kills.iter().filter(has_limit).count(), reports);
    for kill in kills.iter().filter(has_limit) {
        let is_small = kill["victims"][0]["comm"] == "small";
        assert_json!(kill["scope"], { "limit_bytes": if is_small { 2 * MIB } else { 3 * MIB } });
    }
}

fn explain_reads_this_machine(lab: &mut Lab) {
    lab.cgroup("app", "32M");
    lab.hog("in=app take=all");
    let live = lab.kill();
    lab.sh("echo 'Out of memory: Killed process 1 (forged) total-vm:4kB' >/dev/kmsg");
    let [first, second] = [(); 2].map(|()| {
        let last = lab.sh("oomwhy explain -o json | tail -n 1");
        lab.parse_events(&last)
    });
    assert_json!(json!(first), [{
        "id": second[0]["id"], "node": "guest", "boot_id": live["boot_id"],
        "victims": [{ "tid": live["victims"][0]["tid"] }],
    }]);
    assert!(first[0]["time"].is_string());
    lab.sh("dmesg -c");

    let refused = lab.try_sh("hog uid=1000 exec oomwhy explain");
    assert_eq!(refused.status, 1);
    assert_contains(&refused.stderr, "journalctl -k | oomwhy explain");
}

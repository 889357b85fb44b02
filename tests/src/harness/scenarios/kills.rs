//! Every way for the kernel to kill, and some ways to die that are no kill.

use serde_json::Value;

use super::scenarios;
use crate::checks::{MIB, assert_contains, assert_json, list, number};
use crate::lab::Lab;

scenarios! {
    every_hook_attaches: Every,
    kills_itself_at_a_limit: Every,
    bystander: Every,
    group_kill_of_50: V2,
    group_kill_led_by_an_init: V2,
    limit_on_an_ancestor: Every,
    global_oom: Every,
    numa_bound_by_policy: Every,
    numa_bound_by_cpuset: V2,
    limit_with_swap: Every,
    leader_has_exited: Every,
    victim_in_its_own_namespaces: Every,
    cgroup_removed_at_once: Every,
    allocating_task: Every,
    sysrq_f: Every,
    sharer_of_the_victims_memory: Every,
    other_deaths_are_no_kills: Every,
}

fn every_hook_attaches(lab: &mut Lab) {
    let text = lab.sh("grep '\"type\":\"start\"' /run/events | tail -n 1");
    let start = &lab.parse_events(&text)[0];
    let step = if lab.guest.uses_kprobes() || lab.guest.lacks_fentry() {
        "kprobe"
    } else {
        "fentry"
    };
    assert_json!(start, { "step": step, "kernel": lab.sh("uname -r").trim() });
    let hooks = match (step, lab.guest.samples_stacks()) {
        ("fentry", true) => 12,
        ("fentry", false) => 10,
        _ => 9,
    };
    // The hook for a full tmpfs is part of transparent huge pages.
    let missing = usize::from(lab.guest.is_realtime());
    assert_eq!(list(&start["hooks"]).len(), hooks - missing, "{start}");
    let log = lab.sh("cat /run/agent.log");
    assert_eq!(log.lines().count(), missing, "{log}");
    assert!(log.lines().all(|line| line.contains("/dev/shm")), "{log}");
    let page_kib = lab.number("awk '/^KernelPageSize/ { print $2; exit }' /proc/self/smaps");
    assert_eq!(page_kib << 10, lab.guest.page_bytes());
    // It tries fentry first, whatever the agent was told.
    let best = if lab.guest.lacks_fentry() {
        "kprobe"
    } else {
        "fentry"
    };
    assert_contains(&lab.sh("oomwhy doctor"), &format!("attached by {best}"));
}

fn kills_itself_at_a_limit(lab: &mut Lab) {
    lab.cgroup("app", "32M");
    let pid = lab.spawn("in=app uid=1000 ready take=all");
    let kill = lab.kill();
    assert_json!(kill, {
        "schema": 1, "source": "ebpf", "node": "guest", "killer": { "kind": "kernel" },
        "scope": { "constraint": "memcg", "level": "cgroup", "cgroup": "/app", "limit_bytes": 32 * MIB, "group_kill": false },
        "victims": [{ "pid": pid, "tid": pid, "ns_pid": pid, "comm": "hog", "uid": 1000, "cgroup": "/app", "oom_score_adj": 0 }, null],
        "trigger": { "pid": pid },
        "top_consumers": [{ "pid": pid, "cmdline": ["hog", "in=app"] }],
    });
    // Only the flight recorder is that quick. With pages of 64 KiB, the kernel charges 4 MiB at a time.
    assert!(list(&kill["timeline"]).len() >= 6, "{kill}");
    let anon = number(&kill["victims"][0]["anon_rss_bytes"]);
    assert_contains(&lab.kernel_log, &format!("anon-rss:{}kB", anon / 1024));
    // Where the kernel's table has no exact figure, the probe's lacks what each CPU has yet to add.
    assert!(
        number(&kill["top_consumers"][0]["anon_rss_bytes"]).abs_diff(anon)
            < 256 * lab.guest.page_bytes()
    );
}

fn bystander(lab: &mut Lab) {
    lab.cgroup("app", "64M");
    let large = lab.spawn("in=app name=large take=48M ready hold");
    let small = lab.spawn("in=app name=small adj=-500 ready take=24M hold");
    assert_json!(lab.kill(), {
        "victims": [{ "pid": large }],
        "trigger": { "pid": small, "comm": "small", "oom_score_adj": -500, "cmdline": ["hog", "in=app", "name=small"] },
        "top_consumers": [{ "pid": large }, { "pid": small }],
    });
}

fn group_kill_of_50(lab: &mut Lab) {
    lab.cgroup("app", "64M");
    lab.sh("echo 1 >$CG/app/memory.oom.group");
    lab.spawn("in=app fork=49 ready hold");
    lab.hog("in=app take=all");
    let kills = lab.kills();
    assert_eq!(kills.len(), 1);
    assert_eq!(list(&kills[0]["victims"]).len(), 50);
    assert_json!(kills[0], { "scope": { "group_kill": true }, "victims": [{ "cmdline": ["hog", "in=app", "take=all"] }] });
    assert_all_have_command_lines(lab, &kills[0]);
}

/// The death of an init kills its namespace, in a race with the kernel's own round.
fn group_kill_led_by_an_init(lab: &mut Lab) {
    lab.cgroup("app", "64M");
    lab.sh("echo 1 >$CG/app/memory.oom.group");
    lab.sh(
        "hog unshare=pid in=app exec sh -c 'hog fork=48 ready hold | head -n 48 >/tmp/ready &
            until [ -s /tmp/ready ]; do sleep 0.2; done; exec hog name=init take=all'",
    );
    let kills = lab.kills();
    assert_eq!(kills.len(), 1);
    assert_json!(kills[0], { "victims": [{ "comm": "init", "ns_pid": 1 }] });
    assert_all_have_command_lines(lab, &kills[0]);
}

/// Under PREEMPT_RT a task can be preempted inside a probe. The kernel then skips that probe for
/// other tasks on the same CPU, and counts each time.
fn assert_all_have_command_lines(lab: &mut Lab, kill: &Value) {
    const SKIPPED_TRACEPOINTS: &str = "awk '/^prog_type/ { type = $2 }
        /^recursion_misses/ && type == 17 { sum += $2 } END { print sum + 0 }' \
        $(grep -ls recursion_misses /proc/$(cat /run/agent.pid)/fdinfo/*)";
    let skipped = if lab.guest.is_realtime() {
        lab.number(SKIPPED_TRACEPOINTS)
    } else {
        0
    };
    let victims = list(&kill["victims"]).iter();
    let without: Vec<_> = victims
        .filter(|victim| victim["cmdline"][0].is_null())
        .collect();
    assert!(
        without.len() as u64 <= skipped,
        "{skipped} runs of a probe were skipped, and these have no command line: {without:?}"
    );
    if skipped > 0 {
        let count = without.len();
        let from_log = without
            .iter()
            .filter(|victim| victim["age_ms"].is_null())
            .count();
        println!(
            "        {skipped} runs of a probe were skipped, and {count} victims lack a command line; {from_log} are from the log"
        );
    }
}

fn limit_on_an_ancestor(lab: &mut Lab) {
    lab.cgroup("team", "32M");
    lab.cgroup("team/app/worker", "256M");
    lab.hog("in=team/app/worker take=all");
    assert_json!(lab.kill(), {
        "scope": { "cgroup": "/team", "limit_bytes": 32 * MIB },
        "victims": [{ "cgroup": "/team/app/worker" }],
    });
}

fn global_oom(lab: &mut Lab) {
    lab.cgroup("app", "max");
    lab.cgroup("other", "max");
    lab.spawn("in=other name=immune adj=-1000 take=64M ready hold");
    lab.hog("in=app take=all");
    let total = mem_total(lab, "/proc/meminfo");
    assert_json!(lab.kill(), {
        "scope": { "constraint": "global", "level": "node", "cgroup": null, "limit_bytes": total },
        "victims": [{ "cgroup": "/app" }],
        "top_consumers": [{ "cgroup": "/app" }, { "cgroup": "/other", "cmdline": ["hog", "in=other"] }],
    });
}

fn mem_total(lab: &mut Lab, meminfo: &str) -> u64 {
    1024 * lab.number(&format!("awk '/MemTotal/ {{ print $(NF - 1) }}' {meminfo}"))
}

fn numa_bound_by_policy(lab: &mut Lab) {
    lab.hog("bind=1 take=all");
    let kill = lab.kill();
    assert_json!(kill, {
        "scope": { "constraint": "mempolicy", "level": "numa", "numa_nodes": [1, null] },
        "victims": [{ "cgroup": "/" }],
    });
    assert_eq!(
        kill["scope"]["limit_bytes"],
        mem_total(lab, "/sys/devices/system/node/node1/meminfo")
    );
}

fn numa_bound_by_cpuset(lab: &mut Lab) {
    lab.cgroup("app", "max");
    lab.sh("echo 1 >$CG/app/cpuset.mems");
    lab.hog("in=app take=all");
    let kill = lab.kill();
    assert_json!(kill, { "scope": { "level": "numa", "numa_nodes": [1, null] } });
    let logged = if kill["scope"]["constraint"] == "cpuset" {
        "CPUSET"
    } else {
        "MEMORY_POLICY"
    };
    assert_contains(&lab.kernel_log, &format!("constraint=CONSTRAINT_{logged}"));
}

fn limit_with_swap(lab: &mut Lab) {
    lab.cgroup("app", "32M");
    let limit = if lab.guest.is_v1() {
        "48M >$CG/app/memory.memsw.limit_in_bytes"
    } else {
        "16M >$CG/app/memory.swap.max"
    };
    lab.sh(&format!(
        "mkswap /dev/nvme0n2; swapon /dev/nvme0n2; echo {limit}"
    ));
    lab.hog("in=app take=all");
    let kill = lab.kill();
    assert_json!(kill, { "scope": { "limit_bytes": 32 * MIB, "swap_limit_bytes": 16 * MIB } });
    assert!(number(&kill["scope"]["swap_usage_bytes"]) > 0);
}

fn leader_has_exited(lab: &mut Lab) {
    lab.cgroup("app", "32M");
    let pid = lab.spawn("in=app ready leader-exits take=all");
    let kill = lab.kill();
    assert_json!(kill, { "victims": [{ "pid": pid, "cmdline": ["hog"] }, null], "top_consumers": [{ "pid": pid }] });
    assert_ne!(kill["victims"][0]["tid"], pid);
}

fn victim_in_its_own_namespaces(lab: &mut Lab) {
    lab.cgroup("box/app", "32M");
    lab.hog("unshare=pid in=box/app unshare=cgroup take=all");
    let kill = lab.kill();
    assert_json!(kill, { "scope": { "cgroup": "/box/app" }, "victims": [{ "ns_pid": 1, "cgroup": "/box/app" }] });
    assert_eq!(kill["victims"][0]["pid"], kill["victims"][0]["tid"]);
}

fn cgroup_removed_at_once(lab: &mut Lab) {
    lab.cgroup("app", "32M");
    // Frozen, the agent can't get there first. The pause lets the kernel print a full report.
    lab.sh("sleep 5; agent=$(cat /run/agent.pid); kill -STOP $agent
            hog in=app take=all || until rmdir $CG/app; do :; done; kill -CONT $agent");
    let kill = lab.kill();
    assert_json!(kill, {
        "scope": { "cgroup": "/app", "limit_bytes": 32 * MIB },
        "victims": [{ "cgroup": "/app", "cmdline": ["hog", "in=app", "take=all"] }],
        "memory": { "age_ms": null },
    });
    assert!(number(&kill["memory"]["anon_bytes"]) > 24 * MIB);
}

fn allocating_task(lab: &mut Lab) {
    lab.cgroup("app", "max");
    lab.spawn("in=app name=preferred adj=1000 ready hold");
    lab.sh("echo 1 >/proc/sys/vm/oom_kill_allocating_task");
    lab.hog("in=app name=allocator bind=1 take=all");
    let kill = lab.kill();
    assert_contains(
        &lab.kernel_log,
        "(oom_kill_allocating_task): Killed process",
    );
    // The kernel weighs nobody, and an earlier sweep must not stand in.
    assert_json!(kill, { "victims": [{ "pid": kill["trigger"]["pid"] }], "top_consumers": null });
}

fn sysrq_f(lab: &mut Lab) {
    let pid = lab.spawn("adj=1000 ready hold");
    lab.sh("echo f >/proc/sysrq-trigger");
    let kill = lab.kill();
    assert_json!(kill, { "killer": { "forced": true }, "victims": [{ "pid": pid }], "trigger": { "cmdline": null } });
    assert_contains(&kill["trigger"]["comm"].to_string(), "kworker");
}

fn sharer_of_the_victims_memory(lab: &mut Lab) {
    lab.cgroup("app", "32M");
    lab.hog("in=app share-mm take=all");
    assert_json!(lab.kill(), {
        "victims": [{ "shared_mm": false }, { "shared_mm": true, "cmdline": ["hog"] }, null],
        "top_consumers": [{}, null],
    });
}

fn other_deaths_are_no_kills(lab: &mut Lab) {
    lab.cgroup("app", "32M");
    let pid = lab.spawn("in=app ready leader-exits hold");
    lab.sh(&format!("kill -9 {pid}"));
    lab.hog("in=app segv");
    lab.hog("in=app leader-exits take=8M");
    lab.hog("unshare=pid in=app exec sh -c 'sleep 60 & sleep 0.1'");
    // Events come in order, so this one shows that no other is on its way.
    lab.hog("in=app name=sentinel take=all");
    assert_json!(lab.kill(), { "victims": [{ "comm": "sentinel" }] });
}

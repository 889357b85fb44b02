//! Nodes that are not Debian's, each by a stand-in: other kernels, Talos, and containers' inits.

use serde_json::{Value, json};

use super::paths::{CONTAINER, CONTAINER_ID, POD, POD_UID};
use super::scenarios;
use crate::checks::{MIB, assert_contains, assert_json, list, number};
use crate::lab::Lab;

scenarios! {
    fields_that_are_renamed_or_missing: One + OwnAgent,
    sizes_equal_the_kernels_table: OneOfEach,
    main_process_is_not_always_pid_1: OneV2,
    talos_kills_a_pod: OneRecent + OwnAgent,
    lockdown_seen_from_a_pod: One + OwnAgent,
}

/// Copies the kernel's BTF with some names changed, and returns a command that runs `oomwhy` with
/// the copy in its place. A longer name empties the one that follows it.
fn with_renamed(lab: &mut Lab, renames: &[(&str, &str)], arguments: &str) -> String {
    lab.sh("cat /sys/kernel/btf/vmlinux >/tmp/btf; [ -e /tmp/names ] || strings -t d /tmp/btf >/tmp/names");
    for (old, new) in renames {
        lab.sh(&format!(
            r"offset=$(grep -x ' *[0-9]* {old}' /tmp/names | awk '{{ print $1 }}'); [ $offset ]
            printf '{new}\0' | dd of=/tmp/btf bs=1 seek=$offset conv=notrunc"
        ));
    }
    format!(
        "unshare -m sh -c 'mount --bind /tmp/btf /sys/kernel/btf/vmlinux; exec oomwhy {arguments} 2>/tmp/log'"
    )
}

fn next_kill(lab: &mut Lab, steps: &str) -> Value {
    let seen = lab.kills().len();
    lab.hog(steps);
    lab.wait_until("a kill", |lab| lab.kills().get(seen).cloned())
}

fn fields_that_are_renamed_or_missing(lab: &mut Lab) {
    const TRACE: &str = "trace -o json";
    const VICTIM: &str = "in=app uid=1000 take=all";
    lab.cgroup("app", "16M");

    let rhel_8 = with_renamed(lab, &[("start_boottime", "real_start_time")], TRACE);
    lab.start_agent(&rhel_8);
    let kill = next_kill(lab, VICTIM);
    assert_json!(kill, { "source": "ebpf", "victims": [{ "uid": 1000, "cmdline": ["hog"] }] });
    assert!(number(&kill["victims"][0]["age_ms"]) < 1000 * lab.number("cut -d. -f1 /proc/uptime"));
    assert_eq!(lab.sh("cat /tmp/log"), "");

    let gone = [
        "start_boottime",
        "real_cred",
        "thread_node",
        "oom_group",
        "watermark",
    ]
    .map(|name| (name, "gone"));
    let sparse = with_renamed(lab, &gone, TRACE);
    lab.start_agent(&sparse);
    assert_json!(next_kill(lab, VICTIM), {
        "source": "ebpf",
        "scope": { "cgroup": "/app", "limit_bytes": 16 * MIB, "group_kill": null },
        "victims": [{ "comm": "hog", "cmdline": ["hog"], "uid": null, "age_ms": null }],
    });
    let why = "processes' users: this kernel has no task_struct.real_cred";
    assert_contains(&lab.sh("cat /tmp/log"), why);
    let doctor = lab.sh(&sparse.replace("trace", "doctor"));
    assert_contains(
        &doctor,
        r#"{"check":"peaks of ended cgroups","status":"limited""#,
    );
    assert_contains(&doctor, r#"{"check":"processes' users","status":"limited""#);

    let without_pids = with_renamed(lab, &[("tgid", "gone")], TRACE);
    assert_json!(lab.start_agent(&without_pids), { "step": "kernel_log" });
    assert_contains(&lab.sh("cat /tmp/log"), "has no task_struct.tgid");
    lab.stop_agent();
}

/// Each CPU holds back a part of a process's count. With two it is little, and it is still there.
fn sizes_equal_the_kernels_table(lab: &mut Lab) {
    lab.cgroup("app", "48M");
    let sleepers = [1, 2, 3].map(|size| lab.spawn(&format!("in=app take={size}M ready hold")));
    // Earlier scenarios may have used up the kernel's ten reports in 5 s.
    let kill = lab.wait_until("a kill with a table", |lab| {
        let kill = next_kill(lab, "in=app take=all");
        lab.kernel_log.contains("Tasks state").then_some(kill)
    });
    for pid in sleepers {
        let row = lab
            .kernel_log
            .lines()
            .find_map(|line| line.split_once(&format!(" {pid}] ")));
        // uid, tgid, total_vm, rss
        let pages = row.and_then(|(_, cells)| cells.split_whitespace().nth(3)?.parse().ok());
        let consumer = list(&kill["top_consumers"])
            .iter()
            .find(|process| process["pid"] == pid);
        let bytes = ["anon_rss_bytes", "file_rss_bytes", "shmem_rss_bytes"]
            .map(|part| number(&consumer.expect("a consumer")[part]));
        assert_eq!(
            Some(bytes.iter().sum::<u64>() / lab.guest.page_bytes()),
            pages
        );
    }
}

fn main_process_is_not_always_pid_1(lab: &mut Lab) {
    for (index, (before, is_child)) in [
        ("unshare=pid IN name=tini child", false),
        // A shared pid namespace, whose first process is the pod's sandbox.
        ("unshare=pid name=pause child IN", false),
        ("unshare=pid IN name=tini child name=server child", true),
    ]
    .into_iter()
    .enumerate()
    {
        let container = format!(
            "{POD}/{}",
            CONTAINER.replace("9f2c", &format!("000{index}"))
        );
        lab.cgroup(&container, "16M");
        lab.sh(&format!("echo 1 >$CG/{container}/memory.oom.group"));
        let before = before.replace("IN", &format!("in={container}"));
        let kill = next_kill(lab, &format!("{before} name=app take=all"));
        assert_json!(kill, { "victims": [{ "comm": "app" }] });
        assert_ne!(kill["victims"][0]["ns_pid"], 1);
        let advice = kill["diagnosis"]["advice"].to_string();
        assert_eq!(
            advice.contains("singleProcessOOMKill"),
            is_child,
            "{before}"
        );
    }
}

/// Has the guest's first process run `script`, from the cgroup that Talos's has.
fn as_init(lab: &mut Lab, script: &str) {
    lab.write(
        "/run/for-init",
        &format!(
            "echo 0 >/sys/fs/cgroup/init/cgroup.procs; {script}
        echo 0 >/sys/fs/cgroup/cgroup.procs; rm /run/for-init"
        ),
    );
    lab.sh("kill -USR1 1");
    lab.wait_for("test ! -e /run/for-init");
}

fn talos_kills_a_pod(lab: &mut Lab) {
    lab.start_agent("oomwhy trace -o json --signals");
    let pod = format!("kubepods/besteffort/pod{POD_UID}");
    let app = format!("{pod}/{CONTAINER_ID}");
    for cgroup in ["init", "system/apid", &app] {
        lab.cgroup(cgroup, "max");
    }
    let signals = |lab: &mut Lab, count| {
        lab.wait_until("a signal", |lab| {
            (lab.of_type("signal").len() == count).then_some(())
        });
    };

    // None of these is its OOM controller.
    lab.spawn("in=system/apid ready hold");
    as_init(lab, "echo 1 >/sys/fs/cgroup/system/apid/cgroup.kill");
    let pid = lab.spawn(&format!("in={app} ready hold"));
    as_init(lab, &format!("kill -9 {pid}"));
    signals(lab, 1);
    lab.spawn(&format!("in={app} ready hold"));
    lab.hog(&format!(
        "in=init exec sh -c 'echo 1 >$CG/{pod}/cgroup.kill'"
    ));
    signals(lab, 2);
    assert_eq!(lab.kills().len(), 0);

    let small = lab.spawn(&format!("in={app} name=pause ready hold"));
    let large = lab.spawn(&format!("in={app} take=32M ready hold"));
    as_init(lab, &format!("echo 1 >/sys/fs/cgroup/{pod}/cgroup.kill"));
    lab.stop_agent();
    assert_json!(json!(lab.of_type("kill")), [{
        "killer": { "kind": "talos" },
        "scope": { "level": "node" },
        "victims": [
            { "pid": large, "workload": { "kubernetes": { "pod_uid": POD_UID } } }, { "pid": small }, null,
        ],
    }, null]);
    assert_contains(
        &lab.of_type("kill")[0]["diagnosis"].to_string(),
        "talosctl get oomactions",
    );
    assert_eq!(lab.of_type("signal").len(), 2);
}

/// A pod has neither securityfs nor /dev/kmsg.
fn lockdown_seen_from_a_pod(lab: &mut Lab) {
    lab.sh(
        "cd /sys/kernel; mount -t securityfs none security; echo confidentiality >security/lockdown
        umount security; rm /dev/kmsg",
    );
    let start = lab.start_agent("sh -c 'exec oomwhy trace -o json --warn none 2>/tmp/log'");
    assert_json!(start, { "step": "kernel_log" });
    let log = lab.sh("cat /tmp/log");
    assert_contains(&log, "locked down for confidentiality");
    assert_contains(&log, "lockdown=integrity");
    // In one script, since the harness clears the kernel's log between two.
    lab.cgroup("app", "16M");
    lab.sh(r#"hog in=app take=all || :; until tail -n 1 /run/events | grep -q '"type":"kill"'; do sleep 0.3; done"#);
    assert_json!(lab.kill(), { "source": "kernel_log", "scope": { "cgroup": "/app" } });
    // Only a reboot ends a lockdown.
    lab.cut_power();
}

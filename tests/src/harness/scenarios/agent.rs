//! Starting, stopping, and saying why it can't.

use serde_json::json;

use super::scenarios;
use crate::checks::{Schema, assert_contains, assert_json};
use crate::lab::Lab;

scenarios! {
    stops_cleanly: One,
    only_the_agent_goes_without_huge_pages: One,
    verbose_shows_the_probes_log: One + OwnAgent,
    stops_though_its_output_hangs: One + OwnAgent,
    obstacles_name_their_fix: One,
    schema_is_strict_and_open: One,
}

fn stops_cleanly(lab: &mut Lab) {
    for signal in ["TERM", "INT"] {
        let text = lab.sh(&format!(
            ": >/tmp/out; oomwhy trace -o json >/tmp/out & until [ -s /tmp/out ]; do sleep 0.2; done
             kill -{signal} $!; wait $!; cat /tmp/out"
        ));
        assert_json!(json!(lab.parse_events(&text)), [{ "type": "start" }, { "type": "stop", "kills": 0 }, null]);
    }
    assert_contains(
        &lab.sh("set -o pipefail; oomwhy trace | head -n 1"),
        "watching",
    );
    let full = lab.try_sh("oomwhy trace >/dev/full");
    assert_eq!(full.status, 1);
    assert_contains(
        &full.stderr,
        "can't write to standard output: No space left",
    );
}

fn only_the_agent_goes_without_huge_pages(lab: &mut Lab) {
    let may_have_them = "awk '/^THP_enabled/ { print $2 }'";
    let agent = lab.number(&format!(
        "{may_have_them} /proc/$(cat /run/agent.pid)/status"
    ));
    let command = lab.number(&format!("oomwhy run -- {may_have_them} /proc/self/status"));
    assert_eq!((agent, command), (0, 1));
}

fn verbose_shows_the_probes_log(lab: &mut Lab) {
    lab.cgroup("app", "32M");
    lab.start_agent("sh -c 'exec oomwhy trace -v -o json 2>/tmp/log'");
    lab.hog("in=app take=all");
    lab.kill();
    lab.stop_agent();
    let log = lab.sh("cat /tmp/log");
    assert_contains(&log, "decision closed: 1 victims sent, 0 dropped");
}

fn stops_though_its_output_hangs(lab: &mut Lab) {
    lab.cgroup("app", "8M");
    lab.cgroup("pipe", "max");
    lab.sh("mkfifo /tmp/log; hog in=pipe exec cat /tmp/log >/dev/null 2>&1 & echo $! >/tmp/reader
            (oomwhy trace -v -o json >/tmp/out 2>/tmp/log & echo $! >/tmp/pid; wait $! || echo $? >/tmp/status) >/dev/null 2>&1 &");
    lab.wait_for("test -s /tmp/out");
    lab.sh("kill -STOP $(cat /tmp/reader); hog in=pipe exec cat /dev/zero >/tmp/log 2>&1 &");
    // With -v, each kill is a line on standard error.
    lab.wait_for("hog in=app take=all || :; grep -q pipe_write /proc/$(cat /tmp/pid)/task/*/stack");
    lab.sh("kill $(cat /tmp/pid)");
    assert_eq!(lab.wait_for("cat /tmp/status").trim(), "1");
}

fn obstacles_name_their_fix(lab: &mut Lab) {
    // This guest has no service and no history.
    let limited =
        r#"oomwhy doctor -o json | grep '"limited"' | grep -Ev '"check":"(agent|history)"' || :"#;
    assert_eq!(lab.sh(limited).trim(), "");
    let hide_btf = "unshare -m sh -c 'mount -t tmpfs tmpfs /sys/kernel/btf;";
    let rename_hook = "sed s/oom_kill_process/oom_kill_inlined/ /sys/kernel/btf/vmlinux >/tmp/btf
        unshare -m sh -c 'mount --bind /tmp/btf /sys/kernel/btf/vmlinux; OOMWHY_ATTACH=fentry";
    for (setting, cause, fix) in [
        (
            "hog uid=1000 exec sh -c '",
            "takes root's privileges",
            "sudo",
        ),
        ("unshare -r sh -c '", "user namespace", "not rootless"),
        (
            hide_btf,
            "/sys/kernel/btf/vmlinux is missing",
            "CONFIG_DEBUG_INFO_BTF",
        ),
        (rename_hook, "no hook on oom_kill_process", "doctor -v"),
    ] {
        let trace = lab.try_sh(&format!("{setting} oomwhy trace --source ebpf'"));
        assert_eq!(
            (trace.status, trace.stderr.lines().count()),
            (1, 2),
            "{}",
            trace.stderr
        );
        assert_contains(&trace.stderr, cause);
        assert_contains(&trace.stderr, fix);
    }
    let doctor = lab.try_sh("hog uid=1000 exec oomwhy doctor -o json");
    assert_eq!(doctor.status, 1);
    assert_contains(
        &doctor.stdout,
        r#"{"check":"probes","status":"failed","detail":"loading probes takes"#,
    );
    // Without its BTF entry the function has no fentry, and a kprobe still finds it.
    assert_contains(
        &lab.sh(&format!("{rename_hook} oomwhy doctor'")),
        "attached by kprobe",
    );
}

fn schema_is_strict_and_open(lab: &mut Lab) {
    lab.cgroup("app", "32M");
    lab.hog("in=app take=all");
    let (kill, schema) = (lab.kill(), Schema::load().expect("a schema"));
    for (pointer, value, is_valid) in [
        ("/type", json!("from_a_later_release"), true),
        ("/scope/level", json!("from_a_later_release"), true),
        ("/scope", json!({ "from_a_later_release": 1 }), true),
        ("/scope/limit_bytes", json!("32M"), false),
        ("/victims/0/pid", json!(null), false),
        ("/time", json!("yesterday"), false),
    ] {
        let mut changed = kill.clone();
        *changed.pointer_mut(pointer).expect("the field") = value;
        assert_eq!(schema.accepts(&changed).is_ok(), is_valid, "{pointer}");
    }
}

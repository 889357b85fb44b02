//! Names and arguments come from untrusted processes, and may hold secrets.

use serde_json::Value;

use super::scenarios;
use crate::checks::{assert_contains, assert_json, list};
use crate::lab::Lab;

scenarios! {
    secrets_stay_out: Every,
    long_command_line_is_cut: Every,
    arguments_that_numa_balancing_has_unmapped: OneOfEach + OwnAgent,
    hostile_names_stay_text: One,
    cmdline_policies: One + OwnAgent,
}

const SECRETS: &str = "take=all -- --password=hunter2 postgres://me:hunter2@db/app";

fn secrets_stay_out(lab: &mut Lab) {
    lab.cgroup("app", "32M");
    lab.hog(&format!(
        "exec env API_TOKEN=hunter2 JAVA_TOOL_OPTIONS=-Dkey=hunter2 hog in=app {SECRETS}"
    ));
    let kill = lab.kill();
    assert_json!(kill["victims"][0], {
        "cmdline": ["hog", "in=app", "take=all", "--", "--password=***", "postgres://me:***@db/app"],
        "cmdline_truncated": false,
    });
    assert!(!kill.to_string().contains("hunter2"));

    lab.hog("in=app take=all -- sh -c 'mysql -phunter2; curl -ume:hunter2'");
    let kill = lab.kills().pop().expect("a second kill").to_string();
    assert_contains(&kill, "mysql -p***; curl -ume:***");
    assert!(!kill.contains("hunter2"));
}

fn long_command_line_is_cut(lab: &mut Lab) {
    lab.cgroup("app", "32M");
    lab.hog("in=app take=all -- $(seq 10000)");
    let victim = &lab.kill()["victims"][0];
    assert_json!(victim, { "cmdline": ["hog", "in=app", "take=all", "--", "1", "2"], "cmdline_truncated": true });
    let arguments = list(&victim["cmdline"])
        .iter()
        .filter_map(|argument| argument.as_str());
    assert!((4090..=4097).contains(&arguments.map(|argument| argument.len() + 1).sum::<usize>()));
}

/// Since Linux 6.4 a scan may pass over the arguments, and nothing shows whether it did. The probe
/// can read them then, so there is another kill, after one scan more.
fn arguments_that_numa_balancing_has_unmapped(lab: &mut Lab) {
    lab.start_agent("oomwhy trace -o json --near-limit 20");
    lab.sh("echo text >/tmp/file; mkfifo /tmp/gate; echo 1 >/proc/sys/kernel/numa_balancing");
    let mut scans = 0;
    lab.wait_until("a kill at which the arguments are unmapped", |lab| {
        scans += 1;
        let victim = kill_after_scans(lab, scans);
        assert_json!(victim, { "cmdline": ["hog", format!("in=app{scans}")] });
        victim["cmdline_age_ms"].as_u64()
    });
}

/// Gives the victim. To be unmapped, its arguments take a second of CPU time, several threads, and
/// a page that the stack does not share.
fn kill_after_scans(lab: &mut Lab, scans: u64) -> Value {
    let cgroup = format!("app{scans}");
    lab.cgroup(&cgroup, "64M");
    let pid = lab.spawn(&format!(
        "in={cgroup} adj=1000 take=14M ready thread create=/tmp/gate reread=/tmp/file -- $(seq 20000)"
    ));
    // A read by the agent maps the page again. So the scans must follow the reads for this warning,
    // and no growth may prompt another before the kill.
    lab.first_in("warning", &cgroup);
    let so_far = format!("awk '/numa_scan_seq/ {{ print $NF }}' /proc/{pid}/sched");
    let wanted = lab.number(&format!("{so_far}; cat /tmp/gate")) + scans;
    lab.wait_for(&format!("sleep 1; test $({so_far}) -ge {wanted}"));
    // An agent that runs before the victim has exited reads the arguments from /proc.
    lab.sh(&format!(
        "kill -STOP $(cat /run/agent.pid); echo f >/proc/sysrq-trigger
        while [ -e /proc/{pid}/exe ]; do sleep 0.1; done; kill -CONT $(cat /run/agent.pid)"
    ));
    lab.wait_until("the kill", |lab| {
        let mut victims = lab
            .kills()
            .into_iter()
            .map(|kill| kill["victims"][0].clone());
        victims.find(|victim| victim["pid"] == pid)
    })
}

fn hostile_names_stay_text(lab: &mut Lab) {
    lab.sh(
        r#"oomwhy trace >/tmp/text & echo $! >/tmp/pid; until [ -s /tmp/text ]; do sleep 0.2; done
              name=$(printf 'a\033[2J\377'); mkdir "$CG/$name"; echo 32M >"$CG/$name/memory.max" ||
              echo 32M >"$CG/$name/memory.limit_in_bytes"; echo 0 >"$CG/$name/cgroup.procs"
              hog name="$(printf '\033[31m\nb\377')" take=all -- "$(printf '\302\233\r\a')" || :
              until grep -q killed /tmp/text; do sleep 0.2; done; kill $(cat /tmp/pid)"#,
    );
    assert_json!(lab.kill()["victims"][0], { "comm": "\x1b[31m\nb\u{fffd}", "cgroup": "/a\x1b[2J\u{fffd}" });
    let text = lab.sh("cat /tmp/text");
    assert_contains(&text, r"\x1b[31m\nb");
    for output in [text, lab.sh("cat /run/events")] {
        assert!(
            !output.contains(|c: char| c.is_control() && c != '\n'),
            "{output:?}"
        );
    }
}

fn cmdline_policies(lab: &mut Lab) {
    lab.cgroup("app", "32M");
    lab.start_agent("oomwhy trace -o json --cmdline full");
    lab.hog(&format!("in=app {SECRETS}"));
    assert_eq!(lab.kill()["victims"][0]["cmdline"][4], "--password=hunter2");

    lab.start_agent("env OOMWHY_CMDLINE=none oomwhy trace -o json");
    lab.hog(&format!("in=app {SECRETS}"));
    let last = lab.kills().pop().expect("a second kill");
    assert!(!last.to_string().contains("cmdline"));
}

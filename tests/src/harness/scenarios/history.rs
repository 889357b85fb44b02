//! What was announced can be read back, whatever happens to the agent, the machine or the disk.

use serde_json::{Value, json};

use super::scenarios;
use crate::checks::{assert_contains, assert_json, number};
use crate::lab::Lab;

scenarios! {
    history_outlasts_sigkill_and_a_torn_line: One + OwnAgent,
    history_outlasts_a_power_cut: One + OwnAgent,
    history_tells_no_kill_from_not_watching: One + OwnAgent,
    history_of_two_agents_has_each_kill_once: One + OwnAgent,
    history_on_a_full_disk: One + OwnAgent,
    history_on_a_read_only_disk: One + OwnAgent,
}

const TRACE: &str = "oomwhy trace -o json --history /disk/history";

/// Provokes a kill, and returns all that have been announced.
fn one_more_kill(lab: &mut Lab) -> Vec<Value> {
    lab.cgroup("app", "16M");
    lab.hog("in=app take=all");
    lab.kills()
}

fn stored(lab: &mut Lab, kind: &str) -> Vec<Value> {
    let lines = lab.sh("oomwhy report -o json /disk/history");
    let mut events = lab.parse_events(&lines);
    events.retain(|event| event["type"] == kind);
    events
}

fn history_outlasts_sigkill_and_a_torn_line(lab: &mut Lab) {
    lab.start_agent(TRACE);
    let announced = one_more_kill(lab);
    lab.sh("kill -9 $(cat /run/agent.pid)");
    lab.stop_agent();
    assert_eq!(stored(lab, "kill"), announced);

    lab.sh("file=$(ls /disk/history/* | tail -n 1); head -c 90 $file >/tmp/torn; cat /tmp/torn >>$file");
    lab.start_agent(TRACE);
    let announced = one_more_kill(lab);
    assert_eq!(stored(lab, "kill"), announced);
    let report = lab.try_sh("oomwhy report /disk/history");
    assert_contains(&report.stdout, "2 kills in ");
    assert_contains(&report.stdout, "all at 16 MiB");
    assert_contains(&report.stderr, "skipped 1 damaged event");
    lab.stop_agent();
}

fn history_outlasts_a_power_cut(lab: &mut Lab) {
    // Nothing but the agent's own sync gets the events to the disk in time.
    lab.sh("mount -o remount,commit=600 /disk");
    lab.start_agent(TRACE);
    one_more_kill(lab);
    let mut announced = one_more_kill(lab);
    let warnings = lab.of_type("warning");
    lab.cut_power();
    assert_eq!(stored(lab, "kill"), announced);
    assert!(stored(lab, "warning").starts_with(&warnings));

    // Pids start anew.
    lab.events.clear();
    lab.kernel_log.clear();
    lab.start_agent(TRACE);
    announced.extend(one_more_kill(lab));
    assert_eq!(stored(lab, "kill"), announced);
    lab.stop_agent();
}

fn history_tells_no_kill_from_not_watching(lab: &mut Lab) {
    lab.start_agent(TRACE);
    assert_contains(
        &lab.sh("sleep 1; oomwhy report /disk/history"),
        "No kill, and oomwhy was watching.",
    );
    assert_contains(
        &lab.sh("oomwhy report --since 1h /disk/history"),
        "watched only from",
    );
    lab.sh("kill -9 $(cat /run/agent.pid)");
    lab.stop_agent();
    assert_contains(&lab.sh("oomwhy report --since 1s /disk/history"), "Unknown");
}

fn history_of_two_agents_has_each_kill_once(lab: &mut Lab) {
    lab.start_agent(TRACE);
    lab.cgroup("others", "max");
    for (name, flags) in [
        ("same", ""),
        ("log", "--source kernel_log --node-name alias"),
    ] {
        lab.sh(&format!(
            "hog in=others exec {TRACE} {flags} >/tmp/{name} 2>/dev/null &"
        ));
        lab.wait_for(&format!("test -s /tmp/{name}"));
    }
    one_more_kill(lab);
    let kills = one_more_kill(lab).len();
    let lines = r#"$(cat /disk/history/* | grep '"type":"kill"' | grep -vc recovered)"#;
    lab.wait_for(&format!("test {lines} = {}", 3 * kills));
    let mut stored = stored(lab, "kill");
    stored.retain(|kill| kill["recovered"] != true);
    assert_eq!(stored.len(), kills);
    lab.stop_agent();
}

/// Tracing goes on, the loss is announced, and the history resumes once `mend` has run.
fn survives(lab: &mut Lab, harm: &str, mend: &str) {
    lab.start_agent(&format!("sh -c 'exec {TRACE} 2>/dev/null'"));
    lab.sh(harm);
    // Enough to outgrow the file's last block.
    let has_loss = |lab: &mut Lab| {
        one_more_kill(lab);
        lab.of_type("loss").pop()
    };
    assert_json!(lab.wait_until("a loss", has_loss), { "what": "history" });
    lab.sh(mend);
    let last = one_more_kill(lab).pop();
    lab.wait_until("the history to resume", |lab| {
        (stored(lab, "kill").pop() == last).then_some(())
    });
    lab.stop_agent();
    assert_json!(json!(lab.events.last()), { "type": "stop" });
}

fn history_on_a_full_disk(lab: &mut Lab) {
    lab.sh("mkdir /disk/history; mount -t tmpfs -o size=64k tmpfs /disk/history");
    survives(
        lab,
        "! cat /dev/zero >/disk/history/filler",
        "rm /disk/history/filler",
    );
    // Every event is either stored or counted, other than the counts themselves.
    let stored = lab.sh("cat /disk/history/*");
    let start = lab
        .events
        .iter()
        .rposition(|event| event["type"] == "start");
    let (losses, others): (Vec<_>, Vec<_>) =
        (lab.events[start.expect("a start")..].iter()).partition(|event| event["type"] == "loss");
    let is_stored = |event: &Value| {
        stored
            .lines()
            .any(|line| serde_json::from_str::<Value>(line).is_ok_and(|read| read == *event))
    };
    let missing = others.into_iter().filter(|event| !is_stored(event)).count();
    assert_eq!(
        losses
            .iter()
            .map(|loss| number(&loss["count"]))
            .sum::<u64>(),
        missing as u64
    );
    lab.sh("umount /disk/history");
}

fn history_on_a_read_only_disk(lab: &mut Lab) {
    lab.sh("mkdir /disk/history; mount -t tmpfs -o ro tmpfs /disk/history");
    survives(lab, ":", "mount -o remount,rw /disk/history");
    lab.sh("umount /disk/history");
}

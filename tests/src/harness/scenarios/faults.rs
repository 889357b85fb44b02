//! The worst moments. Nothing is lost, or a `loss` event counts exactly what was.

use serde_json::json;

use super::aside::{await_lines, start_aside, stop_aside};
use super::scenarios;
use crate::checks::{assert_json, logged_victims, number};
use crate::lab::Lab;

scenarios! {
    storm_with_the_agent_frozen: OneV2 + OwnAgent,
    group_kill_of_1000: OneV2 + OwnAgent,
    clock_is_stepped: One + OwnAgent,
    node_is_thrashing: One + OwnAgent,
    ring_overflows: OneV2 + OwnAgent,
    reader_of_stdout_stops: OneV2 + OwnAgent,
    exporter_hangs: One + OwnAgent,
    kills_while_down_are_recovered_once: OneOfEach + OwnAgent,
}

fn storm_with_the_agent_frozen(lab: &mut Lab) {
    start_aside(lab, "", "cat");
    for name in ["a", "b", "c", "d"] {
        lab.cgroup(name, "1M");
    }
    // Frozen for all of it, which is harder than for a part.
    lab.sh("kill -STOP $(cat /tmp/pid); (sleep 10; : >/tmp/slept) >/dev/null 2>&1 &
        for name in a b c d; do
            (for _ in $(seq 250); do hog in=$name take=all || :; done; : >/tmp/$name) >/dev/null 2>&1 &
        done");
    for name in ["a", "b", "c", "d", "slept"] {
        lab.sh(&format!(
            "for _ in $(seq 200); do [ -e /tmp/{name} ] || sleep 1; done"
        ));
        lab.wait_for(&format!("test -e /tmp/{name}"));
    }
    lab.sh("kill -CONT $(cat /tmp/pid)");
    await_lines(lab, 1001);
    stop_aside(lab).assert_whole(lab, 1000);
}

/// Kills `processes` in one go, in a cgroup `below` the one with the limit.
fn kill_group(lab: &mut Lab, processes: u64, below: &str) {
    lab.cgroup("group", "300M");
    lab.sh(&format!(
        "mkdir -p $CG/group/{below}; echo 1 >$CG/group/memory.oom.group"
    ));
    lab.spawn(&format!(
        "in=group/{below} fork={} ready hold",
        processes - 1
    ));
    lab.hog(&format!("in=group/{below} take=all"));
    lab.wait_for("grep -q 'populated 0' $CG/group/cgroup.events");
}

fn group_kill_of_1000(lab: &mut Lab) {
    start_aside(lab, "", "cat");
    kill_group(lab, 1000, "app");
    await_lines(lab, 2);
    let tally = stop_aside(lab);
    assert_eq!(tally.kills, 1);
    tally.assert_whole(lab, 1000);
}

/// With this path in its cgroup and its arguments, each victim takes 8 KiB of the ring and 4 KiB of
/// its event.
fn kill_bulky_group(lab: &mut Lab, processes: u64) {
    let deep = vec!["n".repeat(250); 15].join("/");
    kill_group(lab, processes, &deep);
}

fn kill_singles(lab: &mut Lab, kills: u64) {
    lab.cgroup("single", "2M");
    lab.sh(&format!(
        "for _ in $(seq {kills}); do hog in=single take=all || :; done"
    ));
}

fn ring_overflows(lab: &mut Lab) {
    start_aside(lab, "", "cat");
    lab.sh("kill -STOP $(cat /tmp/pid)");
    kill_bulky_group(lab, 1200);
    // More than fit in the room that was too small for a bulky victim.
    kill_singles(lab, 20);
    lab.sh("kill -CONT $(cat /tmp/pid)");
    await_lines(lab, 3);
    let tally = stop_aside(lab);
    // Each kill that was lost whole had one victim.
    let accounted = tally.tids.len() as u64 + tally.lost("victims") + tally.lost("kills");
    assert_eq!(accounted, logged_victims(&lab.kernel_log).len() as u64);
    assert_eq!(tally.kills + tally.lost("kills"), 21);
    assert!(tally.lost("kills") > 0, "{}", tally.lost);
}

fn reader_of_stdout_stops(lab: &mut Lab) {
    let reader = "head -n 1; until [ -e /tmp/go ]; do sleep 1; done; cat";
    start_aside(lab, "--history /disk/history", reader);
    // The first blocks the pipe, and the next two fill the queue.
    for processes in [20, 1000, 1000] {
        kill_bulky_group(lab, processes);
    }
    kill_singles(lab, 5);
    lab.wait_for(
        r#"sleep 1; test $(cat /disk/history/* | cut -c-250 | grep -c '"type":"kill"') -ge 8"#,
    );
    lab.sh(": >/tmp/go");
    await_lines(lab, 5);
    let printed = stop_aside(lab);
    let stored = lab.number("cat /disk/history/* | cut -c-250 | grep -vc heartbeat");
    assert_eq!(
        lab.number("wc -l </tmp/out") + printed.lost("stdout"),
        stored
    );
    assert!(printed.kills < 8);
}

fn exporter_hangs(lab: &mut Lab) {
    lab.sh("ip link set lo up");
    lab.cgroup("receiver", "max");
    lab.sh("hog in=receiver exec nc -ll -p 4318 -e sleep 999 >/dev/null 2>&1 &");
    lab.start_agent("sh -c 'exec oomwhy trace -o json --warn none --otlp-endpoint http://127.0.0.1:4318 2>/dev/null'");
    lab.events.retain(|event| event["type"] == "start");
    kill_singles(lab, 5);
    assert_eq!(lab.kills().len(), 5);
    lab.stop_agent();
    let losses = lab.of_type("loss");
    assert!(losses.iter().all(|loss| loss["what"] == "otlp"));
    // `start` and the kills. No event can count what comes after it.
    assert_eq!(
        losses
            .iter()
            .map(|loss| number(&loss["count"]))
            .sum::<u64>(),
        6
    );
}

fn clock_is_stepped(lab: &mut Lab) {
    lab.start_agent("oomwhy trace -o json --history /disk/history");
    lab.cgroup("app", "32M");
    let now = lab.number("mkfifo /tmp/gate; date +%s");
    for (step, day) in [
        ("2031-05-06 07:00", "2031-05-06T07:0"),
        ("2029-02-03 04:00", "2029-02-03T04:0"),
    ] {
        let seen = lab.kills().len();
        lab.spawn("in=app take=3M ready sleep=8 create=/tmp/gate take=all");
        lab.sh(&format!("sleep 2; date -us '{step}'; cat /tmp/gate"));
        let kill = lab.wait_until("a kill", |lab| lab.kills().get(seen).cloned());
        assert!(
            kill["time"]
                .as_str()
                .is_some_and(|time| time.starts_with(day)),
            "{kill}"
        );
        assert!(kill["timeline"][0]["offset_ms"].as_i64() > Some(-600_000));
        assert_json!(kill, { "diagnosis": { "cause": "spike" } });
    }
    let stored = lab.sh("oomwhy report -o json /disk/history | grep -c '\"type\":\"kill\"'");
    assert_eq!(stored.trim(), "2");
    lab.stop_agent();
    lab.sh(&format!("date -s @{now}"));
}

/// The agent has no protection here, and its own code is page cache that the kernel can evict.
fn node_is_thrashing(lab: &mut Lab) {
    lab.sh("cp /bin/oomwhy /disk; dd if=/dev/zero of=/disk/data bs=1M count=96 conv=fsync");
    lab.start_agent("hog adj=0 exec /disk/oomwhy trace -o json");
    lab.cgroup("app", "max");
    lab.spawn("in=app fork=2 ready reread=/disk/data");
    let refaults = "awk '/^workingset_refault_file/ { print $2 }' /proc/vmstat";
    let before = lab.number(refaults);
    lab.hog("in=app name=greedy take=520M take=all@12M");
    assert_json!(lab.kill(), {
        "victims": [{ "comm": "greedy" }], "diagnosis": { "cause": "node_exhausted" },
    });
    assert!(lab.number(refaults) > before + 1000, "it never thrashed");
    // An inspector whose code was evicted can miss its deadline, and no event waits for it.
    for loss in lab.of_type("loss") {
        assert_json!(loss, { "what": "details" });
    }
    lab.stop_agent();
    assert_json!(json!(lab.events.last()), { "type": "stop" });
}

fn kills_while_down_are_recovered_once(lab: &mut Lab) {
    lab.cgroup("app", "8M");
    // In one script, since the harness clears the kernel's log between two.
    let printed = lab.sh("
        oom() { hog in=app name=$1 take=all || :; }
        up() {
            : >/tmp/out; oomwhy trace -o json --warn none --history /disk/history >/tmp/out & agent=$!
            until [ -s /tmp/out ]; do sleep 0.1; done
        }
        down() { until grep -q $1 /tmp/out; do sleep 0.2; done; sleep 4; kill -$2 $agent; wait $agent || :; }
        oom before; up; oom live; down before KILL
        oom between; up; down between TERM
        up; down start TERM
        oomwhy report -o json /disk/history");
    let mut kills = lab.parse_events(&printed);
    kills.sort_by_key(|kill| kill["time"].to_string());
    let recovered =
        |comm| json!({ "recovered": true, "source": "kernel_log", "victims": [{ "comm": comm }] });
    assert_json!(json!(kills), [
        recovered("before"),
        { "recovered": null, "source": "ebpf", "victims": [{ "comm": "live" }] },
        recovered("between"),
        null,
    ]);
}

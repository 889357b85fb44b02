//! Signals that are not the kernel's OOM killer's. The real senders are in `systems`: these are
//! look-alikes, for what no real one does.

use serde_json::{Value, json};

use super::paths::{CONTAINER, JOB, POD};
use super::scenarios;
use crate::checks::{assert_contains, assert_json, list, number};
use crate::lab::Lab;

scenarios! {
    sigkill_in_a_job_is_a_signal: Every + OwnAgent,
    signals_are_kept_and_not_printed: One + OwnAgent,
    signals_are_rate_limited: One + OwnAgent,
    killers_names_can_be_taken: OneOfEach + OwnAgent,
    a_flood_of_signals_hides_no_killer: OneOfEach + OwnAgent,
    ray_monitor_kills_under_run: One + OwnAgent,
    ray_container_dies_whole: OneV2,
    ray_log_is_hostile: One + OwnAgent,
}

const TRACE: &str = "oomwhy trace -o json --signals";
const ACTOR: &str = "66f6aaaaaaaaaaaaaaaaaaaa01000000";
const REPORT: &str = "Killing 1 worker(s), kill details:\nSelected to kill: (Task: task name=secret, pid=2, worker ID=5c83)";

fn signals(lab: &mut Lab, at_least: usize) -> Vec<Value> {
    lab.wait_until("signals", |lab| {
        Some(lab.of_type("signal")).filter(|signals| signals.len() >= at_least)
    })
}

fn job_step(lab: &mut Lab) -> String {
    let step = format!("{JOB}/step_0");
    lab.cgroup(&step, "max");
    step
}

fn sigkill_in_a_job_is_a_signal(lab: &mut Lab) {
    lab.start_agent(TRACE);
    let step = job_step(lab);
    lab.cgroup("app", "max");
    let outside = lab.spawn("in=app ready hold");
    let asked = lab.spawn(&format!("in={step} ready hold"));
    let killed = lab.spawn(&format!("in={step} uid=1000 ready hold -- --password=x"));
    lab.sh(&format!(
        "kill -9 {outside}; kill {asked}; hog uid=1000 exec kill -9 {killed}"
    ));
    assert_json!(signals(lab, 1)[0], {
        "sender": { "comm": "kill", "uid": 1000, "cmdline": ["kill", "-9", killed.to_string()] },
        "victims": [{ "pid": killed, "workload": { "slurm": { "step": "0" } } }, null],
    });
    assert!(!json!(lab.events).to_string().contains("password=x"));

    lab.hog(&format!(
        "in={step} exec sh -c 'ulimit -t 1; while :; do :; done'"
    ));
    assert_json!(json!(signals(lab, 2)), [{}, { "sender": null, "victims": [{ "comm": "sh" }] }, null]);
    assert_eq!(lab.kills().len(), 0);
}

fn signals_are_kept_and_not_printed(lab: &mut Lab) {
    lab.start_agent("oomwhy trace -o json --history /disk/history");
    let step = job_step(lab);
    let pid = lab.spawn(&format!("in={step} ready hold"));
    lab.sh(&format!("hog uid=0 exec kill -9 {pid}"));
    let job = JOB.rsplit('_').next().expect("an id");
    let report = lab.wait_for(&format!(
        "oomwhy report --job {job} /disk/history | tr -s ' \n' ' ' | grep killed"
    ));
    assert_contains(&report, "no OOM kill");
    assert_contains(&report, "It was killed by kill (pid ");
    assert_contains(
        &lab.sh("oomwhy report /disk/history"),
        "No kill, and oomwhy was watching.",
    );
    lab.stop_agent();
    assert_eq!(lab.of_type("signal").len(), 0);
    assert_json!(json!(lab.events.last()), { "type": "stop", "kills": 0 });
}

fn signals_are_rate_limited(lab: &mut Lab) {
    const SENT: u64 = 40;
    lab.start_agent(TRACE);
    let step = job_step(lab);
    lab.cgroup(&format!("{POD}/{CONTAINER}"), "max");
    lab.sh(&format!(
        "for _ in $(seq {SENT}); do hog in={step} exec sh -c 'kill -9 $$' || :; done"
    ));
    lab.hog(&format!("in={POD}/{CONTAINER} exec sh -c 'kill -9 $$'"));
    lab.stop_agent();
    let mut told = lab.of_type("signal");
    let of_pod = told.pop().expect("the pod's signal");
    assert!(of_pod["victims"][0]["workload"]["kubernetes"].is_object());
    let lost: u64 = lab
        .of_type("loss")
        .iter()
        .map(|loss| number(&loss["count"]))
        .sum();
    assert_eq!(told.len() as u64 + lost, SENT);
    assert!(lost > 0);
}

/// A shell that calls itself `name`, in `cgroup`.
fn named_shell(name: &str, cgroup: &str, script: &str) -> String {
    format!("hog in={cgroup} exec sh -c 'printf {name} >/proc/self/comm; {script}'")
}

fn killers_names_can_be_taken(lab: &mut Lab) {
    const FORGED: &str =
        "user.slice/user-1000.slice/user@1000.service/system.slice/earlyoom.service";
    const REAL: &str = "system.slice/earlyoom.service";
    lab.start_agent(TRACE);
    let step = job_step(lab);
    lab.cgroup(FORGED, "max");
    lab.cgroup(REAL, "max");
    for name in ["earlyoom", "systemd-oomd", "raylet"] {
        let pid = lab.spawn(&format!("in={step} ready hold"));
        lab.sh(&named_shell(name, FORGED, &format!("kill -9 {pid}")));
    }
    signals(lab, 3);
    assert_eq!(lab.kills().len(), 0);

    // From its unit, once, though it goes on from SIGTERM to SIGKILL.
    let pid = lab.spawn(&format!(
        "in={step} take=32M ready exec sh -c 'trap \"\" TERM; : >/tmp/trapped; sleep 99 & wait'"
    ));
    lab.wait_for("test -e /tmp/trapped");
    lab.sh(&named_shell(
        "earlyoom",
        REAL,
        &format!("sleep 1; kill {pid}; sleep 2; kill -9 {pid}"),
    ));
    lab.stop_agent();
    assert_json!(json!(lab.of_type("kill")), [{
        "killer": { "kind": "earlyoom" }, "scope": { "level": "node" }, "victims": [{ "pid": pid }],
    }, null]);
    assert_eq!(lab.of_type("signal").len(), 3);
}

/// A raylet with an actor as pid 2 of its namespace, and logs that only it can see. `then` runs in
/// the raylet, in the folder of logs, before the actor takes its title.
fn write_raylet(lab: &mut Lab, then: &str, actor: &str, last: &str) {
    lab.write(
        "/tmp/raylet",
        &format!(
            "printf raylet >/proc/self/comm
             (until [ -e /dev/shm/ready ]; do sleep 0.1; done; exec hog title=ray::Consumer {actor}) &
             mount -t tmpfs tmpfs /dev/shm; mkdir /dev/shm/logs; cd /dev/shm/logs
             echo 'Creating actor actor_id={ACTOR}' >python-core-worker-5c83_2.log
             echo :actor_name:Consumer >worker-5c83-ffffffff-2.out
             {then}
             : >../ready
             {last}
             sleep 99"
        ),
    );
}

/// Starts that raylet in a container.
fn start_ray(lab: &mut Lab, then: &str, actor: &str, last: &str) {
    lab.cgroup(&format!("{POD}/{CONTAINER}"), "64M");
    write_raylet(lab, then, actor, last);
    lab.sh(&format!(
        "hog in={POD}/{CONTAINER} exec unshare -mpf sh /tmp/raylet --log_dir=/dev/shm/logs >/dev/null 2>&1 &"
    ));
}

fn ray_container_dies_whole(lab: &mut Lab) {
    start_ray(lab, "", "sleep=12 take=all", "");
    lab.sh(&format!("echo 1 >$CG/{POD}/{CONTAINER}/memory.oom.group"));
    let kill = lab.kill();
    assert_json!(kill["victims"][0]["workload"]["ray"], {
        "actor_class": "Consumer", "actor_id": ACTOR, "job_id": "01000000", "worker_id": "5c83", "pid": 2,
    });
    assert!(
        list(&kill["victims"])
            .iter()
            .any(|victim| victim["workload"]["ray"]["component"] == "raylet")
    );
    assert_contains(&kill["diagnosis"]["evidence"].to_string(), "raylet died");
}

fn ray_log_is_hostile(lab: &mut Lab) {
    // The container's own /dev/shm hides this one.
    lab.write("/dev/shm/host/raylet.out", REPORT);
    lab.write("/tmp/report", REPORT);
    for (log, is_kill) in [
        ("mkfifo raylet.out", false),
        ("ln -s /proc/1/root/dev/shm/host/raylet.out .", false),
        (
            "cd ..; mv logs old; ln -s /proc/1/root/dev/shm/host logs; cd old",
            false,
        ),
        ("cp /tmp/report raylet.out; chown 1000 raylet.out", false),
        (
            "truncate -s 1024G raylet.out; echo >>raylet.out; cat /tmp/report >>raylet.out",
            true,
        ),
    ] {
        lab.start_agent(TRACE);
        lab.forget();
        start_ray(lab, log, "hold", "sleep 1; kill -9 2");
        if is_kill {
            assert_json!(lab.kill(), { "killer": { "kind": "ray" }, "victims": [{ "ns_pid": 2 }] });
        } else {
            assert_json!(signals(lab, 1)[0], { "may_be_for_memory": true });
            assert!(!json!(lab.events).to_string().contains("secret"), "{log}");
        }
    }
}

fn a_flood_of_signals_hides_no_killer(lab: &mut Lab) {
    const EARLYOOM: &str = "system.slice/earlyoom.service";
    lab.start_agent(
        "sh -c 'exec oomwhy trace -v -o json --warn none --history /disk/history 2>/tmp/log'",
    );
    // Its long path and environment make each of the tenant's victims take 70 KiB of the ring.
    let tenant = format!("{JOB}/{}", vec!["n".repeat(250); 12].join("/"));
    lab.cgroup(&tenant, "max");
    lab.cgroup(EARLYOOM, "max");
    lab.cgroup("app", "max");
    let app = lab.spawn("in=app take=8M ready hold");
    lab.write("/tmp/report", REPORT);
    let kill_when_told = "until [ -e /tmp/go ]; do sleep 0.2; done; kill -9 2; : >/tmp/killed";
    start_ray(lab, "cp /tmp/report raylet.out", "hold", kill_when_told);

    lab.sh("kill -STOP $(cat /run/agent.pid)");
    for name in ["sh", "raylet"] {
        lab.sh(&format!(
            "echo $(BULK=$(printf %60000s) hog in={tenant} fork=300 ready hold &)"
        ));
        let kill_others = format!("kill -9 $(grep -vx $$ $CG/{tenant}/cgroup.procs) || :");
        lab.sh(&named_shell(name, &tenant, &kill_others));
        lab.wait_for(&format!("! grep -q . $CG/{tenant}/cgroup.procs"));
    }
    lab.sh(&named_shell("earlyoom", EARLYOOM, &format!("kill {app}")));
    lab.wait_for(": >/tmp/go; test -e /tmp/killed");
    lab.sh("kill -CONT $(cat /run/agent.pid)");

    let kills = lab.wait_until("both kills", |lab| {
        Some(lab.of_type("kill")).filter(|kills| kills.len() >= 2)
    });
    assert_json!(json!(kills), [
        { "killer": { "kind": "earlyoom" }, "victims": [{ "pid": app }] },
        { "killer": { "kind": "ray" }, "victims": [{ "ns_pid": 2 }] },
        null,
    ]);
    lab.stop_agent();
    lab.sh(r#"grep -q '"what":"signals"' /disk/history/*"#);
    lab.sh("grep -q 'the ring buffer has no room' /tmp/log");
}

fn ray_monitor_kills_under_run(lab: &mut Lab) {
    lab.write("/tmp/report", REPORT);
    let kill_and_wait = "sleep 1; kill -9 2; for _ in $(seq 100); do grep -q killer /tmp/out && break; sleep 0.2; done; exit";
    write_raylet(lab, "cp /tmp/report raylet.out", "hold", kill_and_wait);
    let printed = lab.sh(
        "oomwhy run -o json -- unshare -mpf sh /tmp/raylet --log_dir=/dev/shm/logs 2>/tmp/out; grep '^{' /tmp/out",
    );
    assert_json!(json!(lab.parse_events(&printed)), [
        { "type": "kill", "killer": { "kind": "ray" }, "victims": [{ "ns_pid": 2 }] },
        { "type": "summary", "kills": 1 },
        null,
    ]);
}

//! Real Ray, in a container of its own namespaces inside a pod's cgroup, with a moved temp folder.
//! The agent runs under the unit that ships.

use serde_json::{Value, json};

use super::{System, service};
use crate::checks::{MIB, assert_contains, assert_json, list, number};
use crate::lab::Lab;
use crate::recorder::Truth;
use crate::scenarios::scenarios;
use crate::sites::{assert_variable, line_with, share_of_first};

pub const SYSTEM: System = System {
    name: "ray",
    set_up,
    begin,
    scenarios: ALL,
};

scenarios! {
    killed_by_the_monitor: Every,
    warned_and_killed_by_the_kernel: Every,
    tasks_that_do_not_fit_together: Every,
    logs_that_lead_elsewhere: Every,
    other_ends_are_no_kills: Every,
}

const SETTINGS: &str = "OOMWHY_SIGNALS=1";
const POD: &str = "kubepods/burstable/pod0123abcd-0123-4567-89ab-0123456789ab";
const LIMIT: u64 = 1600 * MIB;
/// The container's /mnt.
const MNT: &str = "/var/tmp/container";
const LOGS: &str = "/var/tmp/container/moved/session_2*/logs";

fn container() -> String {
    format!("{POD}/{}", "c0".repeat(32))
}

/// Charges Ray's code to another cgroup, or the container would thrash for minutes before a kill.
fn set_up(lab: &mut Lab) {
    service::set_up(lab, "");
    lab.sh(r"find /opt/lab/ray/site-packages /usr/lib/python3* /usr/lib/x86_64-linux-gnu /usr/bin/python3* -type f \
        \( -name '*.so*' -o -name 'python3*' -o -name raylet -o -name gcs_server \) \
        ! -name 'libLLVM*' ! -name 'libclang*' -exec cat {} + >/dev/null");
}

fn begin(lab: &mut Lab) {
    service::run_agent(lab, SETTINGS);
    if lab.try_sh("pkill -CONT -x raylet").status != 0 {
        let container = container();
        lab.cgroup(&container, &LIMIT.to_string());
        lab.sh(&format!(
            "echo 1 >$CG/{container}/cgroup.kill; rm -rf {MNT}"
        ));
        lab.write(&format!("{MNT}/start.sh"), include_str!("start.sh"));
        lab.write(&format!("{MNT}/driver.py"), include_str!("driver.py"));
        lab.sh(&format!(
            "hog in={container} exec unshare --cgroup --pid --fork --mount-proc sh {MNT}/start.sh >>/run/agent.log 2>&1 &"
        ));
        lab.wait_for(&format!("test -p {MNT}/orders"));
    }
    lab.forget();
}

fn order(lab: &mut Lab, order: &Value) {
    lab.sh(&format!(
        ": >{MNT}/answers; echo '{order}' >{MNT}/order; cat {MNT}/order >{MNT}/orders 2>&1 &"
    ));
}

fn answer(lab: &mut Lab) -> Value {
    let line = lab.wait_for(&format!("grep . {MNT}/answers"));
    serde_json::from_str(&line).unwrap_or_else(|error| panic!("{error}: {line}"))
}

fn ask(lab: &mut Lab, what: &Value) -> Value {
    order(lab, what);
    answer(lab)
}

/// Its ids, as Ray's own API gives them.
fn make_actor(lab: &mut Lab, name: &str) -> Value {
    let unique = lab.number("date +%s");
    let mut ids = ask(lab, &json!(["make_actor", format!("{name}-{unique}")]));
    ids["actor_class"] = "ConsumerActor".into();
    ids
}

fn host_pid(lab: &mut Lab, ids: &Value) -> u64 {
    let status = format!(r"^NSpid:\s+[0-9]+\s+{}$", ids["pid"]);
    lab.number(&format!(
        "grep -hE '{status}' /proc/*/status 2>/dev/null | cut -f2"
    ))
}

fn killed_by_the_monitor(lab: &mut Lab) {
    let ids = make_actor(lab, "consumer");
    lab.sh(&format!(
        "for log in {LOGS}/raylet.out {LOGS}/*{}*; do truncate -s +64G $log; done",
        ids["worker_id"]
    ));
    // Short of the limit, or the kernel would race the monitor.
    let answer = ask(lab, &json!(["grow", 0.96, 0.1, true]));
    assert_eq!(answer, "OutOfMemoryError");
    let explained = lab.sh(&format!("oomwhy explain -o json {MNT}/error"));
    assert_json!(json!(lab.parse_events(&explained)), [{
        "killer": { "kind": "ray" },
        "victims": [{ "workload": { "ray": { "actor_class": "ConsumerActor" } } }],
    }, null]);
    lab.sh(&format!("truncate -s 0 {LOGS}/*{}*", ids["worker_id"]));
    let is_actors = |kill: &Value| {
        list(&kill["victims"])
            .iter()
            .any(|victim| victim["ns_pid"] == ids["pid"])
    };
    let kill = lab.wait_until("the actor's kill", |lab| {
        lab.kills().into_iter().find(is_actors)
    });
    assert_json!(kill, {
        "killer": { "kind": "ray", "threshold_bytes": LIMIT / 100 * 95 },
        "scope": { "level": "container", "limit_bytes": LIMIT },
        "top_consumers": [{ "workload": { "ray": ids } }],
    });
    let victim = list(&kill["victims"])
        .iter()
        .find(|victim| victim["ns_pid"] == ids["pid"]);
    let ray = &victim.expect("the actor")["workload"]["ray"];
    assert_json!(ray, ids);
    assert_json!(ray, { "task": "ConsumerActor.grow" });
    assert_contains(&ray["actor_name"].to_string(), "consumer-");
    assert!(list(&kill["timeline"]).len() > 4);
    let line = line_with(include_str!("driver.py"), "(mebibytes * MIB)");
    assert!(share_of_first(&kill["allocations"], "filled", Some(line)) > 50);
    lab.prove(&kill, &Truth::Line(&format!("filled (driver.py:{line})")));
    assert_json!(kill["allocations"]["sites"][0], { "pid": victim.expect("the actor")["pid"] });
    assert_contains(&kill["diagnosis"]["summary"].to_string(), "threshold, 95%");
    assert_eq!(lab.of_type("signal"), [] as [Value; 0]);

    for key in ["actor_class", "actor_id", "job_id", "worker_id", "pid"] {
        let found = lab.wait_for(&format!(
            "oomwhy report -o json --actor {} /var/lib/oomwhy | grep {}",
            ids[key], kill["id"]
        ));
        assert!(lab.parse_events(&found).contains(&kill), "by {key}");
    }
}

/// With raylet stopped there is no monitor, as in the Ray that only raises an error at 95%.
fn warned_and_killed_by_the_kernel(lab: &mut Lab) {
    // An agent that has just warned of this container would not do so again.
    service::stop_agent(lab);
    service::run_agent(lab, SETTINGS);
    let ids = make_actor(lab, "unwatched");
    lab.sh("pkill -STOP -x raylet");
    assert_eq!(ask(lab, &json!(["grow", 0.95, 0.1])), "done");
    let is_near = |warning: &Value| {
        warning["kind"] == "near_limit" && warning["scope"]["limit_bytes"] == LIMIT
    };
    let warning = lab.wait_until("a warning", |lab| {
        lab.of_type("warning").into_iter().find(is_near)
    });
    assert_json!(warning, { "top_consumers": [{ "workload": { "ray": ids } }] });
    lab.sh("sleep 20");
    let last = list(&warning["timeline"]).last().expect("a timeline");
    assert!(number(&last["working_set_bytes"]) < LIMIT / 100 * 95);
    assert_contains(
        &warning["diagnosis"]["advice"].to_string(),
        "so it adds no pod for this",
    );

    order(lab, &json!(["grow", 2, 0]));
    let kill = lab.kill();
    lab.sh("pkill -CONT -x raylet");
    // Died, or unavailable if the driver notices before raylet does.
    assert_contains(&answer(lab).to_string(), "Actor");
    assert_json!(kill, { "killer": { "kind": "kernel" }, "victims": [{ "workload": { "ray": ids } }] });
    assert_variable(&kill, "ConsumerActor.held");
    assert_contains(
        &kill["diagnosis"]["advice"].to_string(),
        "a larger worker pod",
    );
}

fn tasks_that_do_not_fit_together(lab: &mut Lab) {
    const EACH: u64 = 300;
    assert_eq!(ask(lab, &json!(["load", EACH, 4, {}])), "OutOfMemoryError");
    let kill = lab.kill();
    assert_json!(kill, {
        "killer": { "kind": "ray" },
        "diagnosis": { "advice": [{ "kind": "fewer_workers" }] },
        "top_consumers": [{ "workload": { "ray": { "task": "load", "job_id": ask(lab, &json!(["job_id"])) } } }],
    });
    lab.assert_cause(&kill, "too_many_workers");
    let advice = kill["diagnosis"]["advice"][0]["text"].to_string();
    let advised = |key: &str| -> u64 {
        let value = advice
            .split_once(key)
            .and_then(|(_, rest)| rest.split(['*', ' ']).next()?.parse().ok());
        value.unwrap_or_else(|| panic!("no {key} in {advice}"))
    };
    let kills = lab.kills().len();
    for annotation in [
        json!({ "memory": advised("memory=") * MIB }),
        json!({ "num_cpus": advised("num_cpus=") }),
    ] {
        assert_eq!(ask(lab, &json!(["load", EACH, 1, annotation])), "done");
    }
    assert_eq!(lab.kills().len(), kills);
    lab.prove(&kill, &Truth::FirstAdvice("fewer_workers"));
}

fn logs_that_lead_elsewhere(lab: &mut Lab) {
    const SECRET: &str = "5ec5ec5ec5ec5ec5ec5ec5ec01000000";
    service::stop_agent(lab);
    let ids = make_actor(lab, "hostile");
    let pid = host_pid(lab, &ids);
    lab.write(
        "/root/secret",
        &format!("Creating actor actor_id={SECRET}\n:actor_name:{SECRET}"),
    );
    lab.sh(&format!(
        "for log in {LOGS}/*{0}*.log; do ln -sf /../../root/secret $log; done
         for log in {LOGS}/*{0}*.out; do rm $log; mkfifo $log; done",
        ids["worker_id"]
    ));
    service::run_agent(lab, SETTINGS);
    lab.cgroup(&format!("{POD}/tight"), "4M");
    lab.sh(&format!("echo {pid} >$CG/{POD}/tight/cgroup.procs"));
    order(lab, &json!(["grow", 2, 0]));
    let kill = lab.kill();
    assert_json!(kill, { "victims": [{ "pid": pid, "workload": { "ray": {
        "actor_class": "ConsumerActor", "actor_id": null, "node_id": ids["node_id"],
    } } }] });
    assert!(!json!(lab.events).to_string().contains(SECRET));
    answer(lab);
}

fn other_ends_are_no_kills(lab: &mut Lab) {
    let is_gone =
        |lab: &mut Lab, pid| lab.wait_for(&format!("! grep -q 'State:.[^Z]' /proc/{pid}/status"));
    for hang in [":", "kill -STOP"] {
        let ids = make_actor(lab, &format!("doomed{}", hang.len()));
        let pid = host_pid(lab, &ids);
        lab.sh(&format!("{hang} {pid}"));
        ask(lab, &json!(["kill_actor"]));
        is_gone(lab, pid);
        if hang != ":" {
            let is_its = |event: &Value| event["victims"][0]["pid"] == pid;
            let signal = lab.wait_until("a signal", |lab| {
                lab.of_type("signal").into_iter().find(is_its)
            });
            assert_json!(signal, {
                "sender": { "comm": "raylet" }, "may_be_for_memory": null,
                "victims": [{ "workload": { "ray": ids } }],
            });
        }
    }
    assert_eq!(ask(lab, &json!(["cancel_by_force"])), "TaskCancelledError");

    let ids = make_actor(lab, "orphan");
    let pid = host_pid(lab, &ids);
    ask(lab, &json!(["end_job"]));
    is_gone(lab, pid);

    lab.sh("nsenter -at $(pidof raylet) env RAY_USAGE_STATS_ENABLED=0 RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0 PYTHONPATH=/opt/lab/ray/site-packages python3 -m ray.scripts.scripts stop");
    lab.wait_for("! pidof raylet");
    service::stop_agent(lab);
    assert_eq!(lab.of_type("kill"), [] as [Value; 0]);
}

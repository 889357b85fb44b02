//! What tenants, or a slow disk, can make the agent hold. It stays inside its limit, and drops no kill.

use serde_json::json;

use super::aside::{await_lines, start_aside, start_aside_in_64_mib, stop_aside};
use super::paths::JOB;
use super::scenarios;
use crate::checks::assert_json;
use crate::lab::Lab;

scenarios! {
    group_with_many_arguments: OneV2 + OwnAgent,
    sigkills_with_many_arguments: OneV2 + OwnAgent,
    backlog_with_many_arguments: OneV2 + OwnAgent,
    backlog_behind_a_slow_disk: One + OwnAgent,
    summary_waits_for_a_kill_behind_another: One + OwnAgent,
}

/// As many as fit in the command line that the probes read.
fn many_arguments() -> String {
    format!("-- {}", "a ".repeat(1900))
}

fn group_with_many_arguments(lab: &mut Lab) {
    // The reader waits, so that the queue in front of it holds the event too.
    let reader = "head -n 1; until [ -e /tmp/go ]; do sleep 0.2; done; cat";
    start_aside_in_64_mib(lab, "--history /disk/history", reader);
    lab.cgroup("group", "100M");
    lab.sh("echo 1 >$CG/group/memory.oom.group");
    lab.spawn(&format!(
        "in=group fork=400 ready hold {}",
        many_arguments()
    ));
    lab.hog("in=group take=all");
    lab.wait_for("grep -q 'populated 0' $CG/group/cgroup.events && : >/tmp/go");
    await_lines(lab, 2);
    stop_aside(lab).assert_whole(lab, 401);
}

/// About as many as fit in the quarter of the ring that signals get.
fn sigkills_with_many_arguments(lab: &mut Lab) {
    start_aside_in_64_mib(lab, "--signals", "cat");
    let step = format!("{JOB}/step_0");
    lab.cgroup(&step, "max");
    lab.spawn(&format!(
        "in={step} uid=1000 fork=250 ready hold {}",
        many_arguments()
    ));
    lab.sh(&format!(
        "kill -STOP $(cat /tmp/pid); hog uid=1000 exec kill -9 $(cat $CG/{step}/cgroup.procs)"
    ));
    lab.wait_for(&format!(
        "grep -q 'populated 0' $CG/{step}/cgroup.events && kill -CONT $(cat /tmp/pid)"
    ));
    await_lines(lab, 2);
    let tally = stop_aside(lab);
    assert_eq!((tally.tids.len(), tally.with_cmdline), (250, 250));
    assert_eq!((tally.kills, tally.lost("signals")), (0, 0));
}

/// The agent is stopped meanwhile, and stays so.
fn kill_one_by_one(lab: &mut Lab, kills: u32, arguments: &str) {
    lab.cgroup("single", "1M");
    lab.sh(&format!(
        "kill -STOP $(cat /tmp/pid)
         (for _ in $(seq {kills}); do hog in=single take=all {arguments} || :; done; : >/tmp/done) >/dev/null 2>&1 &"
    ));
    lab.sh("for _ in $(seq 200); do [ -e /tmp/done ] || sleep 1; done; test -e /tmp/done");
}

fn backlog_with_many_arguments(lab: &mut Lab) {
    start_aside_in_64_mib(lab, "--history /disk/history", "cat");
    kill_one_by_one(lab, 300, &many_arguments());
    lab.sh("kill -CONT $(cat /tmp/pid)");
    await_lines(lab, 301);
    let mut tally = stop_aside(lab);
    // They fill the ring's room for details, such as a trigger's own command line, and for the exits
    // that tell how a run ended.
    let lost = tally.lost.as_object_mut().expect("the losses");
    lost.retain(|what, _| what != "details" && what != "summaries");
    tally.assert_whole(lab, 300);
}

fn backlog_behind_a_slow_disk(lab: &mut Lab) {
    start_aside(lab, "--history /disk/history", "cat");
    kill_one_by_one(lab, 160, "");
    lab.sh("fsfreeze --freeze /disk; kill -CONT $(cat /tmp/pid)");
    await_lines(lab, 161);
    lab.sh("fsfreeze --unfreeze /disk");
    lab.wait_for("grep -c '\"type\":\"kill\"' /disk/history/* | grep -v '^0'");
    let printed = stop_aside(lab);
    assert_eq!(
        lab.number("oomwhy report -o json /disk/history | wc -l"),
        printed.kills
    );
    printed.assert_whole(lab, 160);
}

/// The second job's kill waits behind one whose victim is slow to die, while its cgroup is gone.
fn summary_waits_for_a_kill_behind_another(lab: &mut Lab) {
    const QUICK: &str = "system.slice/slurmstepd.scope/job_2";
    lab.start_agent("oomwhy trace -o json --warn none");
    lab.cgroup(JOB, "64M");
    lab.cgroup(QUICK, "16M");
    lab.sh("fsfreeze --freeze /disk");
    let slow = lab.spawn(&format!("in={JOB} take=48M ready create=/disk/file"));
    lab.wait_until_blocked(slow);
    lab.sh("kill -STOP $(cat /run/agent.pid)");
    lab.hog(&format!("in={JOB} adj=-500 take=24M"));
    lab.hog(&format!("in={QUICK} take=all"));
    lab.wait_for(&format!("rmdir $CG/{QUICK}"));
    lab.sh("sleep 2; kill -CONT $(cat /run/agent.pid)");
    lab.first_in("summary", QUICK);
    lab.sh("fsfreeze --unfreeze /disk");
    lab.stop_agent();
    let of_job = lab
        .events
        .iter()
        .filter(|event| event["scope"]["cgroup"] == format!("/{QUICK}"));
    assert_json!(json!(of_job.collect::<Vec<_>>()), [
        { "type": "kill" }, { "type": "summary", "kills": 1, "advice": null }, null,
    ]);
}

//! Jobs in cgroups shaped as Slurm shapes them: on cgroup v1, with the paths of Slurm 26.05, and in
//! troubles that a real cluster can't be put through.

use serde_json::Value;

use super::paths::JOB;
use super::scenarios;
use crate::checks::{MIB, assert_contains, assert_json, number};
use crate::lab::Lab;

scenarios! {
    job_from_start_to_end: Every + OwnAgent,
    job_with_page_cache_and_no_probes: OneV2 + OwnAgent,
    job_whose_statistics_lag: OneV2 + OwnAgent,
    job_that_stalls_at_its_limit: OneV2 + OwnAgent,
    job_with_a_stuck_victim: OneV2 + OwnAgent,
    job_on_a_node_that_crashes: OneV2 + OwnAgent,
    job_whose_history_folder_was_taken: OneV2 + OwnAgent,
}

const TRACE: &str = "oomwhy trace -o json --job-notes --job-history /disk/jobs --stuck-after 2s";
const SLUID: &str = "sEKNKTV3WPV500";
const FILL_CACHE: &str = "dd if=/dev/zero of=/disk/jobs/data bs=1M count=60";
const REPORT: &str = "hog uid=1000 exec oomwhy report /disk/jobs";

fn start(lab: &mut Lab, flags: &str) {
    lab.sh("grep /disk /proc/mounts; mkdir -m 1777 /disk/jobs; sync");
    lab.start_agent(&format!("{TRACE} {flags}"));
}

/// Becomes a job's first process in the way that slurmstepd does.
fn task(cgroup: &str, steps: &str) -> String {
    format!(
        "SLURM_JOB_NAME=fit SLURM_MEM_PER_NODE=48 SLURM_SUBMIT_DIR=/tmp \
         hog name=slurmstepd in={cgroup} uid=1000 exec hog {steps}"
    )
}

fn batch_step(lab: &mut Lab, limit: &str) -> String {
    let cgroup = format!("{JOB}/step_batch/user/task_0");
    lab.cgroup(JOB, limit);
    lab.cgroup(&cgroup, "max");
    cgroup
}

fn remove(lab: &mut Lab, job: &str) -> Value {
    lab.wait_for(&format!("find $CG/{job} -depth -type d | xargs rmdir"));
    lab.first_in("summary", job)
}

fn job_from_start_to_end(lab: &mut Lab) {
    start(lab, "");
    let (job, step) = if lab.guest.is_v1() {
        ("slurm/uid_1000/job_77".into(), "step_0")
    } else {
        (
            format!("system.slice/slurmstepd.scope/{SLUID}"),
            "step_0/user",
        )
    };
    let cgroup = format!("{job}/{step}/task_0");
    lab.cgroup(&job, "48M");
    lab.cgroup(&cgroup, "max");
    let daemon = (!lab.guest.is_v1()).then(|| {
        lab.cgroup(&format!("{job}/step_0/slurm"), "max");
        lab.spawn(&format!(
            "in={job}/step_0/slurm 'title=slurmstepd: [77.0]' ready hold"
        ))
    });
    let task = task(&cgroup, "sleep=1.5 take=all");
    lab.sh(&format!("SLURM_JOB_ID=5 SLURM_PROCID=6 {task} || :"));
    let sluid = daemon.map(|_| SLUID);
    assert_json!(lab.kill()["victims"][0]["workload"]["slurm"], {
        "job_id": 77, "sluid": sluid, "step": "0", "task": 0, "rank": 6, "uid": 1000, "job_name": "fit",
    });
    lab.wait_for("grep 'Try --mem=' /tmp/slurm-77.guest.oomwhy");

    if let Some(pid) = daemon {
        lab.sh(&format!("kill {pid}"));
    }
    let summary = remove(lab, &job);
    assert_json!(summary, { "kills": 1, "scope": { "limit_bytes": 48 * MIB }, "workload": { "slurm": { "job_id": 77 } } });
    assert!(number(&summary["peak_bytes"]).abs_diff(48 * MIB) < MIB);
    assert_json!(lab.first_in("summary", &format!("{job}/{step}")), { "kills": 1 });
    lab.wait_for(&format!(
        "{REPORT} --job 77 | grep 'Slurm job 77 peaked at 48 MiB on guest'"
    ));
    lab.stop_agent();
}

fn job_with_page_cache_and_no_probes(lab: &mut Lab) {
    start(lab, "--source kernel_log");
    let cgroup = batch_step(lab, "200M");
    let steps = format!("exec sh -c '{FILL_CACHE}; exec hog take=20M hold'");
    let pid = lab.number(&format!(
        "{} >/dev/null 2>&1 & echo $!",
        task(&cgroup, &steps)
    ));
    lab.wait_for(&format!(
        "test $(sed -n 's/^anon //p' $CG/{JOB}/memory.stat) -ge {}",
        20 * MIB
    ));
    lab.sh(&format!("sleep 2; kill {pid}"));
    let summary = remove(lab, JOB);
    assert_json!(summary, { "source": "sampler", "kills": 0, "peak_bytes": null });
    assert!((20..30).contains(&(number(&summary["peak_working_set_bytes"]) / MIB)));
    assert!((55..70).contains(&(number(&summary["peak_cache_bytes"]) / MIB)));
    lab.stop_agent();
}

/// On the newest kernel, a read of a parent's `memory.stat` during a charge can leave it stale for
/// 2 s. A reader that never rests brings that about in a third of the rounds.
fn job_whose_statistics_lag(lab: &mut Lab) {
    start(lab, "--source kernel_log --near-limit 50");
    for _ in 0..10 {
        let cgroup = batch_step(lab, "80M");
        let writer = task(&cgroup, &format!("exec sh -c '{FILL_CACHE}; sleep 0.5'"));
        lab.sh(&format!(
            "while read -r _ <$CG/{JOB}/memory.stat; do :; done & reader=$!
             {writer}; kill $reader; rm /disk/jobs/data"
        ));
        let summary = remove(lab, JOB);
        assert!(number(&summary["peak_working_set_bytes"]) < 16 * MIB);
        assert_eq!(lab.of_type("warning").len(), 0);
        lab.forget();
    }
    lab.stop_agent();
}

/// With AllowedRAMSpace above 100, Slurm sets memory.high to the request, below the hard limit.
fn job_that_stalls_at_its_limit(lab: &mut Lab) {
    start(lab, "--stalled-after 3s");
    let cgroup = batch_step(lab, "192M");
    lab.sh(&format!("echo 48M >$CG/{JOB}/memory.high"));
    lab.sh(&format!(
        "{} >/tmp/out &",
        task(&cgroup, "sleep=1 take=all")
    ));
    let note = lab.wait_for("tr -s ' \\n' ' ' </tmp/out.oomwhy | grep throttled");
    assert_contains(&note, "Try --mem=");
    assert_eq!(lab.kills().len(), 0);
    lab.stop_agent();
}

fn job_with_a_stuck_victim(lab: &mut Lab) {
    start(lab, "");
    let cgroup = batch_step(lab, "64M");
    lab.sh("fsfreeze --freeze /disk");
    let first = task(&cgroup, "take=48M sleep=1 create=/disk/jobs/file");
    let stuck = lab.number(&format!("{first} >/tmp/out & echo $!"));
    lab.wait_until_blocked(stuck);
    lab.hog(&format!("in={cgroup} adj=-500 take=24M"));
    lab.wait_for("grep 'as CG' /tmp/out.oomwhy");
    lab.sh("fsfreeze --unfreeze /disk");
    lab.wait_for(&format!("{REPORT} --job 4217 | grep 'stuck victim'"));
    lab.stop_agent();
}

fn job_on_a_node_that_crashes(lab: &mut Lab) {
    // Nothing but the writer's own sync gets the warning to the disk in time.
    lab.sh("mount -o remount,commit=600 /disk");
    start(lab, "--near-limit 40 --warn near_limit");
    let cgroup = batch_step(lab, "max");
    lab.sh(&format!("{} &", task(&cgroup, "sleep=1 take=320M hold")));
    lab.wait_for(&format!(
        "{REPORT} --job 4217 | grep 'near its limit'; ! pidof exe"
    ));
    lab.cut_power();
    lab.sh("grep /disk /proc/mounts");
    let answer = lab.sh(&format!("{REPORT} --job 4217 | tr -s ' \\n' ' '"));
    for part in [
        "The node is at",
        "ConstrainRAMSpace=yes",
        "has no end on record on guest",
    ] {
        assert_contains(&answer, part);
    }
}

fn job_whose_history_folder_was_taken(lab: &mut Lab) {
    start(lab, "");
    lab.sh("hog uid=1001 exec sh -c 'cd /disk/jobs; mkdir -m 777 uid-1000; echo junk >a.jsonl; echo junk >>a.jsonl'");
    let cgroup = batch_step(lab, "48M");
    lab.sh(&task(&cgroup, "sleep=1.5"));
    remove(lab, JOB);
    lab.wait_for(&format!(
        "{REPORT} --job 4217 >/tmp/answer; grep 'No kill: oomwhy watched it' /tmp/answer"
    ));
    assert_eq!(lab.sh("ls /disk/jobs/uid-1000"), "");
    lab.stop_agent();
}

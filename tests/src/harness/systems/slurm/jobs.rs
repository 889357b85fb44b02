//! Each shape of job, and each way for one to end.

use super::cluster::{by, kill_in, once_it_says, record_in_state, report, submit, summary};
use crate::checks::{MIB, advice, advice_text, assert_contains, assert_json, number};
use crate::lab::Lab;
use crate::recorder::Truth;

/// The first option in `text` that starts with `name`.
fn option_in(text: &str, name: &str) -> String {
    let word = text.split(' ').find(|word| word.starts_with(name));
    let word = word.unwrap_or_else(|| panic!("{name} is not in {text}"));
    word.trim_end_matches(['.', ',', ';']).into()
}

pub fn child_of_a_batch_script(lab: &mut Lab) {
    let script = "sleep 2
        SLURM_JOB_ID=999 SLURM_JOB_USER=other SLURM_ARRAY_JOB_ID=1 SLURM_ARRAY_TASK_ID=9 hog take=80M
        echo status $?";
    let job = submit(lab, "user", "-J align --mem=64M -o align.log", script);
    let kill = kill_in(lab, job);
    assert_json!(kill, {
        "scope": { "limit_bytes": 64 * MIB },
        "victims": [{ "comm": "hog", "workload": { "slurm": {
            "step": "batch", "rank": null, "user": "user", "uid": 1000, "job_name": "align",
            "array_job_id": null, "memory_request_bytes": 64 * MIB,
        } } }],
    });
    assert_json!(summary(lab, job, None), { "kills": lab.kills().len(), "advice": null });
    let record = record_in_state(lab, job, "OUT_OF_MEMORY");
    for fact in ["JobName=align ", "UserId=user(1000) ", "MinMemoryNode=64M "] {
        assert_contains(&record, fact);
    }
    let output = lab.sh("cat /home/user/align.log");
    assert_contains(&output, "status 137");
    assert_contains(&output, &format!("in StepId={job}.batch"));
    assert!(!output.contains("oomwhy"));

    let note = once_it_says(
        lab,
        "cat /home/user/align.log.oomwhy",
        "a child of the batch script",
    );
    assert_eq!(
        lab.sh("stat -c '%U %G %a' /home/user/align.log.oomwhy"),
        "user user 600\n"
    );
    let again = submit(
        lab,
        "user",
        &format!("{} -o again.log", option_in(&note, "--mem=")),
        script,
    );
    assert_json!(summary(lab, again, None), { "kills": 0 });
    record_in_state(lab, again, "COMPLETED");
    assert_eq!(lab.sh("cat /home/user/again.log*"), "status 0\n");
    lab.prove(&kill, &Truth::Cure(advice(&kill, "raise_limit")));
    report(lab, "user", &format!("--job {job}"), "1 kill");
}

pub fn leak_that_is_submitted_again(lab: &mut Lab) {
    let [first, second] = ["32M", "48M"].map(|size| {
        let options = format!("-J anneal --mem={size}");
        let job = submit(lab, "user", &options, "exec hog take=all@1M");
        kill_in(lab, job)
    });
    lab.assert_cause(&first, "steady_growth");
    assert_json!(second["diagnosis"]["advice"][0], { "kind": "find_leak" });
    lab.prove(&second, &Truth::FirstAdvice("find_leak"));
}

pub fn rank_of_a_job_that_hangs(lab: &mut Lab) {
    let script = "srun sh -c '[ $SLURM_PROCID = 1 ] && exec hog sleep=1 take=all; exec hog hold'";
    let job = submit(lab, "user", "-n 2 --mem-per-cpu=40M", script);
    let kill = kill_in(lab, job);
    assert_json!(kill, {
        "scope": { "limit_bytes": 80 * MIB },
        "victims": [{ "workload": { "slurm": {
            "step": "0", "task": 1, "rank": 1, "user": "user", "memory_request_bytes": 80 * MIB,
        } } }],
    });
    assert_contains(advice_text(&kill, "raise_limit"), "Try --mem-per-cpu=");
    assert_contains(advice_text(&kill, "oom_kill_step"), "--oom-kill-step");

    let note = format!("cat /home/user/slurm-{job}.out.oomwhy");
    let note = once_it_says(lab, &note, "the rest of the job is idle");
    assert_contains(&note, &format!("scancel {job}"));
    assert_contains(&record_in_state(lab, job, "RUNNING"), "MinMemoryCPU=40M ");
    let output = format!("cat /home/user/slurm-{job}.out");
    assert_contains(
        &once_it_says(lab, &output, "task 1: Out Of Memory"),
        &format!("StepId={job}.0"),
    );
    let story = report(lab, "user", &format!("--job {job}"), "is idle");
    assert_contains(&story, "has no end on record on node1");

    // One process that SIGTERM ends, and one that takes a SIGKILL.
    let stubborn = submit(
        lab,
        "user",
        "",
        "trap '' TERM; echo up; exec hog take=20M hold",
    );
    lab.wait_for(&format!("grep up /home/user/slurm-{stubborn}.out"));
    let kills = lab.kills().len();
    lab.sh(&format!("scancel {job} {stubborn}"));
    assert_json!(summary(lab, stubborn, None), { "kills": 0 });
    assert_json!(summary(lab, job, Some("0")), { "kills": kills });
    assert_json!(summary(lab, job, None), { "kills": kills });
    record_in_state(lab, job, "CANCELLED");
    report(
        lab,
        "user",
        &format!("--job {stubborn}"),
        "No kill: oomwhy watched it",
    );
    assert_eq!(lab.kills().len(), kills);
}

pub fn array_task_and_heterogeneous_job(lab: &mut Lab) {
    let script = "[ $SLURM_ARRAY_TASK_ID = 4 ] && exec hog sleep=2; exec hog sleep=1 take=all";
    let array = submit(lab, "user", "--array=3-4 --mem=48M", script);
    let kill = lab.kill();
    let slurm = &kill["victims"][0]["workload"]["slurm"];
    assert_json!(slurm, { "array_job_id": array, "array_task_id": 3, "step": "batch", "user": "user" });
    assert_json!(kill, { "scope": { "limit_bytes": 48 * MIB } });
    let record = record_in_state(lab, format!("{array}_3"), "OUT_OF_MEMORY");
    let ids = format!(
        "JobId={} ArrayJobId={array} ArrayTaskId=3 ",
        slurm["job_id"]
    );
    assert!(record.starts_with(&ids), "{record}");
    report(lab, "user", &format!("--job {array}_3"), "1 kill");
    report(
        lab,
        "user",
        &format!("--job {array}_4"),
        "No kill: oomwhy watched it",
    );

    lab.forget();
    let script = "srun --het-group=1 hog sleep=1 take=all";
    let het = submit(lab, "user", "--mem=100M : -p both --mem=56M", script);
    let kill = lab.kill();
    let slurm = &kill["victims"][0]["workload"]["slurm"];
    assert_json!(slurm, { "het_job_id": het, "het_job_offset": 1, "memory_request_bytes": 56 * MIB });
    assert_json!(kill, { "scope": { "limit_bytes": 56 * MIB } });
    let record = lab.sh(&format!("scontrol -o show job {het}+1"));
    assert_contains(
        &record,
        &format!("JobId={} HetJobId={het} HetJobOffset=1 ", slurm["job_id"]),
    );
    report(lab, "user", &format!("--job {het}+1"), "1 kill");
}

pub fn step_with_its_own_limit_on_a_second_node(lab: &mut Lab) {
    let task = "[ $SLURM_PROCID = 1 ] && exec hog sleep=1 take=all; exec hog hold";
    let script = format!("srun --mem=40M --kill-on-bad-exit=1 --oom-kill-step=1 sh -c '{task}'");
    let job = submit(lab, "user", "-p both -N 2 --mem=400M", &script);
    let kill = kill_in(lab, job);
    assert_json!(kill, {
        "scope": { "level": "slurm_step", "limit_bytes": 40 * MIB, "group_kill": true },
        "victims": [{ "workload": { "slurm": { "task": 1, "rank": 1, "memory_request_bytes": 400 * MIB } } }],
    });
    assert_contains(advice_text(&kill, "raise_limit"), "on this step's srun");
    assert_contains(
        &kill["scope"]["cgroup"].to_string(),
        "node2_slurmstepd.scope",
    );
    assert_json!(summary(lab, job, Some("batch")), { "kills": 0 });
    // That node has not got the job's output.
    once_it_says(
        lab,
        &format!("cat /home/user/slurm-{job}.node1.oomwhy"),
        "rank 1",
    );
    report(
        lab,
        "user",
        &format!("--job {job}.0"),
        "of its 40 MiB limit",
    );
}

pub fn sigkill_is_no_oom(lab: &mut Lab) {
    let job = submit(
        lab,
        "user",
        "--mem=64M -o ended",
        "hog name=solver ready hold",
    );
    let pid = lab.wait_for("grep -x '[0-9]*' /home/user/ended");
    lab.sh(&format!(
        "sleep 2; {}",
        by("user", &format!("/usr/bin/kill -9 {pid}"))
    ));
    assert_contains(&record_in_state(lab, job, "FAILED"), "ExitCode=137:");
    let answer = report(lab, "user", &format!("--job {job}"), "no OOM kill solver");
    assert_contains(&answer, "It was killed by kill (pid ");
    assert_contains(&answer, "run by uid 1000");
    assert_eq!(lab.kills().len(), 0);
}

pub fn spike_between_two_polls(lab: &mut Lab) {
    // sstat takes a sample of its own, so it is asked only after the spike.
    let script = "sleep 2; hog take=300M
        sstat -n -P --noconvert -o MaxRSS -j $SLURM_JOB_ID.batch
        cat /sys/fs/cgroup/system.slice/*slurmstepd.scope/job_$SLURM_JOB_ID/memory.peak";
    let job = submit(lab, "user", "--mem=2G -o peaks", script);
    let summary = summary(lab, job, None);
    let peaks = lab.sh("cat /home/user/peaks");
    let peaks: Vec<u64> = peaks.lines().flat_map(str::parse).collect();
    let [polled, kernels] = peaks[..] else {
        panic!("the job printed {peaks:?}");
    };
    let peak = number(&summary["peak_bytes"]);
    println!(
        "        a spike: {kernels} bytes by memory.peak, {peak} by oomwhy, {polled} by sstat"
    );
    assert!(peak > 300 * MIB && peak.abs_diff(kernels) <= kernels / 50);
    assert!(number(&summary["peak_cache_bytes"]) < 50 * MIB);
    assert_json!(summary, { "kills": 0, "scope": { "level": "slurm_job", "limit_bytes": 2048 * MIB } });
    let answer = report(
        lab,
        "user",
        &format!("--job {job}"),
        "No kill: oomwhy watched it",
    );
    assert_contains(&answer, "of the 2.0 GiB that it asked for");
    assert_contains(&answer, "--mem=512M is enough");
    assert_eq!(lab.sh("ls /home/user"), "peaks\n");
}

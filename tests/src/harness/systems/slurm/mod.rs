//! Slurm. What it records of each job is the reference, beside the kernel's log.

mod cluster;

use serde_json::Value;

use self::cluster::{
    SETTINGS, by, kill_in, once_it_says, record_in_state, report, run_agent, submit, summary,
};
use super::System;
use crate::checks::{MIB, assert_contains, assert_json, list, number};
use crate::lab::Lab;
use crate::scenarios::scenarios;

pub const SYSTEM: System = System {
    name: "slurm",
    set_up: cluster::set_up,
    begin: cluster::begin,
    scenarios: ALL,
};

scenarios! {
    child_of_a_batch_script: Every,
    rank_of_a_job_that_hangs: Every,
    array_task_and_heterogeneous_job: Every,
    step_with_its_own_limit_on_a_second_node: Every,
    spike_between_two_polls: Every,
    sigkill_is_no_oom: Every,
    node_shared_by_two_users: Every,
    notes_at_hostile_paths: Every,
    shared_folder_closed_to_root_and_hung: Every,
}

fn advice<'a>(event: &'a Value, kind: &str) -> &'a str {
    let mut all = list(&event["diagnosis"]["advice"]).iter();
    let found = all
        .find(|it| it["kind"] == kind)
        .and_then(|it| it["text"].as_str());
    found.unwrap_or_else(|| panic!("no advice is of the kind {kind}"))
}

/// The first option in `text` that starts with `name`.
fn option_in(text: &str, name: &str) -> String {
    let word = text.split(' ').find(|it| it.starts_with(name));
    let word = word.unwrap_or_else(|| panic!("{name} is not in {text}"));
    word.trim_end_matches(['.', ',', ';']).into()
}

fn wait_for_loss(lab: &mut Lab, what: &str) {
    lab.wait_until("a loss", |lab| {
        lab.of_type("loss")
            .into_iter()
            .find(|it| it["what"] == what)
    });
}

fn child_of_a_batch_script(lab: &mut Lab) {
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
    report(lab, "user", &format!("--job {job}"), "1 kill");
}

fn rank_of_a_job_that_hangs(lab: &mut Lab) {
    let script = "srun sh -c '[ $SLURM_PROCID = 1 ] && exec hog sleep=1 take=all; exec hog hold'";
    let job = submit(lab, "user", "-n 2 --mem-per-cpu=40M", script);
    let kill = kill_in(lab, job);
    assert_json!(kill, {
        "scope": { "limit_bytes": 80 * MIB },
        "victims": [{ "workload": { "slurm": {
            "step": "0", "task": 1, "rank": 1, "user": "user", "memory_request_bytes": 80 * MIB,
        } } }],
    });
    assert_contains(advice(&kill, "raise_limit"), "Try --mem-per-cpu=");
    assert_contains(advice(&kill, "oom_kill_step"), "--oom-kill-step");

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

fn array_task_and_heterogeneous_job(lab: &mut Lab) {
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

fn step_with_its_own_limit_on_a_second_node(lab: &mut Lab) {
    let task = "[ $SLURM_PROCID = 1 ] && exec hog sleep=1 take=all; exec hog hold";
    let script = format!("srun --mem=40M --kill-on-bad-exit=1 --oom-kill-step=1 sh -c '{task}'");
    let job = submit(lab, "user", "-p both -N 2 --mem=400M", &script);
    let kill = kill_in(lab, job);
    assert_json!(kill, {
        "scope": { "level": "slurm_step", "limit_bytes": 40 * MIB, "group_kill": true },
        "victims": [{ "workload": { "slurm": { "task": 1, "rank": 1, "memory_request_bytes": 400 * MIB } } }],
    });
    assert_contains(advice(&kill, "raise_limit"), "on this step's srun.");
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

fn sigkill_is_no_oom(lab: &mut Lab) {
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

fn spike_between_two_polls(lab: &mut Lab) {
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
    assert_contains(&answer, "--mem=384M is enough");
    assert_eq!(lab.sh("ls /home/user"), "peaks\n");
}

fn node_shared_by_two_users(lab: &mut Lab) {
    // Or else the kernel would thrash for minutes before it kills.
    lab.sh("echo 3000 >/sys/kernel/mm/lru_gen/min_ttl_ms");
    // Huge pages stand in for a system that takes more than Slurm leaves it.
    lab.sh("echo $(($(awk '/MemAvailable/ { print $2 }' /proc/meminfo) / 2048 - 250)) >/proc/sys/vm/nr_hugepages");
    let bystander = submit(
        lab,
        "other",
        "-J proteins --mem=1500M",
        "exec hog name=fold take=130M ready hold",
    );
    lab.wait_for(&format!("test -s /home/other/slurm-{bystander}.out"));
    let job = submit(
        lab,
        "user",
        "-J galaxies --mem=1500M",
        "exec hog name=nbody adj=500 sleep=1 take=all@60M",
    );
    let kill = kill_in(lab, job);
    lab.sh("echo 0 >/proc/sys/vm/nr_hugepages");
    assert_json!(kill, { "scope": { "level": "node" }, "diagnosis": { "cause": "node_exhausted" } });
    assert_contains(advice(&kill, "reserve_memory"), "MemSpecLimit");
    assert_contains(&kill["top_consumers"].to_string(), "proteins");
    lab.sh(&format!("scancel {bystander}"));

    let of_user = report(lab, "user", "-o json", "slurm_job");
    let note = once_it_says(
        lab,
        &format!("cat /home/user/slurm-{job}.out.oomwhy"),
        "another workload",
    );
    assert_contains(&of_user, "\"node_exhausted\"");
    let of_other = report(lab, "other", "-o json", "slurm_job");
    assert_contains(&of_other, "another workload");
    let (their_job, own_job) = (format!("job_{bystander}/"), format!("job_{job}/"));
    for name in [
        "fold",
        "proteins",
        "\"other\"",
        "\"uid\":1001",
        &their_job,
        &format!("job {bystander}"),
    ] {
        assert!(
            !of_user.contains(name) && !note.contains(name),
            "{name} is in {of_user}\n{note}"
        );
    }
    for name in [
        "nbody",
        "galaxies",
        "\"user\":\"user\"",
        "\"uid\":1000",
        &own_job,
    ] {
        assert!(!of_other.contains(name), "{name} is in {of_other}");
    }

    let files = lab.sh("ls /shared/jobs/uid-1000/*/* /var/lib/oomwhy/* /home/user/*.oomwhy");
    lab.sh("chmod 755 /home/user");
    for file in files.lines() {
        assert_contains(
            &lab.try_sh(&by("other", &format!("cat {file}"))).stderr,
            "Permission denied",
        );
    }
    report(
        lab,
        "other",
        &format!("--job {job}"),
        "Unknown: no matching kill is on record",
    );
}

fn notes_at_hostile_paths(lab: &mut Lab) {
    run_agent(lab, &SETTINGS.replace("beside", "append"));
    lab.sh("echo precious >/etc/precious");
    lab.sh(&by(
        "user",
        "sh -c 'mkfifo fifo.oomwhy; ln -s /etc/precious link.oomwhy'",
    ));
    let script = "hog sleep=2 take=all; sleep 3; echo the end";
    let swap = format!("sleep 2; mv swapped moved; ln -s /etc/precious swapped; {script}");
    let jobs = [("fifo", script), ("link", script), ("swapped", &swap)]
        .map(|(name, script)| submit(lab, "user", &format!("--mem=40M -o {name}"), script));
    for job in &jobs[..2] {
        once_it_says(
            lab,
            &format!("cat /home/user/slurm-{job}.node1.oomwhy"),
            "OOM kill",
        );
    }
    for output in ["fifo", "link"] {
        once_it_says(lab, &format!("cat /home/user/{output}"), "the end");
        once_it_says(lab, &format!("cat /home/user/{output}"), "--- oomwhy ---");
    }
    wait_for_loss(lab, "job_notes");
    assert_eq!(
        lab.sh("test -p /home/user/fifo.oomwhy; cat /etc/precious"),
        "precious\n"
    );
    lab.kills();
}

fn shared_folder_closed_to_root_and_hung(lab: &mut Lab) {
    // The unit gives root no way past a folder's mode, just as root squash does not.
    lab.sh("rm -rf /shared/closed; install -d -m 1770 -o nobody -g research /shared/closed");
    let settings = SETTINGS.replace("/shared/jobs", "/shared/closed");
    run_agent(
        lab,
        &format!("{settings}\nOOMWHY_HISTORY=/shared/closed/nodes"),
    );
    let job = submit(lab, "user", "--mem=40M", "hog sleep=1 take=all");
    kill_in(lab, job);
    report(
        lab,
        "user",
        &format!("/shared/closed --job {job}"),
        "peaked at",
    );
    wait_for_loss(lab, "history");
    assert_eq!(lab.sh("ls /shared/closed"), "uid-1000\n");

    lab.sh("fsfreeze --freeze /shared");
    let job = submit(
        lab,
        "user",
        "--mem=40M",
        "hog sleep=1 take=all; hog take=all",
    );
    assert!(number(&summary(lab, job, None)["kills"]) >= 2);
    lab.kills();
    once_it_says(
        lab,
        &format!("cat /home/user/slurm-{job}.out.oomwhy"),
        "OOM kill",
    );
    lab.sh("fsfreeze --unfreeze /shared");
    report(
        lab,
        "user",
        &format!("/shared/closed --job {job}"),
        "peaked at",
    );
}

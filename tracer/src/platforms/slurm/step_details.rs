//! Learns about a job from a step's first process, which Slurm itself started. It reads the memory
//! of processes, and so can block.

use super::cgroup_path::JobPath;
use super::environment;
use super::jobs::Jobs;
use crate::host::{Cgroup, Procfs, users};

const STEP_DAEMON: &str = "slurmstepd";

/// Returns whether there is no more to learn from this step, whose tasks are in `cgroup`.
pub fn read(procfs: &Procfs, jobs: &Jobs, place: &JobPath, cgroup: &Cgroup) -> bool {
    let mut has_id = jobs.job(place).facts.job_id.is_some();
    if !has_id && let Some(id) = job_id_from_daemon(procfs, cgroup) {
        jobs.amend(place, |job| job.facts.job_id = Some(id));
        has_id = true;
    }
    let step = place.facts.step.as_deref();
    // It holds what came in from outside, such as an ssh session.
    if step == Some("extern") {
        return has_id;
    }

    let mut pids = Vec::new();
    cgroup.walk(&mut |child| pids.extend(child.pids()));
    let mut processes: Vec<_> = pids
        .into_iter()
        .filter_map(|pid| Some((procfs.stat(pid)?, pid)))
        .collect();
    processes.sort_unstable_by_key(|(stat, pid)| (stat.started, *pid));
    let first = processes.into_iter().find_map(|(stat, pid)| {
        let account = procfs.account(pid)?;
        (account.uid != 0 || stat.comm != STEP_DAEMON).then_some((stat, pid, account))
    });
    let Some((stat, pid, account)) = first else {
        return false;
    };

    // Until it has become the user's program, it has the daemon's environment and files.
    let environment = (stat.comm != STEP_DAEMON)
        .then(|| procfs.environment(pid))
        .flatten();
    let output = procfs.output_file(pid);
    let is_same_process = procfs.stat(pid).map(|now| now.started) == Some(stat.started);
    let uid = account.uid;
    if !is_same_process || place.facts.uid.is_some_and(|of_path| of_path != uid) {
        return false;
    }
    jobs.amend(place, |job| {
        let is_script = step == Some("batch");
        // A later step may have asked for less than the job did.
        if let Some(environment) = &environment
            && (is_script || job.facts.job_name.is_none())
        {
            if is_script {
                (job.script_pid, job.output) = (Some(pid), output);
            }
            environment::add(job, environment);
        }
        if is_script || job.facts.uid.is_none_or(|known| known == uid) {
            job.facts.uid = Some(uid);
            job.owner = (uid != 0).then_some(account);
        }
    });
    if let Some(name) = users::name(uid) {
        jobs.amend(place, |job| {
            if job.facts.uid == Some(uid) {
                job.facts.user = Some(name);
            }
        });
    }
    environment.is_some()
}

/// Since Slurm 26.05 the path has no job id. The title of the step's daemon does, and no user can
/// put a process in its cgroup: `slurmstepd: [42.batch]`.
fn job_id_from_daemon(procfs: &Procfs, tasks: &Cgroup) -> Option<u64> {
    let daemon = Cgroup::open(tasks.folder.with_file_name("slurm"), tasks.is_v1)?;
    daemon.pids().into_iter().find_map(|pid| {
        procfs.account(pid).filter(|account| account.uid == 0)?;
        let title = procfs.read(&format!("{pid}/cmdline"))?;
        let step = title.strip_prefix(STEP_DAEMON)?.strip_prefix(": [")?;
        step.split_once('.')?.0.parse().ok()
    })
}

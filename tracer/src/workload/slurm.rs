//! Slurm's jobs, steps and tasks, on cgroup v1 and v2.

use super::{Found, number};
use crate::event::{Level, Slurm};

/// The outermost job: what lies below a task is the job's own doing.
pub fn find(names: &[&str]) -> Found<Slurm> {
    // A user's own manager can make any name, and Slurm never runs under one.
    let trusted = names.iter().take_while(|name| !name.starts_with("user@"));
    let found = (0..trusted.count()).find_map(|start| job_at(&names[start..]));
    let Some((mut job, below)) = found else {
        return (None, None);
    };
    let Some((step, below)) = below.split_first() else {
        return (Some(job), Some(Level::SlurmJob));
    };
    job.step = step.strip_prefix("step_").map(Into::into);
    if job.step.is_none() {
        return (Some(job), None);
    }
    let below = below.strip_prefix(&["user"]).unwrap_or(below);
    let task = below.first().and_then(|name| name.strip_prefix("task_"));
    job.task = task.and_then(number);
    let is_step = below.is_empty() || below.len() == 1 && task.is_some();
    (Some(job), is_step.then_some(Level::SlurmStep))
}

/// The job whose hierarchy starts at the first of `names`, and the names below the job.
fn job_at<'a>(names: &'a [&'a str]) -> Option<(Slurm, &'a [&'a str])> {
    let (uid, job, below) = match names {
        [root, user, job, below @ ..] if is_v1_root(root) => {
            (Some(number(user.strip_prefix("uid_")?)?), job, below)
        }
        [root, job, below @ ..] if is_v2_root(root) => (None, job, below),
        _ => return None,
    };
    let job_id = job.strip_prefix("job_").and_then(number);
    let sluid = is_sluid(job).then(|| (*job).to_owned());
    let job = Slurm {
        job_id,
        sluid,
        uid,
        ..Slurm::default()
    };
    (job.job_id.is_some() || job.sluid.is_some()).then_some((job, below))
}

fn is_v1_root(name: &str) -> bool {
    name == "slurm" || name.starts_with("slurm_")
}

fn is_v2_root(name: &str) -> bool {
    name == "slurmstepd.scope" || name.ends_with("_slurmstepd.scope")
}

/// `s` and 13 digits of Crockford's base 32.
fn is_sluid(name: &str) -> bool {
    let is_digit = |c: char| c.is_ascii_digit() || c.is_ascii_uppercase() && !"ILOU".contains(c);
    name.strip_prefix('s')
        .is_some_and(|digits| digits.len() == 13 && digits.chars().all(is_digit))
}

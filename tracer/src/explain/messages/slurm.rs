//! What slurmstepd writes to a job's standard error.

use super::{Meaning, field};
use crate::event::{
    Advice, Event, KillerKind, Level, Process, Scope, Slurm, WarningKind, Workload,
};

/// `Detected 1 oom_kill event in StepId=2.0.`, and `oom-kill event(s) in step 2.0 cgroup.` before.
pub fn oom_kill(line: &str) -> Option<Event> {
    let message = &line[line.find("Detected ")?..];
    let count: u64 = field(message, "Detected ", &[' '])?.parse().ok()?;
    (message.contains("oom_kill event") || message.contains("oom-kill event")).then_some(())?;
    let job = ["StepId=", "in step "]
        .iter()
        .find_map(|key| step(message, key));
    let victims = if count == 1 {
        "a process".into()
    } else {
        format!("{count} processes")
    };
    let meaning = Meaning {
        node: node(line),
        summary: format!(
            "The kernel killed {victims} of this step for lack of memory, most often at the \
             job's own limit. Slurm does not say which."
        ),
        advice: more_memory(job.as_ref()),
        ..Meaning::default()
    };
    Some(meaning.kill(message, KillerKind::Kernel, vec![member_of(job)]))
}

/// `StepId=2.0 exceeded memory limit (2048 > 1024), being killed`. Its unit has changed between
/// releases, so only the ratio is certain.
pub fn poll_kill(line: &str) -> Option<Event> {
    let (subject, figures) = line.split_once("memory limit (")?;
    (subject.contains(" exceeded ") && figures.contains("being killed")).then_some(())?;
    let job = ["StepId=", "Step ", "Job "]
        .iter()
        .find_map(|key| step(subject, key));
    let ratio = || {
        let (used, limit) = figures.split_once(')')?.0.split_once(" > ")?;
        let (used, limit) = (used.parse::<u64>().ok()?, limit.parse::<u64>().ok()?);
        Some(format!(
            "{}% of",
            used.checked_mul(100)?.checked_div(limit)?
        ))
    };
    let kind = if subject.contains("virtual") {
        "virtual memory"
    } else {
        "memory"
    };
    Some(cancelled(
        line,
        job,
        &ratio().unwrap_or_else(|| "more than".into()),
        kind,
    ))
}

pub fn bare_poll_kill(line: &str) -> Option<Event> {
    (line.trim_end().ends_with("Exceeded job memory limit"))
        .then(|| cancelled(line, None, "more than", "memory"))
}

fn cancelled(line: &str, job: Option<Slurm>, share: &str, kind: &str) -> Event {
    let meaning = Meaning {
        node: node(line),
        summary: format!(
            "Slurm found the job using {share} its {kind} limit and cancelled it. The kernel \
             killed nothing, so its log shows nothing."
        ),
        advice: more_memory(job.as_ref()),
        ..Meaning::default()
    };
    meaning.kill(line, KillerKind::Slurm, vec![member_of(job)])
}

/// Old releases print this whenever usage touched the limit, which page cache alone can do.
pub fn at_some_point(line: &str) -> Option<Event> {
    let message = &line[line.find("Exceeded ")?..];
    let level = ["step", "job"].into_iter().find(|level| {
        let rest = message["Exceeded ".len()..].strip_prefix(level);
        rest.is_some_and(|it| it.starts_with(" memory limit"))
    })?;
    let check = Advice::new(
        "check",
        "If the output also says Killed, or the exit code is 137, the kernel killed a process: \
         ask for more with --mem or --mem-per-cpu. If the job finished, nothing is wrong.",
    );
    let meaning = Meaning {
        threshold_bytes: None,
        node: node(line),
        summary: format!(
            "The Slurm {level} reached its memory limit. That alone proves no kill: reading or \
             writing large files fills the limit with cache, harmlessly."
        ),
        advice: vec![check],
        scope: Scope {
            level: Some(if level == "step" {
                Level::SlurmStep
            } else {
                Level::SlurmJob
            }),
            ..Scope::default()
        },
    };
    Some(meaning.warning(message, WarningKind::NearLimit, None))
}

fn more_memory(job: Option<&Slurm>) -> Vec<Advice> {
    let sacct = (job.and_then(|it| it.job_id))
        .map(|id| format!("sacct -j {id} -o JobID,State,ReqMem,MaxRSS"));
    vec![
        Advice::new(
            "raise_limit",
            "Ask for more with --mem or --mem-per-cpu, or run fewer tasks or workers on each node.",
        ),
        Advice::new(
            "check",
            "See what the job asked for. MaxRSS can be far below the true peak, since it is \
             usually sampled.",
        )
        .with_command(sacct),
        Advice::new(
            "measure",
            "To measure the true peak, put `oomwhy run --` before the command.",
        ),
    ]
}

fn member_of(job: Option<Slurm>) -> Process {
    Process {
        workload: job.map(|job| Workload {
            slurm: Some(job),
            ..Workload::default()
        }),
        ..Process::default()
    }
}

/// `2.0`, `2.batch` or `2`, after `key`.
fn step(text: &str, key: &str) -> Option<Slurm> {
    let id = field(text, key, &[' '])?.trim_end_matches('.');
    let (job, step) = id
        .split_once('.')
        .map_or((id, None), |(job, step)| (job, Some(step)));
    let step = step.map(|step| match step {
        "4294967294" => "batch",
        "4294967295" => "extern",
        _ => step,
    });
    Some(Slurm {
        job_id: Some(job.split('+').next()?.parse().ok()?),
        step: step.map(Into::into),
        ..Slurm::default()
    })
}

fn node(line: &str) -> Option<String> {
    field(line, "slurmstepd-", &[':']).map(Into::into)
}

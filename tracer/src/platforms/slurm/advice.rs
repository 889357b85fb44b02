//! Jobs and their steps: a change in the option that the job itself used, and what Slurm will show.

use std::collections::BTreeSet;

use crate::diagnosis::sizing::lowered;
use crate::diagnosis::{Advisor, Case, Change, Finding, HighChange, Workers};
use crate::event::{Advice, Cause, Level, Setting, Slurm, Summary};
use crate::format::{MIB, Size, count, spelled};
use crate::incident::{Job, Kind, Per, Process, Stall};

/// A smaller request is only worth a word if it saves this much, and a quarter.
const NOTABLE_SAVING: u64 = 256 * MIB;

pub struct SlurmAdvisor;

impl Advisor for SlurmAdvisor {
    fn set_limit(&self, case: &Case, bytes: u64) -> Option<Change> {
        is_slurms_limit(case).then(|| set_limit(case, bytes))
    }

    fn set_high(&self, case: &Case, bytes: u64) -> Option<HighChange> {
        let set_by = "Slurm sets that to the memory that the job asked for.";
        Some(HighChange {
            raises_limit: true,
            ..HighChange::new(set_by, self.set_limit(case, bytes)?)
        })
    }

    fn sets_resource_limits(&self, case: &Case, _directive: &str) -> Option<String> {
        case.incident.workload.as_ref()?.slurm.as_ref()?;
        let text = "Unless the script sets it, a job inherits it from the shell that submitted it, \
                    which --propagate=NONE prevents, or gets it from the cluster's VSizeFactor.";
        Some(text.into())
    }

    fn set_size(&self, case: &Case, bytes: u64) -> Option<Change> {
        let option = self.set_limit(case, bytes)?.phrase;
        Some(Change {
            fragment: Some(format!("#SBATCH {option}")),
            ..Change::in_words(option + ", in place of any --mem-per-cpu or --mem-per-gpu")
        })
    }

    fn larger_node(&self, case: &Case) -> Option<&'static str> {
        is_slurms_limit(case).then_some("spread the job over more nodes, or ask for larger ones")
    }

    fn fewer_workers(&self, case: &Case, workers: &Workers) -> Option<String> {
        fewer_workers(case, workers)
    }

    fn worker_settings(&self, case: &Case, workers: &Workers) -> Option<Vec<Setting>> {
        let members = &workers.members;
        if are_distinct(members, |slurm| slurm.task) {
            let memory = memory_to_keep(case).map(|size| Setting::new("--mem=", size));
            let tasks = Setting::new("--ntasks-per-node=", workers.fit);
            return Some([tasks].into_iter().chain(memory).collect());
        }
        is_torchrun(members).then(|| vec![Setting::new("--nproc-per-node=", workers.fit)])
    }

    fn add_notes(&self, case: &Case, finding: &mut Finding) {
        add_notes(case, finding);
    }
}

fn is_slurms_limit(case: &Case) -> bool {
    matches!(case.level(), Some(Level::SlurmJob | Level::SlurmStep))
}

fn set_limit(case: &Case, bytes: u64) -> Change {
    let whole = format!("--mem={}", spelled(bytes, ""));
    let (Some(job), Some(limit)) = (case.incident.job.as_deref(), case.limit) else {
        return Change::in_words(whole);
    };
    let is_own_limit = case.level() == Some(&Level::SlurmStep)
        && (job.limit.zip(case.incident.scope.limit_bytes)).is_some_and(|(job, step)| step < job);
    let per_unit = job.request.filter(|request| request.per != Per::Node);
    Change::in_words(match per_unit {
        _ if !is_own_limit => option(job, limit, bytes),
        // A step with some of the job's CPUs has that share of its memory.
        Some(request) if limit.is_multiple_of(request.bytes) => format!(
            "{}, or {whole} on this step's srun if that sets its own",
            option(job, limit, bytes)
        ),
        _ if job.limit < Some(bytes) => {
            format!("{whole} on this step's srun, and as much for the job")
        }
        _ => format!("{whole} on this step's srun"),
    })
}

/// The job's own option, scaled so that what was `present` on this node becomes `wanted`.
fn option(job: &Job, present: u64, wanted: u64) -> String {
    let scaled = job.request.and_then(|request| {
        let bytes = (u128::from(request.bytes) * u128::from(wanted)).checked_div(present.into())?;
        Some((request.per, bytes.try_into().ok()?))
    });
    let (name, bytes) = match scaled {
        Some((Per::Cpu, bytes)) => ("--mem-per-cpu", bytes),
        Some((Per::Gpu, bytes)) => ("--mem-per-gpu", bytes),
        // Only the script is sure to have the job's own figure: srun may have replaced it.
        Some((Per::Node, bytes)) if job.script_pid.is_some() => ("--mem", bytes),
        _ => ("--mem", wanted),
    };
    format!("{name}={}", spelled(bytes, ""))
}

fn slurm_of(process: &Process) -> Option<&Slurm> {
    process.facts.workload.as_ref()?.slurm.as_ref()
}

/// Whether each of them has a number of its own, as far as that is known.
fn are_distinct(processes: &[&Process], number: fn(&Slurm) -> Option<u32>) -> bool {
    let numbers: Vec<_> = processes
        .iter()
        .filter_map(|process| number(slurm_of(process)?))
        .collect();
    numbers.len() > 1 && BTreeSet::from_iter(&numbers).len() == numbers.len()
}

/// Fewer tasks have fewer CPUs, and with --mem-per-cpu they would get less memory too.
fn memory_to_keep(case: &Case) -> Option<String> {
    let request = case.incident.job.as_ref()?.request?;
    (request.per == Per::Cpu).then_some(spelled(case.limit?, ""))
}

fn is_torchrun(members: &[&Process]) -> bool {
    let has_run_id = |member: &&Process| member.variable("TORCHELASTIC_RUN_ID").is_some();
    are_distinct(members, |slurm| slurm.rank) && members.iter().any(has_run_id)
}

fn fewer_workers(case: &Case, workers: &Workers) -> Option<String> {
    let (members, fit) = (&workers.members, workers.fit);
    if are_distinct(members, |slurm| slurm.task) {
        let keep = memory_to_keep(case)
            .map(|size| format!(", with --mem={size} in place of --mem-per-cpu"));
        Some(format!(
            "--ntasks-per-node={fit} on more nodes{}",
            keep.unwrap_or_default()
        ))
    } else if !are_distinct(members, |slurm| slurm.rank) {
        None
    } else if is_torchrun(members) {
        Some(format!("torchrun --nproc-per-node={fit}"))
    } else {
        Some(format!(
            "have the launcher put {} on each node",
            count(fit, "rank")
        ))
    }
}

fn add_notes(case: &Case, finding: &mut Finding) {
    ranks_on_gpus(case, finding);
    files_in_memory(case, finding);
    fate_of_the_job(case, finding);
    full_node(case, finding);
}

fn ranks_on_gpus(case: &Case, finding: &mut Finding) -> Option<()> {
    case.incident.job.as_ref().filter(|job| job.has_gpus)?;
    let index = finding
        .advice
        .iter()
        .position(|advice| advice.kind == "fewer_workers")?;
    let members = Workers::of(case)?.members;
    if !are_distinct(&members, |slurm| slurm.task) && !are_distinct(&members, |slurm| slurm.rank) {
        return None;
    }
    let mut fewer = finding.advice.remove(index);
    fewer.text += " That may leave GPUs unused.";
    let more = finding
        .advice
        .iter()
        .position(|advice| advice.suggested_bytes.is_some());
    finding
        .advice
        .insert(more.map_or(index, |more| more + 1), fewer);
    Some(())
}

fn files_in_memory(case: &Case, finding: &mut Finding) {
    if finding.advises("free_shared_memory") && case.incident.job.is_some() {
        finding.advise(
            "tmpdir",
            "Where /tmp is in RAM, as on a diskless node, its files count against the job's memory \
             too: point TMPDIR at scratch storage.",
        );
    }
}

fn fate_of_the_job(case: &Case, finding: &mut Finding) -> Option<()> {
    // In Slurm 24.11.5, --oom-kill-step alone can leave the ranks on other nodes running.
    const END_THE_STEP: &str = "To have a kill end the whole step, give srun --kill-on-bad-exit=1 \
        and, from Slurm 24.11, --oom-kill-step=1.";
    let incident = case.incident;
    let victim = incident.victims.first()?;
    let (job, slurm) = (victim.job.as_deref()?, slurm_of(victim)?);
    match incident.kind {
        Kind::Stalled(Stall::Idle { .. }) => {
            finding.advice.push(Advice {
                command: job.facts.job_id.map(|id| scancel(&job.facts, id)),
                ..Advice::new(
                    "cancel_job",
                    "If it is waiting for the process that died, it will wait until its time limit: \
                     cancel it, and submit it again with more memory.",
                )
            });
            finding.advise("oom_kill_step", END_THE_STEP);
        }
        Kind::StuckVictim { .. } => finding.advise(
            "completing",
            "The job can't end before it does. squeue shows that as CG, and after \
             UnkillableStepTimeout Slurm drains the node: tell an administrator.",
        ),
        _ if incident.scope.group_kill == Some(true) => {}
        _ if slurm.step.as_deref() == Some("batch") => {
            job.script_pid.filter(|&pid| {
                incident
                    .victims
                    .iter()
                    .all(|victim| victim.facts.pid != Some(pid))
            })?;
            finding.observe(
                "child_kill",
                "It was a child of the batch script. A script that does not check its exit code, \
                 137, goes on and may seem to have succeeded.",
            );
        }
        _ => {
            let is_peer = |other: &Slurm| {
                other.step == slurm.step && (other.task, other.rank) != (slurm.task, slurm.rank)
            };
            let mut of_job = incident
                .consumers
                .iter()
                .filter(|process| process.job == victim.job);
            let has_peers = slurm.rank > Some(0)
                || victim
                    .variable("SLURM_NTASKS")
                    .is_some_and(|tasks| tasks != "1")
                || of_job.any(|process| {
                    slurm_of(process).is_some_and(|other| other.rank.is_some() && is_peer(other))
                });
            if !has_peers {
                return None;
            }
            let text = format!("The other ranks may wait for this one for ever. {END_THE_STEP}");
            finding.advise("oom_kill_step", text);
        }
    }
    Some(())
}

/// One task of an array has the array's own id, which to scancel means all of them.
fn scancel(job: &Slurm, id: u64) -> String {
    match job.array_task_id {
        Some(task) if job.array_job_id == Some(id) => format!("scancel {id}_{task}"),
        _ => format!("scancel {id}"),
    }
}

fn full_node(case: &Case, finding: &mut Finding) -> Option<()> {
    let (limits, node) = (case.incident.job_limits?, case.limit?);
    if finding.cause != Cause::NodeExhausted {
        return None;
    }
    let promised = format!(
        "The limits of the jobs on this node add up to {} of its {}.",
        Size(limits.total_bytes),
        Size(node)
    );
    let (kind, fact, remedy) = if limits.unlimited > 0 {
        (
            "limit_jobs",
            format!(
                "{} on this node had no memory limit.",
                count(limits.unlimited, "job")
            ),
            "set ConstrainRAMSpace=yes in cgroup.conf, with task/cgroup in TaskPlugin, so that a job \
             meets its own limit before it can fill the node.",
        )
    } else if limits.total_bytes > node {
        (
            "limit_jobs",
            promised,
            "have Slurm count memory, with CR_Core_Memory or the like in SelectTypeParameters, and \
             set DefMemPerCPU and a RealMemory that the node really has.",
        )
    } else if case.is_over_half(limits.total_bytes) {
        (
            "reserve_memory",
            promised,
            "all else on the node needed more than the jobs' limits leave. Reserve that for the \
             system, with MemSpecLimit or a lower RealMemory in slurm.conf.",
        )
    } else {
        return None;
    };
    finding.observe("job_limits", fact);
    finding.advise(kind, format!("For the administrator: {remedy}"));
    Some(())
}

/// For a job that ran to its end without a failure, far below what it asked for. The kernel's
/// peak has the page cache, which may all have been in use.
pub fn smaller_request(job: &Job, summary: &Summary) -> Option<Advice> {
    if summary.scope.level != Some(Level::SlurmJob)
        || summary.kills != Some(0)
        || job.has_failed
        || job.has_managed_runtime
    {
        return None;
    }
    let (asked, peak) = (job.facts.memory_request_bytes?, summary.peak_bytes?);
    let size = lowered(asked, peak.saturating_add(peak / 5))?;
    if asked.checked_sub(size)? < NOTABLE_SAVING.max(asked / 4) {
        return None;
    }
    let mut text = format!(
        "If this run was typical, {} is enough.",
        option(job, asked, size)
    );
    if job.has_other_nodes {
        text += " That is for this node: the one with the highest peak decides.";
    }
    Some(Advice {
        suggested_bytes: Some(size),
        ..Advice::new("lower_limit", text)
    })
}

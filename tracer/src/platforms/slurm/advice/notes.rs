//! What a job's owner, or the cluster's administrator, should know besides a size.

use std::collections::BTreeSet;

use crate::diagnosis::{Facts, Finding, Premise, Remedy, Strength, Workers};
use crate::event::{Cause, Slurm};
use crate::format::{Size, count};
use crate::incident::{Kind, Process, Stall};

fn slurm_of(process: &Process) -> Option<&Slurm> {
    process.facts.workload.as_ref()?.slurm.as_ref()
}

/// Whether each of the processes has a number of its own, as far as that is known.
pub fn are_distinct<'a>(
    processes: impl IntoIterator<Item = &'a Process>,
    number: fn(&Slurm) -> Option<u32>,
) -> bool {
    let numbers = processes
        .into_iter()
        .filter_map(|process| number(slurm_of(process)?));
    let numbers: Vec<_> = numbers.collect();
    numbers.len() > 1 && BTreeSet::from_iter(&numbers).len() == numbers.len()
}

/// Where each rank has a GPU, more memory is better than fewer ranks.
pub fn ranks_on_gpus(facts: &Facts) -> Option<Finding> {
    facts.incident.job.as_ref().filter(|job| job.has_gpus)?;
    let workers = Workers::of(facts)?;
    let members = workers.members.iter().copied();
    let are_ranks = are_distinct(members.clone(), |slurm| slurm.task)
        || are_distinct(members, |slurm| slurm.rank);
    let finding =
        Finding::new(Premise::If(&[Cause::TooManyWorkers])).ruling_out(&["fewer_workers"]);
    are_ranks
        .then(|| workers.propose_fewer(finding, Strength::Aside, "That may leave GPUs unused."))
}

pub fn files_in_memory(facts: &Facts) -> Option<Finding> {
    facts.incident.job.as_ref()?;
    let text = "Where /tmp is in RAM, as on a diskless node, its files count against the job's memory \
                too: point TMPDIR at scratch storage.";
    Some(Finding::new(Premise::Beside("free_shared_memory")).advise(
        Strength::Aside,
        "tmpdir",
        text,
    ))
}

pub fn fate_of_the_job(facts: &Facts) -> Option<Finding> {
    // In Slurm 24.11.5, --oom-kill-step alone can leave the ranks on other nodes running.
    const END_THE_STEP: &str = "To have a kill end the whole step, give srun --kill-on-bad-exit=1 \
        and, from Slurm 24.11, --oom-kill-step=1.";
    let incident = facts.incident;
    let victim = incident.victims.first()?;
    let (job, slurm) = (victim.job.as_deref()?, slurm_of(victim)?);
    let finding = Finding::default();
    match incident.kind {
        Kind::Stalled(Stall::Idle { .. }) => {
            let cancel = Remedy::run(job.facts.job_id.map(|id| scancel(&job.facts, id)));
            let why = "If it is waiting for the process that died, it will wait until its time \
                       limit: cancel it, and submit it again with more memory.";
            let finding = finding.propose(Strength::Inferred, "cancel_job", cancel, why);
            Some(finding.advise(Strength::Aside, "oom_kill_step", END_THE_STEP))
        }
        Kind::StuckVictim { .. } => Some(finding.advise(
            Strength::Aside,
            "completing",
            "The job can't end before it does. squeue shows that as CG, and after \
             UnkillableStepTimeout Slurm drains the node: tell an administrator.",
        )),
        _ if incident.scope.group_kill == Some(true) => None,
        _ if slurm.step.as_deref() == Some("batch") => {
            let script = Some(job.script_pid?);
            let text = "It was a child of the batch script. A script that does not check its exit \
                        code, 137, goes on and may seem to have succeeded.";
            (incident
                .victims
                .iter()
                .all(|victim| victim.facts.pid != script))
            .then(|| finding.observe("child_kill", text))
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
            let text = format!("The other ranks may wait for this one for ever. {END_THE_STEP}");
            has_peers.then(|| finding.advise(Strength::Aside, "oom_kill_step", text))
        }
    }
}

/// One task of an array has the array's own id, which to scancel means all of them.
fn scancel(job: &Slurm, id: u64) -> String {
    match job.array_task_id {
        Some(task) if job.array_job_id == Some(id) => format!("scancel {id}_{task}"),
        _ => format!("scancel {id}"),
    }
}

pub fn full_node(facts: &Facts) -> Option<Finding> {
    let (limits, node) = (facts.incident.job_limits?, facts.limit?);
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
    } else if facts.is_over_half(limits.total_bytes) {
        (
            "reserve_memory",
            promised,
            "all else on the node needed more than the jobs' limits leave. Reserve that for the \
             system, with MemSpecLimit or a lower RealMemory in slurm.conf.",
        )
    } else {
        return None;
    };
    let finding = Finding::new(Premise::If(&[Cause::NodeExhausted])).observe("job_limits", fact);
    Some(finding.advise(
        Strength::Aside,
        kind,
        format!("For the administrator: {remedy}"),
    ))
}

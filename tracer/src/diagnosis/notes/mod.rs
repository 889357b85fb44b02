//! What is worth saying whatever the cause.

mod runtimes;

use super::case::named;
use super::{Case, Finding};
use crate::event::Level;
use crate::incident::{Kind, Process, Stall};
use crate::words::{Size, count};

/// Memory that nothing explains is mentioned from this percentage of the limit.
const UNACCOUNTED_PERCENT: u64 = 25;

pub fn add(case: &Case, finding: &mut Finding) {
    bystander(case, finding);
    unaccounted(case, finding);
    runtimes::add(case, finding);
    data_loader(case, finding);
    gpu(case, finding);
}

/// What a stall or a stuck victim calls for comes before any advice on sizes.
pub fn add_for_kind(case: &Case, finding: &mut Finding) {
    let (kind, text) = match case.incident.kind {
        Kind::Stalled(Stall::Thrashing) => (
            "stall",
            "It spends its time rereading pages that it has just evicted, and may never be killed. \
             It needs more memory, or less work at once.",
        ),
        Kind::Stalled(Stall::Throttled) => (
            "stall",
            "Above memory.high the kernel puts it to sleep and does not kill it, so it will crawl \
             until memory.high is raised or it is stopped.",
        ),
        Kind::Stalled(Stall::Frozen) => (
            "stall",
            "oom_kill_disable is set, so its tasks sleep until the limit is raised or one of them is stopped.",
        ),
        Kind::StuckVictim { .. } => (
            "stuck_victim",
            "It is waiting in the kernel, most often for a file server or a device driver, and no signal \
             can end it. As root, /proc/PID/task/*/stack shows for what.",
        ),
        _ => return,
    };
    finding.advise_first(kind, text);
}

fn bystander(case: &Case, finding: &mut Finding) -> Option<()> {
    let (victim, largest) = (
        case.incident.victims.first()?,
        case.incident.consumers.first()?,
    );
    let (own, most) = (victim.facts.footprint()?, largest.facts.footprint()?);
    let adjustments = victim.facts.oom_score_adj.zip(largest.facts.oom_score_adj);
    let (ours, theirs) = adjustments.filter(|(ours, theirs)| ours > theirs && own < most / 2)?;
    let text = format!(
        "The victim held only {}. It was chosen over {}, with {}, for its oom_score_adj: {ours} against {theirs}.",
        Size(own),
        named(largest),
        Size(most)
    );
    finding.observe("bystander", text);
    Some(())
}

fn unaccounted(case: &Case, finding: &mut Finding) -> Option<()> {
    // The split of a NUMA shortage is the whole node's, and a cgroup's remainder is kernel memory.
    (case.level() != Some(&Level::Numa) && finding.cause != crate::event::Cause::KernelMemory)
        .then_some(())?;
    let memory = case.fresh_memory()?;
    let anon = case.incident.process_anon_bytes.or(memory.anon_bytes);
    let parts = [
        anon?,
        memory.file_bytes?,
        memory.shmem_bytes?,
        memory.kernel_bytes?,
        memory.socket_bytes.unwrap_or(0),
    ];
    let rest = parts
        .into_iter()
        .fold(case.incident.scope.usage_bytes?, u64::saturating_sub);
    (case.percent(rest)? >= UNACCOUNTED_PERCENT).then(|| {
        let text = format!(
            "{} is unaccounted: no process, file or kernel counter explains it.",
            Size(rest)
        );
        finding.observe("unaccounted", text);
    })
}

fn data_loader(case: &Case, finding: &mut Finding) {
    let is_worker = |it: &&Process| it.facts.comm.as_deref() == Some("pt_data_worker");
    // On a whole node, they may be anyone's.
    let is_shared = matches!(
        case.level(),
        Some(Level::Node | Level::AllPods | Level::Numa)
    );
    let home = case.suspect().map(|it| &it.facts.cgroup);
    let is_its = |it: &&Process| !is_shared || Some(&it.facts.cgroup) == home;
    let workers = case
        .incident
        .consumers
        .iter()
        .filter(is_worker)
        .filter(is_its)
        .count();
    if workers > 0 {
        let text = format!(
            "It ran {}. Each comes to hold its own copy of the dataset's Python objects, and its \
             batches in /dev/shm: lower num_workers or prefetch_factor.",
            count(workers, "PyTorch DataLoader worker")
        );
        finding.advise("num_workers", text);
    }
}

fn gpu(case: &Case, finding: &mut Finding) {
    const VARIABLES: &[&str] = &[
        "SLURM_JOB_GPUS",
        "SLURM_STEP_GPUS",
        "CUDA_VISIBLE_DEVICES",
        "ROCR_VISIBLE_DEVICES",
        "NVIDIA_VISIBLE_DEVICES",
    ];
    // CUDA's images say `all` whether or not the container was given one.
    const NO_PROOF: &[&str] = &["", "-1", "all", "none", "void", "NoDevFiles"];
    let process = case.incident.victims.first().or(case.largest());
    let mut values = VARIABLES.iter().filter_map(|name| process?.variable(name));
    let incident = case.incident;
    let containers = incident.pod.iter().flat_map(|it| &it.containers);
    let mut limits = containers.flat_map(|it| &it.resources.limits);
    if incident.job.as_ref().is_some_and(|it| it.has_gpus)
        || limits.any(|(name, amount)| name.ends_with("/gpu") && amount != "0")
        || values.any(|value| !NO_PROOF.contains(&value))
    {
        finding.advise(
            "host_memory",
            "This was the host's RAM, not GPU memory: a larger GPU would not help.",
        );
    }
}

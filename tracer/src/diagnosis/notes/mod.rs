//! What is worth saying whatever the cause.

mod earlier_kills;
mod growth;

use super::case::named;
use super::{Case, Finding};
use crate::event::{Cause, Level};
use crate::format::Size;
use crate::incident::{Kind, Stall};

/// Memory that nothing explains is mentioned from this percentage of the limit.
const UNACCOUNTED_PERCENT: u64 = 25;

pub fn add(case: &Case, finding: &mut Finding) {
    // What filled a whole node leads its evidence.
    if !matches!(
        finding.cause,
        Cause::NodeExhausted | Cause::NumaExhausted | Cause::LimitLowered
    ) {
        growth::add(case, finding);
    }
    earlier_kills::add(case, finding);
    bystander(case, finding);
    unaccounted(case, finding);
    gpu(case, finding);
}

/// Why a stall or a stuck victim will not end by itself.
pub fn add_for_kind(case: &Case, finding: &mut Finding) {
    let text = match case.incident.kind {
        Kind::Stalled(Stall::Thrashing) => {
            "It spends its time rereading pages that it has just evicted, and may never be killed. \
             It needs more memory, or less work at once."
        }
        Kind::Stalled(Stall::Throttled) => {
            "Above memory.high the kernel puts it to sleep and does not kill it, so it will crawl \
             until memory.high is raised or it is stopped."
        }
        Kind::Stalled(Stall::Frozen) => {
            "oom_kill_disable is set, so its tasks sleep until the limit is raised or one of them is stopped."
        }
        Kind::StuckVictim { .. } => {
            return finding.advise_first(
                "stuck_victim",
                "It is waiting in the kernel, most often for a file server or a device driver, and no signal \
                 can end it. As root, /proc/PID/task/*/stack shows for what.",
            );
        }
        _ => return,
    };
    finding.advise("stall", text);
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
    if case.level() == Some(&Level::Numa) || finding.cause == Cause::KernelMemory {
        return None;
    }
    let memory = case.fresh_memory()?;
    let parts = [
        case.incident.process_anon_bytes.or(memory.anon_bytes)?,
        memory.file_bytes?,
        memory.shmem_bytes?,
        memory.kernel_bytes?,
        memory.socket_bytes.unwrap_or(0),
        memory.huge_page_bytes.unwrap_or(0),
    ];
    let usage = case.incident.scope.usage_bytes?;
    let rest = parts.into_iter().fold(usage, u64::saturating_sub);
    if case.percent(rest)? >= UNACCOUNTED_PERCENT {
        let text = format!(
            "{} is unaccounted: no process, file or kernel counter explains it.",
            Size(rest)
        );
        finding.observe("unaccounted", text);
    }
    Some(())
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
    let incident = case.incident;
    let process = incident.victims.first().or(case.largest());
    let mut values = VARIABLES.iter().filter_map(|name| process?.variable(name));
    let containers = incident.pod.iter().flat_map(|pod| &pod.containers);
    let mut limits = containers.flat_map(|container| &container.resources.limits);
    if incident.job.as_ref().is_some_and(|job| job.has_gpus)
        || limits.any(|(name, amount)| name.ends_with("/gpu") && amount != "0")
        || values.any(|value| !NO_PROOF.contains(&value))
    {
        finding.advise(
            "host_memory",
            "This was the host's RAM, not GPU memory: a larger GPU would not help.",
        );
    }
}

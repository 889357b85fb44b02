//! A process failed for lack of memory, and nothing was killed.

use crate::diagnosis::facts::{Facts, named};
use crate::diagnosis::finding::{Finding, Strength};
use crate::diagnosis::remedy::Remedy;
use crate::diagnosis::sizing::round_up;
use crate::event::Cause;
use crate::format::{Size, ending};
use crate::incident::{Refused, Resource};

pub fn explain(facts: &Facts) -> Option<Finding> {
    let refusal = facts.incident.refusal.as_ref()?;
    let process = facts.incident.victims.first().map_or("it".into(), named);
    let ending = ending(refusal.status);
    let (what, finding) = match &refusal.reason {
        &Refused::ResourceLimit {
            resource,
            limit_bytes,
            used_bytes,
            asked_bytes,
        } => {
            let what = format!(
                "{} of {} refused it {}",
                resource.ulimit(),
                Size(limit_bytes),
                Size(asked_bytes)
            );
            (
                what,
                resource_limit(resource, limit_bytes, used_bytes, asked_bytes),
            )
        }
        &Refused::Overcommit { asked_bytes } => (
            format!("the kernel refused it {}", Size(asked_bytes)),
            overcommit(facts, asked_bytes),
        ),
        Refused::FullTmpfs { size_bytes, path } => {
            let name = path.as_deref().unwrap_or("a tmpfs such as /dev/shm");
            (
                format!("{name} filled up at {}", Size(*size_bytes)),
                full_tmpfs(*size_bytes, path.clone()),
            )
        }
    };
    Some(finding.saying(&format!("{process} {ending} after {what}")))
}

fn resource_limit(resource: Resource, limit: u64, used: u64, asked: u64) -> Finding {
    let text = format!(
        "It had {} mapped already. This limit counts address space, used or not, so a higher \
         memory limit would not help.",
        Size(used)
    );
    let finding = Finding::default().observe("resource_limit", text);
    let needed = used.saturating_add(asked);
    let wanted = needed.saturating_add(needed / 2);
    let Some(bytes) = round_up(wanted.max(limit.saturating_mul(2))) else {
        return finding;
    };
    let remedy = Remedy::RaiseUlimit { resource, bytes };
    finding.propose(Strength::Read, "raise_ulimit", remedy, "")
}

fn overcommit(facts: &Facts, asked: u64) -> Finding {
    match facts.incident.scope.node_total_bytes {
        Some(node) if asked > node => Finding::default()
            .observe(
                "overcommit",
                format!("That is more than the node's {} of RAM.", Size(node)),
            )
            .advise(
                Strength::Inferred,
                "find_allocation",
                "Look for a size that is wrong, such as the shape of an array or the result of a \
                 join, or work through the data in pieces. No limit would make it fit.",
            ),
        // In its default mode, the kernel refuses only what is larger than the whole node.
        _ => Finding::default().advise(
            Strength::Inferred,
            "overcommit",
            "With vm.overcommit_memory=2, the kernel refuses memory once Committed_AS in \
             /proc/meminfo reaches CommitLimit, however much is free. Raise vm.overcommit_ratio, \
             add swap, or run less on this node. In any other mode, the process has as many \
             mappings as vm.max_map_count allows.",
        ),
    }
}

fn full_tmpfs(size: u64, path: Option<String>) -> Finding {
    let finding = Finding::naming(Cause::SharedMemory, "")
        .observe(
            "tmpfs",
            "A tmpfs has a size of its own, so a higher memory limit alone would not help. Once it \
             is full, a write fails with ENOSPC, and touching a mapped page gives SIGBUS.",
        )
        .advise(
            Strength::Aside,
            "free_shared_memory",
            "Delete any files there that earlier runs left behind.",
        );
    let Some(bytes) = round_up(size.saturating_mul(4)) else {
        return finding;
    };
    finding.propose(
        Strength::Read,
        "larger_tmpfs",
        Remedy::LargerTmpfs { path, bytes },
        "",
    )
}

//! A process failed for lack of memory, and nothing was killed.

use super::case::{Case, named};
use super::finding::Finding;
use super::sizing::round_up;
use crate::event::{Advice, Cause};
use crate::format::{Size, shell_word, signal_name, spelled};
use crate::incident::{Process, Refusal, Refused, Resource};

pub fn explain(case: &Case, refusal: &Refusal) -> Finding {
    let process = case.incident.victims.first().map_or("it".into(), named);
    let ending = match refusal.status & 0x7f {
        0 => format!("exited with code {}", refusal.status >> 8 & 0xff),
        signal => format!("died of {}", signal_name(signal)),
    };
    let (what, finding) = match &refusal.reason {
        &Refused::ResourceLimit {
            resource,
            limit_bytes,
            used_bytes,
            asked_bytes,
        } => {
            let what = format!(
                "{} of {} refused it {}",
                names(resource).0,
                Size(limit_bytes),
                Size(asked_bytes)
            );
            (
                what,
                resource_limit(case, resource, limit_bytes, used_bytes, asked_bytes),
            )
        }
        &Refused::Overcommit { asked_bytes } => (
            format!("the kernel refused it {}", Size(asked_bytes)),
            overcommit(case, asked_bytes),
        ),
        Refused::FullTmpfs { size_bytes, path } => {
            let name = path.as_deref().unwrap_or("a tmpfs such as /dev/shm");
            (
                format!("{name} filled up at {}", Size(*size_bytes)),
                full_tmpfs(case, *size_bytes, path.as_deref()),
            )
        }
    };
    Finding {
        summary: Some(format!("{process} {ending} after {what}.")),
        ..finding
    }
}

/// In a shell, and in a systemd unit.
fn names(resource: Resource) -> (&'static str, &'static str) {
    match resource {
        Resource::AddressSpace => ("ulimit -v", "LimitAS"),
        Resource::Data => ("ulimit -d", "LimitDATA"),
    }
}

fn resource_limit(case: &Case, resource: Resource, limit: u64, used: u64, asked: u64) -> Finding {
    let (ulimit, directive) = names(resource);
    let mut finding = Finding::new(Cause::Unknown, "");
    let text = format!(
        "It had {} mapped already. This limit counts address space, used or not, so a higher \
         memory limit would not help.",
        Size(used)
    );
    finding.observe("resource_limit", text);
    let needed = used.saturating_add(asked);
    let Some(size) = round_up(
        needed
            .saturating_add(needed / 2)
            .max(limit.saturating_mul(2)),
    ) else {
        return finding;
    };
    let kib = size >> 10;
    let place = case.ask(|advisor| advisor.sets_resource_limits(case, directive));
    let text = format!(
        "Raise it to {}, with `{ulimit} {kib}`, or lift it with `{ulimit} unlimited`. {}",
        Size(size),
        place.unwrap_or(
            "Look for it in the script that starts it, and in /etc/security/limits.conf.".into()
        )
    );
    let advice = Advice::new("raise_ulimit", text).with_setting(ulimit, kib);
    finding.advice.push(advice);
    finding
}

fn overcommit(case: &Case, asked: u64) -> Finding {
    let mut finding = Finding::new(Cause::Unknown, "");
    match case.incident.scope.node_total_bytes {
        Some(node) if asked > node => {
            let text = format!("That is more than the node's {} of RAM.", Size(node));
            finding.observe("overcommit", text);
            finding.advise(
                "find_allocation",
                "Look for a size that is wrong, such as the shape of an array or the result of a \
                 join, or work through the data in pieces. No limit would make it fit.",
            );
        }
        // In its default mode, the kernel refuses only what is larger than the whole node.
        _ => finding.advise(
            "overcommit",
            "With vm.overcommit_memory=2, the kernel refuses memory once Committed_AS in \
             /proc/meminfo reaches CommitLimit, however much is free. Raise vm.overcommit_ratio, \
             add swap, or run less on this node. In any other mode, the process has as many \
             mappings as vm.max_map_count allows.",
        ),
    }
    finding
}

fn full_tmpfs(case: &Case, size: u64, path: Option<&str>) -> Finding {
    let mut finding = Finding::new(Cause::SharedMemory, "");
    finding.observe(
        "tmpfs",
        "A tmpfs has a size of its own, so a higher memory limit alone would not help. Once it is \
         full, a write fails with ENOSPC, and touching a mapped page gives SIGBUS.",
    );
    if let Some(wanted) = round_up(size.saturating_mul(4)) {
        let advice = case.ask(|advisor| advisor.larger_tmpfs(case, path, wanted));
        let mut advice = advice.unwrap_or_else(|| {
            let size = spelled(wanted, "");
            let command =
                path.map(|path| format!("mount -o remount,size={size} {}", shell_word(path)));
            Advice::new("larger_tmpfs", format!("Mount it with size={size}."))
                .with_command(command)
                .with_setting("size", size)
        });
        advice.text += " What it holds counts against the memory limit too.";
        finding.advice.push(advice);
    }
    let is_loader = case.incident.victims.iter().any(Process::is_data_loader);
    if is_loader {
        finding.advise(
            "num_workers",
            "A DataLoader's batches wait there: fewer fit with a lower num_workers or prefetch_factor.",
        );
    }
    finding.advise(
        "free_shared_memory",
        "Delete any files there that earlier runs left behind.",
    );
    finding
}

//! What to do about a full node, which depends on what filled it.

use super::holders::{Holder, HolderKind, unused_huge_pages, whole_workload};
use crate::diagnosis::causes::workers::fewer;
use crate::diagnosis::{Case, Finding, Workers};
use crate::event::Advice;
use crate::format::Size;

const ELSEWHERE: &str = "move work off this node, or add memory to it";

pub fn advise(case: &Case, largest: Option<&Holder>, finding: &mut Finding) {
    let is_notable = |&bytes: &u64| case.percent(bytes) >= Some(10);
    let unused = unused_huge_pages(case).filter(is_notable);
    if let Some(bytes) = unused {
        let text = format!(
            "{} is set aside as huge pages that nothing uses, and nothing else can have it. Lower \
             vm.nr_hugepages, or make the database or VM that they are meant for use them.",
            Size(bytes)
        );
        finding
            .advice
            .push(with_command("huge_pages", text, "grep Huge /proc/meminfo"));
    }
    let Some(largest) = largest else {
        let text = format!("More memory for one workload would not help: {ELSEWHERE}.");
        return finding.advise("relieve_node", text);
    };
    let advice = match largest.kind {
        HolderKind::Processes if like_processes(case, finding).is_some() => {
            Advice::new("relieve_node", format!("Or {ELSEWHERE}."))
        }
        HolderKind::Processes => {
            let text = format!(
                "More memory for one workload would not help. Start with {}: make it use less, cap \
                 it, {ELSEWHERE}.",
                largest.name
            );
            Advice::new("relieve_node", text)
        }
        HolderKind::SharedMemory => with_command(
            "relieve_node",
            "Files in tmpfs, and shared memory, outlive the process: a kill does not free them. \
             Delete what is left over, or write it to a disk.",
            "df -h -t tmpfs; ipcs -m",
        ),
        HolderKind::DirtyCache => Advice::new(
            "flush_sooner",
            "The disk or file server could not keep up with the writes. Lower vm.dirty_bytes, so \
             that writers wait sooner, or have the program sync as it goes.",
        ),
        HolderKind::HugePages if unused.is_some() => return,
        HolderKind::HugePages => Advice::new(
            "huge_pages",
            "All else must fit beside the pool of huge pages. Lower vm.nr_hugepages together with \
             what uses them, or add memory.",
        ),
        HolderKind::Kernel => kernel(case),
        HolderKind::Zfs => zfs("ZFS gives its cache back too slowly for a sudden need."),
        HolderKind::Uncounted => uncounted(case),
    };
    finding.advice.push(advice);
}

fn with_command(kind: &str, text: impl Into<String>, command: &str) -> Advice {
    Advice::new(kind, text).with_command(Some(command.into()))
}

fn like_processes(case: &Case, finding: &mut Finding) -> Option<()> {
    let workers = Workers::of(case).filter(|workers| workers.fit > 0)?;
    // One program in several workloads is no pool, and Ray has advice of its own.
    let mut keys = workers
        .members
        .iter()
        .filter_map(|member| whole_workload(member).key());
    let first = keys.next();
    if keys.any(|key| Some(key) != first) || workers.members[0].ray().is_some() {
        return None;
    }
    let (count, name, each) = (workers.members.len(), workers.name, Size(workers.each));
    finding.observe(
        "workers",
        format!("{count} {name} processes ran at once, of up to {each} each."),
    );
    finding.advice.push(fewer(case, &workers));
    Some(())
}

fn kernel(case: &Case) -> Advice {
    let memory = case.memory().cloned().unwrap_or_default();
    let is_most = |part: Option<u64>| part > memory.kernel_bytes.map(|bytes| bytes / 2);
    if is_most(memory.page_tables_bytes) {
        Advice::new(
            "reduce_kernel_memory",
            "Most of it was page tables, as when many processes map the same large shared memory. \
             Use fewer of them, as with a pool of connections, or huge pages.",
        )
    } else if is_most(memory.kernel_stack_bytes) {
        Advice::new(
            "reduce_kernel_memory",
            "Most of it was the stacks of threads. Start fewer.",
        )
    } else {
        with_command(
            "reduce_kernel_memory",
            "It was the kernel's slab, which killing a process rarely frees and more RAM only takes \
             longer to fill. Watch which cache grows: a leak in the kernel or a driver needs an \
             update, and a reboot until then. Sockets and open files that pile up look the same.",
            "sudo slabtop -o -s c | head -15",
        )
    }
}

fn zfs(lead: &str) -> Advice {
    let text = format!(
        "{lead} Set zfs_arc_max, in /etc/modprobe.d/zfs.conf, to what the machine can spare beside \
         its programs and VMs."
    );
    with_command(
        "limit_arc",
        text,
        "grep -E '^(size|c_max)' /proc/spl/kstat/zfs/arcstats",
    )
}

fn uncounted(case: &Case) -> Advice {
    if case.incident.node.as_ref().is_some_and(|node| node.has_zfs) {
        return zfs("ZFS is loaded, and its cache, the ARC, is in none of the kernel's counters.");
    }
    Advice::new(
        "find_driver",
        "Memory that no counter shows is the kernel's or a driver's: ZFS's cache (zfs_arc_max), a \
         hypervisor's balloon, zram, a GPU's driver, or the buffers of pipes and sockets. A limit on \
         the victim would not help.",
    )
}

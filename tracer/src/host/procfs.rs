//! Processes and the node's memory, from /proc.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use oomwhy_common::{MAX_ENVIRONMENT, MAX_TEXT};

use super::kernel_file::{Table, read, read_bytes, sum_known};
use super::page_bytes;
use crate::event::{self, Memory};
use crate::incident::{Account, CommandLine, Environment, Process, Share};

#[derive(Debug, Clone)]
pub struct Procfs(PathBuf);

#[derive(Debug, Clone, PartialEq)]
pub struct NodeMemory {
    pub total: u64,
    pub free: u64,
    pub available: u64,
    pub split: Memory,
}

/// What `/proc/PID/stat` says.
pub struct Stat {
    pub comm: String,
    pub parent_pid: u32,
    pub started: Duration,
    /// Its own, and that of the children that it has waited for.
    pub cpu_time: Duration,
    /// It is a zombie, with no thread left.
    pub has_exited: bool,
    pub has_terminal: bool,
    pub threads: Option<u32>,
}

impl Procfs {
    pub fn at(root: impl Into<PathBuf>) -> Self {
        Self(root.into())
    }

    pub fn read(&self, name: &str) -> Option<String> {
        read(&self.0.join(name))
    }

    pub fn boot_id(&self) -> Option<String> {
        Some(self.read("sys/kernel/random/boot_id")?.trim().into())
    }

    pub fn node_memory(&self) -> Option<NodeMemory> {
        let text = self.read("meminfo")?;
        let kib = |key| Table(&text).kib(key);
        let shmem = kib("Shmem")?;
        let kernel = [kib("Slab"), kib("PageTables"), kib("KernelStack")];
        let swap = kib("SwapTotal")
            .zip(kib("SwapFree"))
            .map(|(total, free)| total.saturating_sub(free));
        Some(NodeMemory {
            total: kib("MemTotal")?,
            free: kib("MemFree")?,
            available: kib("MemAvailable")?,
            split: Memory {
                anon_bytes: kib("AnonPages"),
                file_bytes: sum_known([kib("Cached"), kib("Buffers")])
                    .map(|cached| cached.saturating_sub(shmem)),
                shmem_bytes: Some(shmem),
                kernel_bytes: sum_known(kernel),
                slab_bytes: kernel[0],
                page_tables_bytes: kernel[1],
                kernel_stack_bytes: kernel[2],
                dirty_bytes: sum_known([kib("Dirty"), kib("Writeback")]),
                huge_page_bytes: kib("Hugetlb").filter(|&bytes| bytes > 0),
                swap_bytes: swap.filter(|&bytes| bytes > 0),
                ..Memory::default()
            },
        })
    }

    /// Whether pages from the pool of huge pages count against a cgroup's limit.
    pub fn charges_huge_pages(&self) -> bool {
        self.read("self/mounts")
            .is_some_and(|mounts| mounts.contains("memory_hugetlb_accounting"))
    }

    /// False in a pid namespace other than the host's, whose number is the same on every kernel.
    pub fn shows_all_processes(&self) -> bool {
        let namespace = fs::read_link(self.0.join("self/ns/pid"));
        !namespace.is_ok_and(|link| link.as_os_str() != "pid:[4026531836]")
    }

    pub fn pids(&self) -> Vec<u32> {
        let entries = fs::read_dir(&self.0).into_iter().flatten().flatten();
        entries
            .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
            .collect()
    }

    /// A process's anonymous memory, at a fraction of the cost of `process`.
    pub fn anon_bytes(&self, pid: u32) -> Option<u64> {
        let text = self.read(&format!("{pid}/statm"))?;
        let mut pages = text
            .split(' ')
            .skip(1)
            .map(|count| count.parse::<u64>().ok());
        let (resident, shared) = (pages.next()??, pages.next()??);
        resident.saturating_sub(shared).checked_mul(page_bytes())
    }

    pub fn stat(&self, pid: u32) -> Option<Stat> {
        let text = self.read(&format!("{pid}/stat"))?;
        // A name can hold anything, parentheses too.
        let (comm, rest) = text.split_once('(')?.1.rsplit_once(") ")?;
        let fields: Vec<_> = rest.split(' ').collect();
        // Numbered as in proc(5).
        let field = |number: usize| fields.get(number - 3)?.parse::<u64>().ok();
        Some(Stat {
            comm: comm.into(),
            parent_pid: field(4)?.try_into().ok()?,
            started: Duration::from_nanos(field(22)?.checked_mul(tick_ns())?),
            cpu_time: Duration::from_nanos(
                sum_known([14, 15, 16, 17].map(field))?.saturating_mul(tick_ns()),
            ),
            has_exited: rest.starts_with(['Z', 'X']) && field(20)? <= 1,
            has_terminal: field(7) > Some(0),
            threads: field(20).and_then(|count| count.try_into().ok()),
        })
    }

    /// The `stat` of the process that `known` describes. Its pid may have been reused, or mean
    /// another process in this pid namespace.
    pub fn stat_of(&self, known: &Process) -> Option<Stat> {
        let stat = self.stat(known.facts.pid?)?;
        is_same_start(stat.started, known.started?).then_some(stat)
    }

    /// All that can be read without touching the process's memory, so without blocking.
    pub fn process(&self, pid: u32, now: Duration) -> Option<Process> {
        let stat = self.stat(pid)?;
        let text = self.read(&format!("{pid}/status"))?;
        let status = Table(&text);
        let ns_pids = status.row("NSpid").unwrap_or_default();
        let facts = event::Process {
            pid: Some(pid),
            ns_pid: ns_pids
                .split_whitespace()
                .next_back()
                .and_then(|pid| pid.parse().ok()),
            comm: Some(stat.comm),
            uid: status.number("Uid").and_then(|uid| uid.try_into().ok()),
            anon_rss_bytes: Some(status.kib("RssAnon")?),
            file_rss_bytes: status.kib("RssFile"),
            shmem_rss_bytes: status.kib("RssShmem"),
            swap_bytes: status.kib("VmSwap").filter(|&bytes| bytes > 0),
            age_ms: now.saturating_sub(stat.started).as_millis().try_into().ok(),
            ..event::Process::default()
        };
        Some(Process {
            started: Some(stat.started),
            parent_pid: Some(stat.parent_pid),
            ..facts.into()
        })
    }

    /// Reads from the process's memory, which blocks for as long as it holds its own lock.
    pub fn read_command_line(&self, process: &mut Process) -> Option<()> {
        let folder = self.0.join(process.facts.pid?.to_string());
        let arguments = read_bytes(&folder.join("cmdline"), MAX_TEXT + 1)?;
        let variables = read_bytes(&folder.join("environ"), MAX_ENVIRONMENT + 1);
        self.stat_of(process)?;
        let (kept, cut) = arguments.split_at(arguments.len().min(MAX_TEXT));
        process.command_line = Some(CommandLine::parse(kept, !cut.is_empty())?);
        let whole = variables.filter(|bytes| (1..=MAX_ENVIRONMENT).contains(&bytes.len()));
        process.environment = whole.map(|bytes| Environment::parse(&bytes));
        Some(())
    }

    /// Its real ids, which a setuid program does not change.
    pub fn account(&self, pid: u32) -> Option<Account> {
        let text = self.read(&format!("{pid}/status"))?;
        let ids = |key| {
            Some(
                Table(&text)
                    .row(key)?
                    .split_whitespace()
                    .flat_map(str::parse),
            )
        };
        Some(Account {
            uid: ids("Uid")?.next()?,
            gid: ids("Gid")?.next()?,
            groups: ids("Groups")?.collect(),
        })
    }

    /// Up to a size that only a cluster's environment modules reach. It blocks as `read_command_line` does.
    pub fn environment(&self, pid: u32) -> Option<Environment> {
        const MAX_BYTES: usize = 2 << 20;
        let bytes = read_bytes(&self.0.join(format!("{pid}/environ")), MAX_BYTES)?;
        (1..MAX_BYTES)
            .contains(&bytes.len())
            .then(|| Environment::parse(&bytes))
    }

    /// The path of its standard output, if that is a file. The file itself is not touched.
    pub fn output_file(&self, pid: u32) -> Option<String> {
        let target = fs::read_link(self.0.join(format!("{pid}/fd/1"))).ok()?;
        let path = target.into_os_string().into_string().ok()?;
        let is_device = path.starts_with("/dev/") && !path.starts_with("/dev/shm/");
        (path.starts_with('/') && !is_device && !path.ends_with(" (deleted)")).then_some(path)
    }

    /// Ending in NULs. It blocks as `read_command_line` does.
    pub fn raw_arguments(&self, pid: u32, max_bytes: usize) -> Option<Vec<u8>> {
        read_bytes(&self.0.join(format!("{pid}/cmdline")), max_bytes)
    }

    /// The filesystem as the process sees it.
    pub fn root_of(&self, pid: u32) -> PathBuf {
        self.0.join(format!("{pid}/root"))
    }

    /// Whether its executable has the ELF note of Go's linker. It can block on the file's disk.
    pub fn is_go(&self, pid: u32) -> bool {
        let note = [4u32.to_ne_bytes(), *b"Go\0\0"].concat();
        let head = read_bytes(&self.0.join(format!("{pid}/exe")), 8192).unwrap_or_default();
        head.windows(note.len()).any(|bytes| bytes == note)
    }

    /// Whose share of the readers a read of this process's memory or files comes out of.
    pub fn share_of(&self, pid: u32) -> Share {
        Share::of_cgroup(&self.cgroup_of(pid).unwrap_or_default())
    }

    /// The path of a process's memory cgroup, from the root of this cgroup namespace.
    pub fn cgroup_of(&self, pid: u32) -> Option<String> {
        let text = self.read(&format!("{pid}/cgroup"))?;
        let path_for = |controller: &str| {
            text.lines().find_map(|line| {
                let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
                controllers
                    .split(',')
                    .any(|name| name == controller)
                    .then(|| path.to_owned())
            })
        };
        path_for("memory").or_else(|| path_for(""))
    }
}

/// /proc gives a start in clock ticks, and the probes in nanoseconds.
pub fn is_same_start(one: Duration, other: Duration) -> bool {
    one.abs_diff(other) <= Duration::from_nanos(tick_ns())
}

fn tick_ns() -> u64 {
    1_000_000_000 / rustix::param::clock_ticks_per_second().max(1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_shift_the_fields() {
        let root = tempfile::tempdir().unwrap();
        fs::create_dir(root.path().join("7")).unwrap();
        let stat = "7 (a) Z 9\n(b) S 3 7 7 0 -1 0 0 0 0 0 0 0 0 0 20 0 1 0 1250 4096 1";
        fs::write(root.path().join("7/stat"), stat).unwrap();
        let stat = Procfs::at(root.path()).stat(7).unwrap();
        assert_eq!((stat.comm.as_str(), stat.parent_pid), ("a) Z 9\n(b", 3));
        assert_eq!(stat.started, Duration::from_millis(12_500));
    }

    #[test]
    fn a_reused_pid_lends_no_command_line() {
        let procfs = Procfs::at("/proc");
        let mut own = procfs.process(std::process::id(), Duration::ZERO).unwrap();
        let mut earlier = Process {
            started: own.started.map(|started| started / 2),
            ..own.clone()
        };
        assert_eq!(procfs.read_command_line(&mut earlier), None);
        procfs.read_command_line(&mut own).unwrap();
        assert!(own.arguments().eq(std::env::args()));
    }
}

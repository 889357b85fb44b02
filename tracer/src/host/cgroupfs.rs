//! The memory controller's files, on cgroup v1 and v2.

use std::fs;
use std::os::unix::fs::{DirEntryExt, MetadataExt};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::kernel_file::{KeyValues, read, sum_known};
use super::{Procfs, page_bytes};
use crate::event::Memory;

/// The root of every hierarchy has this id.
const ROOT_ID: u64 = 1;
const MAX_DEPTH: usize = oomwhy_common::MAX_CGROUP_DEPTH;
/// A cgroup with more below it is not summed from its leaves, which costs a read for each.
const MAX_SUMMED: u64 = 64;

/// The mounted hierarchy that has the memory controller.
#[derive(Debug, Clone)]
pub struct Hierarchy {
    pub top: Cgroup,
    /// Where `top` lies in this process's cgroup namespace.
    mounted_from: String,
    /// The folder of the namespace's root, where that lies below `top`, as in a container.
    namespace_root: Option<PathBuf>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Cgroup {
    pub folder: PathBuf,
    pub id: u64,
    pub is_v1: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Limits {
    pub max: Option<u64>,
    pub high: Option<u64>,
}

impl Limits {
    /// Where reclaim starts.
    pub fn lowest(self) -> Option<u64> {
        self.max.into_iter().chain(self.high).min()
    }

    /// Whether a cgroup with this usage is full, so that new pages push out old ones.
    pub fn is_reached_by(self, usage: u64) -> bool {
        self.lowest().is_some_and(|limit| usage >= limit / 20 * 19)
    }
}

/// What `memory.stat` says of a cgroup and all below it.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct CgroupStat {
    pub split: Memory,
    /// Caches that the kernel can drop.
    pub reclaimable: u64,
    /// Page cache that has been used more than once.
    pub active_cache: u64,
    /// Page cache that a process has mapped.
    pub mapped_cache: u64,
    /// How many faults have had to wait for a disk.
    pub major_faults: u64,
    /// Part of its kernel memory is compressed swap.
    pub uses_zswap: bool,
}

impl Hierarchy {
    pub fn find(procfs: &Procfs) -> Option<Self> {
        let mounts = procfs.read("self/mountinfo")?;
        let found = mounts.lines().filter_map(|line| {
            let (mount, filesystem) = line.split_once(" - ")?;
            let mut fields = mount
                .split(' ')
                .skip(3)
                .map(|field| field.replace(r"\040", " "));
            let (mounted_from, folder) = (fields.next()?, PathBuf::from(fields.next()?));
            let (kind, options) = filesystem.split_once(' ')?;
            let has_memory = match kind {
                "cgroup" => options.split([' ', ',']).any(|option| option == "memory"),
                "cgroup2" => read(&folder.join("cgroup.controllers"))?.contains("memory"),
                _ => false,
            };
            let top = Cgroup::open(folder, kind == "cgroup").filter(|_| has_memory)?;
            Some((top, mounted_from))
        });
        // A container may have the host's whole tree beside its own branch.
        let (top, mounted_from) = found.min_by_key(|(top, _)| top.id)?;
        let is_above = mounted_from.starts_with("/..");
        Some(Self {
            namespace_root: is_above.then(|| namespace_root(&top, procfs)).flatten(),
            top,
            mounted_from,
        })
    }

    pub fn is_whole(&self) -> bool {
        self.top.id == ROOT_ID
    }

    /// The path from the host's root, which is unknown if only a branch is mounted.
    pub fn host_path(&self, cgroup: &Cgroup) -> Option<String> {
        let below = cgroup.folder.strip_prefix(&self.top.folder).ok()?;
        self.is_whole()
            .then(|| format!("/{}", below.to_string_lossy()))
    }

    /// The folder of the cgroup at a path from the host's root, and of those above it.
    pub fn enclosing(&self, host_path: &str) -> Vec<PathBuf> {
        let below = Path::new(host_path.trim_start_matches('/')).ancestors();
        let known = below.filter(|_| self.is_whole());
        known.map(|path| self.top.folder.join(path)).collect()
    }

    pub fn cgroup_of(&self, procfs: &Procfs, pid: u32) -> Option<Cgroup> {
        let path = procfs.cgroup_of(pid)?;
        // The path climbs only as far as it must, which is seldom to the top.
        if let Some(root) = &self.namespace_root {
            let names = path.split('/').filter(|name| !name.is_empty());
            let folder = names.fold(root.clone(), |folder, name| match name {
                ".." => folder.parent().map_or_else(PathBuf::new, Into::into),
                _ => folder.join(name),
            });
            let is_inside = folder.starts_with(&self.top.folder);
            return Cgroup::open(folder, self.top.is_v1).filter(|_| is_inside);
        }
        let below = Path::new(&path).strip_prefix(&self.mounted_from).ok()?;
        let is_inside = !below.starts_with("..");
        Cgroup::open(self.top.folder.join(below), self.top.is_v1).filter(|_| is_inside)
    }
}

/// Nothing names it, so it is found from the cgroup that holds this process.
fn namespace_root(top: &Cgroup, procfs: &Procfs) -> Option<PathBuf> {
    let (pid, mut own) = (std::process::id(), None);
    top.walk(&mut |cgroup| {
        if own.is_none() && cgroup.pids().contains(&pid) {
            own = Some(cgroup.folder.clone());
        }
    });
    let path = procfs
        .cgroup_of(pid)
        .filter(|path| !path.starts_with("/.."))?;
    let depth = path.split('/').filter(|name| !name.is_empty()).count();
    own?.ancestors().nth(depth).map(Into::into)
}

impl Cgroup {
    /// Page cache counts as room, since the kernel takes that before it kills.
    pub fn room_below(&self, limit: u64) -> Option<u64> {
        let held = self.usage()?.saturating_sub(self.stat()?.reclaimable);
        Some(limit.saturating_sub(held))
    }

    pub fn open(folder: PathBuf, is_v1: bool) -> Option<Self> {
        let id = fs::metadata(&folder).ok()?.ino();
        Some(Self { folder, id, is_v1 })
    }

    /// False once it is removed, even if another has taken its name.
    pub fn exists(&self) -> bool {
        fs::metadata(&self.folder).is_ok_and(|metadata| metadata.ino() == self.id)
    }

    pub fn parent(&self) -> Option<Self> {
        let folder = self
            .folder
            .parent()
            .filter(|folder| folder.join("cgroup.procs").exists())?;
        Self::open(folder.into(), self.is_v1)
    }

    /// Visits this cgroup and those below it, parents first.
    pub fn walk(&self, visit: &mut impl FnMut(&Self)) {
        self.walk_to(MAX_DEPTH, visit);
    }

    fn walk_to(&self, depth: usize, visit: &mut impl FnMut(&Self)) {
        visit(self);
        // A folder has two links and one for each subfolder, so a leaf needs no listing.
        if depth == 0 || fs::metadata(&self.folder).is_ok_and(|metadata| metadata.nlink() == 2) {
            return;
        }
        for entry in fs::read_dir(&self.folder).into_iter().flatten().flatten() {
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                let child = Self {
                    folder: entry.path(),
                    id: entry.ino(),
                    is_v1: self.is_v1,
                };
                child.walk_to(depth - 1, visit);
            }
        }
    }

    pub fn read(&self, name: &str) -> Option<String> {
        read(&self.folder.join(name))
    }

    /// The file that has this name on cgroup v2 and that one on v1.
    pub fn file(&self, v2: &'static str, v1: &'static str) -> &'static str {
        if self.is_v1 { v1 } else { v2 }
    }

    fn number(&self, name: &str) -> Option<u64> {
        KeyValues(&self.read(name)?).first()
    }

    fn entry(&self, name: &str, key: &str) -> Option<u64> {
        KeyValues(&self.read(name)?).number(key)
    }

    pub fn limits(&self) -> Limits {
        let is_limit = |bytes: &u64| bytes / page_bytes() < oomwhy_common::NO_LIMIT;
        Limits {
            max: self
                .number(self.file("memory.max", "memory.limit_in_bytes"))
                .filter(is_limit),
            high: (!self.is_v1).then(|| self.number("memory.high")).flatten(),
        }
    }

    pub fn usage(&self) -> Option<u64> {
        self.number(self.file("memory.current", "memory.usage_in_bytes"))
    }

    /// The kernel's high-water mark. cgroup v2 has shown it since Linux 5.19.
    pub fn peak(&self) -> Option<u64> {
        self.number(self.file("memory.peak", "memory.max_usage_in_bytes"))
    }

    /// How many processes the kernel has killed here, and on v2 below here too.
    pub fn oom_kills(&self) -> Option<u64> {
        self.entry(self.file("memory.events", "memory.oom_control"), "oom_kill")
    }

    /// How often it has run into its own limit: on v2 for good, on v1 at least until reclaim.
    pub fn limit_hits(&self) -> Option<u64> {
        if self.is_v1 {
            sum_known(["memory.failcnt", "memory.memsw.failcnt"].map(|name| self.number(name)))
        } else {
            self.entry("memory.events", "oom")
        }
    }

    /// How often it has been made to reclaim for being over `memory.high`.
    pub fn throttles(&self) -> Option<u64> {
        self.entry("memory.events", "high")
    }

    /// Whether cgroup v1's `oom_kill_disable` has put its tasks to sleep.
    pub fn is_frozen_at_limit(&self) -> bool {
        self.is_v1
            && self.read("memory.oom_control").is_some_and(|text| {
                ["oom_kill_disable", "under_oom"].map(|key| KeyValues(&text).number(key))
                    == [Some(1); 2]
            })
    }

    /// The microseconds for which all of its tasks have waited for memory, on kernels with PSI.
    pub fn stalled_us(&self) -> Option<u64> {
        let text = self.read("memory.pressure")?;
        KeyValues(KeyValues(&text).row("full")?.split_once("total=")?.1).first()
    }

    pub fn stat(&self) -> Option<CgroupStat> {
        self.stat_from(&[self.read("memory.stat")?])
    }

    /// The sum of the cgroups at the bottom of this one. Only on v2 are all processes in those.
    pub fn stat_of_leaves(&self) -> Option<CgroupStat> {
        let descendants = |cgroup: &Self| cgroup.entry("cgroup.stat", "nr_descendants");
        descendants(self).filter(|count| (1..=MAX_SUMMED).contains(count))?;
        let mut texts = Vec::new();
        self.walk(&mut |cgroup| {
            if descendants(cgroup) == Some(0) {
                texts.extend(cgroup.read("memory.stat"));
            }
        });
        self.stat_from(&texts)
    }

    fn stat_from(&self, texts: &[String]) -> Option<CgroupStat> {
        let number_of = |key| sum_known(texts.iter().map(|text| KeyValues(text).number(key)));
        let get = |v2, v1| number_of(self.file(v2, v1));
        let shmem = get("shmem", "total_shmem");
        let (slab, page_tables, stacks) = (
            number_of("slab"),
            number_of("pagetables"),
            number_of("kernel_stack"),
        );
        let kernel = if self.is_v1 {
            self.number("memory.kmem.usage_in_bytes")
        } else {
            number_of("kernel")
                .or_else(|| sum_known([slab, page_tables, stacks, number_of("percpu")]))
        };
        let swap = if self.is_v1 {
            number_of("total_swap")
        } else {
            self.number("memory.swap.current")
        };
        Some(CgroupStat {
            split: Memory {
                anon_bytes: get("anon", "total_rss"),
                file_bytes: get("file", "total_cache")
                    .map(|cached| cached.saturating_sub(shmem.unwrap_or(0))),
                shmem_bytes: shmem,
                kernel_bytes: kernel,
                socket_bytes: number_of("sock"),
                slab_bytes: slab,
                page_tables_bytes: page_tables,
                kernel_stack_bytes: stacks,
                dirty_bytes: sum_known([
                    get("file_dirty", "total_dirty"),
                    get("file_writeback", "total_writeback"),
                ]),
                huge_page_bytes: number_of("hugetlb").filter(|&bytes| bytes > 0),
                swap_bytes: swap.filter(|&bytes| bytes > 0),
                ..Memory::default()
            },
            reclaimable: sum_known([
                get("active_file", "total_active_file"),
                get("inactive_file", "total_inactive_file"),
                // v1 does not say how much of its kernel memory is cache, and most of it often is.
                if self.is_v1 {
                    kernel
                } else {
                    number_of("slab_reclaimable")
                },
            ])?,
            active_cache: get("active_file", "total_active_file")?,
            // The kernel counts shared memory with it.
            mapped_cache: (get("file_mapped", "total_mapped_file").unwrap_or(0))
                .saturating_sub(shmem.unwrap_or(0)),
            major_faults: get("pgmajfault", "total_pgmajfault").unwrap_or(0),
            uses_zswap: number_of("zswap") > Some(0),
        })
    }

    /// The processes of this cgroup alone, less those outside this pid namespace.
    pub fn pids(&self) -> Vec<u32> {
        let text = self.read("cgroup.procs").unwrap_or_default();
        text.lines()
            .filter_map(|line| line.parse().ok())
            .filter(|&pid| pid != 0)
            .collect()
    }
}

//! This machine: /proc, cgroupfs and clocks.

mod cgroupfs;
mod deadline;
mod meter;
mod procfs;

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::time::Duration;

use jiff::Timestamp;
use rustix::time::{ClockId, clock_gettime};

pub use self::cgroupfs::{Cgroup, Hierarchy, Limits};
pub use self::deadline::{Readers, gather_within};
pub use self::meter::Meter;
pub use self::procfs::{Procfs, is_same_start};
use crate::event::Origin;

#[derive(Debug, Clone)]
pub struct Host {
    pub procfs: Procfs,
    pub node: String,
    pub kernel: String,
    boot_id: Option<String>,
}

impl Host {
    /// `node` replaces the host name, which in a container is not the node's.
    pub fn new(node: Option<String>) -> Self {
        let uname = rustix::system::uname();
        let procfs = Procfs::at("/proc");
        Self {
            boot_id: procfs.boot_id(),
            procfs,
            node: node.unwrap_or_else(|| uname.nodename().to_string_lossy().into_owned()),
            kernel: uname.release().to_string_lossy().into_owned(),
        }
    }

    /// Counts back from now, so that the time is right even if the clock was stepped since.
    pub fn origin_at(&self, then: Duration) -> Origin {
        Origin {
            time: Timestamp::now()
                .checked_sub(uptime().saturating_sub(then))
                .ok(),
            node: Some(self.node.clone()),
            boot_id: self.boot_id.clone(),
            ..Origin::default()
        }
    }

    pub fn origin_now(&self) -> Origin {
        self.origin_at(uptime())
    }
}

/// The time since boot, suspension included: the probes' clock, which is never stepped.
pub fn uptime() -> Duration {
    clock_gettime(ClockId::Boottime)
        .try_into()
        .unwrap_or_default()
}

pub fn thread_cpu_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime)
        .try_into()
        .unwrap_or_default()
}

/// The RAM of some NUMA nodes together.
pub fn numa_bytes(nodes: &[u32]) -> Option<u64> {
    let total = |node: &u32| {
        let text = read(format!("/sys/devices/system/node/node{node}/meminfo").as_ref())?;
        Table(text.split_once("MemTotal:")?.1).first_kib()
    };
    nodes.iter().map(total).sum()
}

pub fn page_bytes() -> u64 {
    rustix::param::page_size() as u64
}

/// glibc keeps what was freed unless it is told: after reading BTF, some 50 MB.
pub fn release_free_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it takes no pointer, and locks the allocator itself.
    unsafe {
        libc::malloc_trim(0);
    }
}

/// A huge page would make a small heap or stack take 2 MiB, or more. Child processes inherit this.
pub fn refuse_huge_pages() {
    if let Err(error) = rustix::thread::disable_transparent_huge_pages(true) {
        log::debug!("can't turn off transparent huge pages: {error}");
    }
}

/// Up to `max` bytes of a kernel file. Such a file can vanish at any moment, which is no error.
fn read_bytes(path: &Path, max: usize) -> Option<Vec<u8>> {
    let mut bytes = Vec::with_capacity(max.min(4096));
    File::open(path)
        .ok()?
        .take(max as u64)
        .read_to_end(&mut bytes)
        .ok()?;
    Some(bytes)
}

fn read(path: &Path) -> Option<String> {
    const MAX_BYTES: usize = 4 << 20;
    let text = String::from_utf8(read_bytes(path, MAX_BYTES)?);
    Some(text.unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned()))
}

/// Lines of `key value` or `Key: value kB`.
#[derive(Clone, Copy)]
struct Table<'a>(&'a str);

impl<'a> Table<'a> {
    /// What follows `key` on its line.
    fn row(self, key: &str) -> Option<&'a str> {
        self.0
            .lines()
            .find_map(|line| line.strip_prefix(key)?.strip_prefix([' ', ':']))
    }

    fn first(self) -> Option<u64> {
        self.0.split_whitespace().next()?.parse().ok()
    }

    fn first_kib(self) -> Option<u64> {
        self.first()?.checked_mul(1024)
    }

    fn number(self, key: &str) -> Option<u64> {
        Self(self.row(key)?).first()
    }

    fn kib(self, key: &str) -> Option<u64> {
        Self(self.row(key)?).first_kib()
    }
}

/// The sum of what is known, if any of it is.
fn sum_known<const N: usize>(parts: [Option<u64>; N]) -> Option<u64> {
    parts.into_iter().flatten().reduce(u64::saturating_add)
}

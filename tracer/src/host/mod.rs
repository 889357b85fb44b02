//! This machine: /proc, cgroupfs, clocks and users.

pub mod btf;
mod cgroupfs;
mod clock;
mod kernel_file;
mod memlock;
mod memory;
mod meter;
mod node;
mod procfs;
pub mod users;

use std::time::Duration;
use std::{io, thread};

use jiff::Timestamp;

pub use self::cgroupfs::{Cgroup, CgroupStat, Hierarchy, Limits};
pub use self::clock::{cpu_time_of, thread_cpu_time, uptime};
pub use self::memlock::with_memlock_raised;
pub use self::memory::{numa_bytes, page_bytes, refuse_huge_pages, release_free_memory};
pub use self::meter::Meter;
pub use self::procfs::{Procfs, is_same_start};
use crate::event::Origin;

/// Stacks, and the heaps of runtimes, are read on x86-64 and arm64.
pub const IS_ARM64: bool = cfg!(target_arch = "aarch64");

/// Starts a thread that nothing waits for.
pub fn spawn<T: Send + 'static>(
    name: &str,
    work: impl FnOnce() -> T + Send + 'static,
) -> io::Result<()> {
    let thread = thread::Builder::new().name(name.into());
    thread.spawn(work).map(drop)
}

/// Whether the kernel was built with PREEMPT_RT.
pub fn is_realtime() -> bool {
    let uname = rustix::system::uname();
    uname.version().to_string_lossy().contains("PREEMPT_RT")
}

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
        let procfs = Procfs::own();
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

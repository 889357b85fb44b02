//! What keeps an answer from harming the agent, whose memory limit it shares.

use std::fs::{File, TryLockError};

use anyhow::{Result, ensure};
use rustix::process::{Resource, Rlimit, setrlimit};

use super::protocol::LONGEST_ANSWER;
use crate::format::{MIB, Size};
use crate::host::{self, Hierarchy, Procfs};

/// For the heap and the stacks of threads. Past it this process ends, and the agent does not.
const MAX_BYTES: u64 = 8 * MIB;

/// While it is held, no other answer starts in this container.
pub struct Turn {
    _lock: File,
}

/// `None` while another process has the turn.
pub fn enter() -> Result<Option<Turn>> {
    // It is the only file that the image has, and the history's folder may be all nodes'.
    let lock = File::open("/proc/self/exe")?;
    if let Err(TryLockError::WouldBlock) = lock.try_lock() {
        return Ok(None);
    }
    if let Some(room) = room() {
        ensure!(
            room >= MAX_BYTES,
            "its agent has less than {} to spare; raise the agent's memory limit",
            Size(MAX_BYTES)
        );
    }
    host::refuse_huge_pages();
    let limit = Rlimit {
        current: Some(MAX_BYTES),
        maximum: Some(MAX_BYTES),
    };
    setrlimit(Resource::Data, limit)?;
    // A caller that has gone may leave the pipe open, and this process waiting in a write.
    let seconds = LONGEST_ANSWER.as_secs().try_into()?;
    // SAFETY: it takes a number, and only has the kernel end this process later.
    unsafe { libc::alarm(seconds) };
    Ok(Some(Turn { _lock: lock }))
}

/// What is left below this process's own limit, if it has one.
fn room() -> Option<u64> {
    let procfs = Procfs::own();
    let cgroup = Hierarchy::find(&procfs)?.cgroup_of(&procfs, std::process::id())?;
    cgroup.room_below(cgroup.limits().max?)
}

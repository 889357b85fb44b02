//! The inspector parses hostile input with the right to read any process. So before it reads
//! anything, it gives up all other rights for good.

use std::ffi::CStr;
use std::{env, fs};

use anyhow::{Context, Result};
use rustix::process::{DumpableBehavior, Resource, Rlimit, Signal, getrlimit, setrlimit};
use rustix::thread::{CapabilitySet, CapabilitySets};

use super::seccomp;
use crate::host;

/// What `ps` shows.
pub const COMM: &CStr = c"oomwhy-inspect";

/// A cgroup of its own could not cap its memory: in a pod it shares the agent's, where
/// `memory.oom.group` would end both.
const LIMITS: [(Resource, u64); 4] = [
    (Resource::Data, 8 << 20),
    (Resource::Stack, 2 << 20),
    (Resource::Nofile, 256),
    (Resource::Core, 0),
];

pub fn confine() -> Result<()> {
    rustix::thread::set_name(COMM)?;
    close_inherited_descriptors().context("can't list its descriptors")?;
    env::set_current_dir("/")?;
    // The first use of each reads the auxiliary vector, which the filter would refuse.
    let _ = (
        host::uptime(),
        host::page_bytes(),
        rustix::param::clock_ticks_per_second(),
    );

    for (resource, most) in LIMITS {
        let lowest = Some(getrlimit(resource).current.unwrap_or(most).min(most));
        setrlimit(
            resource,
            Rlimit {
                current: lowest,
                maximum: lowest,
            },
        )
        .context("can't limit its resources")?;
    }
    keep_only_capabilities_to_read().context("can't drop its capabilities")?;
    // A core dump would hold what it has read, and a program that collects dumps ignores the limit.
    rustix::process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?;
    rustix::thread::set_no_new_privs(true)?;
    seccomp::allow_only_reading().context("can't install a seccomp filter")
}

/// The agent's own close at the exec, but not those that it has inherited itself.
fn close_inherited_descriptors() -> Result<()> {
    let entries = fs::read_dir("/proc/self/fd")?.flatten();
    let numbers: Vec<i32> = entries
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
        .collect();
    for number in numbers
        .into_iter()
        .filter(|&number| number > libc::STDERR_FILENO)
    {
        // SAFETY: nothing in this process owns one. The listing's own is closed already, and fails.
        unsafe { libc::close(number) };
    }
    Ok(())
}

fn keep_only_capabilities_to_read() -> rustix::io::Result<()> {
    let for_reading = CapabilitySet::SYS_PTRACE | CapabilitySet::DAC_READ_SEARCH;
    let kept = rustix::thread::capabilities(None)?.effective & for_reading;
    let sets = CapabilitySets {
        effective: kept,
        permitted: kept,
        inheritable: CapabilitySet::empty(),
    };
    rustix::thread::set_capabilities(None, sets)
}

//! Sets of processes. They share one map, since each map must keep spare entries for every CPU.

use aya_ebpf::bindings::BPF_NOEXIST;
use aya_ebpf::macros::map;
use aya_ebpf::maps::LruHashMap;
use oomwhy_common::ProcessId;

/// Entries of their own, not flags in one: they are written from different CPUs.
#[derive(Clone, Copy)]
#[repr(u32)]
pub enum Set {
    /// Of the OOM killer.
    Victims,
    /// Those whose last words have been sent.
    Heard,
    /// The victims of signals that were no decision's, until they take them.
    Signalled,
}

#[repr(C)]
struct Member {
    start_boot_ns: u64,
    pid: u32,
    set: Set,
}

/// The agent sets its size.
#[map]
static SETS: LruHashMap<Member, u8> = LruHashMap::with_max_entries(1, 0);

impl Set {
    /// Returns whether it is new.
    pub fn insert(self, process: ProcessId) -> bool {
        const EEXIST: i32 = 17;
        SETS.insert(self.member(process), 0, BPF_NOEXIST.into()) != Err(-EEXIST)
    }

    pub fn contains(self, process: ProcessId) -> bool {
        SETS.get_ptr(self.member(process)).is_some()
    }

    /// Returns whether it was there. Only removing takes a lock, so it looks first.
    pub fn remove(self, process: ProcessId) -> bool {
        self.contains(process) && SETS.remove(self.member(process)).is_ok()
    }

    fn member(self, process: ProcessId) -> Member {
        Member {
            start_boot_ns: process.start_boot_ns,
            pid: process.pid as u32,
            set: self,
        }
    }
}

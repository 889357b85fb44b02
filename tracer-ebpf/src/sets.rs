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
    /// Those whose arguments and environment have been sent.
    TextSent,
    /// The victims of signals that were no decision's, until they take them. The value says whether
    /// the signal may be a kill for memory.
    Signalled,
    /// Those that were started from outside their cgroup and were sent a signal to stop, until they exit.
    Stopping,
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

    pub fn set(self, process: ProcessId, value: u8) {
        // A full map evicts its oldest member, so this does not fail.
        let _ = SETS.insert(self.member(process), value, 0);
    }

    pub fn contains(self, process: ProcessId) -> bool {
        SETS.get_ptr(self.member(process)).is_some()
    }

    /// Returns its value if it was there. Only removing takes a lock, so it looks first.
    pub fn remove(self, process: ProcessId) -> Option<u8> {
        let member = self.member(process);
        // SAFETY: the kernel frees no map entry while a program may be reading it.
        let value = unsafe { *SETS.get_ptr(&member)? };
        SETS.remove(&member).ok().map(|()| value)
    }

    fn member(self, process: ProcessId) -> Member {
        Member {
            start_boot_ns: process.start_boot_ns,
            pid: process.pid as u32,
            set: self,
        }
    }
}

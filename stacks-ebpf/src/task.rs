//! What a `task_struct` says about its process.

use aya_ebpf::helpers::generated::bpf_get_current_task;
use oomwhy_stacks_common::{Executable, Field, Owner};

use crate::memory::{Kernel, User};

#[derive(Clone, Copy)]
pub struct Task(pub Kernel);

impl Task {
    pub fn current() -> Self {
        // SAFETY: the helper takes nothing, and its result is only used as a number.
        Self(Kernel(unsafe { bpf_get_current_task() }))
    }

    pub fn main_thread(self) -> Self {
        Self(self.0.follow(Field::TaskLeader))
    }

    pub fn start_boot_ns(self) -> u64 {
        self.main_thread().0.read(Field::TaskStart)
    }

    pub fn owner(self) -> Owner {
        let execs: u32 = self.0.read(Field::TaskExecs);
        Owner {
            pid: self.0.read(Field::TaskTgid),
            generation: execs.wrapping_add(self.start_boot_ns() as u32),
        }
    }

    pub fn mm(self) -> Kernel {
        self.0.follow(Field::TaskMm)
    }

    pub fn memcg(self) -> Kernel {
        self.0.follow(Field::TaskCgroups).follow(Field::SetMemcg)
    }

    /// It can be the value at the thread's last context switch.
    pub fn thread_pointer(self) -> User {
        User(self.0.read(Field::TaskThreadPointer))
    }

    pub fn executable(self, cgroup_id: u64) -> Executable {
        let mm = self.mm();
        let inode = mm.follow(Field::MmExecutable).follow(Field::FileInode);
        let code_end: u64 = mm.read(Field::MmCodeEnd);
        Executable {
            cgroup_id,
            inode: inode.read(Field::InodeNumber),
            code_bytes: code_end.wrapping_sub(mm.read(Field::MmCodeStart)),
        }
    }
}

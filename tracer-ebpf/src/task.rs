//! What a `task_struct` says about its process.

use aya_ebpf::helpers::generated::bpf_get_current_task;
use oomwhy_common::{Field, Process, ProcessId, Rss, Tag};

use crate::cgroup::{self, NAMES_BYTES};
use crate::kernel::{Address, layout};
use crate::ring::Framed;

/// When a leader has exited, this many of its threads are searched for its memory.
const THREADS_SEARCHED: usize = 8;
const RSS_COUNTERS: u64 = 4;

pub type ProcessRecord = Framed<Process, NAMES_BYTES>;

#[derive(Clone, Copy)]
pub struct Task(pub Address);

impl Task {
    pub fn current() -> Self {
        // SAFETY: the helper takes nothing, and its result is only used as a number.
        Self(Address(unsafe { bpf_get_current_task() }))
    }

    pub fn leader(self) -> Self {
        Self(self.0.follow(Field::TaskLeader))
    }

    pub fn id(self) -> ProcessId {
        ProcessId {
            start_boot_ns: self.leader().0.read(Field::TaskStart),
            pid: self.0.read::<u32>(Field::TaskTgid).into(),
        }
    }

    pub fn mm(self) -> Address {
        self.0.follow(Field::TaskMm)
    }

    /// A thread of this process that still has its memory, as the kernel's `find_lock_task_mm`.
    pub fn with_memory(self) -> Self {
        if !self.mm().is_null() {
            return self;
        }
        let head = self
            .0
            .follow(Field::TaskSignal)
            .member(Field::SignalThreadHead);
        let mut node = head;
        for _ in 0..THREADS_SEARCHED {
            node = Address(node.load());
            if node == head {
                break;
            }
            let thread = Self(node.container(Field::TaskThreadNode));
            if !thread.mm().is_null() {
                return thread;
            }
        }
        self
    }

    pub fn rss(self) -> Rss {
        let first = self.mm().member(Field::MmRss);
        let stride = layout(Field::MmRssSize) / RSS_COUNTERS;
        // A counter goes below zero while the pages that it is owed are still with the CPUs.
        let pages = |index| {
            first
                .plus(index * stride)
                .load::<i64>()
                .max(0)
                .cast_unsigned()
        };
        Rss {
            file: pages(0),
            anon: pages(1),
            swap: pages(2),
            shmem: pages(3),
        }
    }

    pub fn memcg(self) -> Address {
        cgroup::memory_controller(
            self.0
                .follow(Field::TaskCgroups)
                .member(Field::SetControllers),
        )
    }

    /// On cgroup v2 the task's own cgroup, which may lie below its memcg; on v1 its memcg.
    pub fn cgroup(self) -> Address {
        let of_memcg = self.memcg().follow(Field::MemcgCgroup);
        if cgroup::is_v1(of_memcg) {
            of_memcg
        } else {
            self.0.follow(Field::TaskCgroups).follow(Field::SetUnified)
        }
    }

    fn ns_pid(self) -> u32 {
        let pid = self.leader().0.follow(Field::TaskThreadPid);
        let level = u64::from(pid.read::<u32>(Field::PidLevel));
        pid.member(Field::PidNumber)
            .plus(level * layout(Field::UpidSize))
            .load()
    }

    pub fn describe(self, tag: Tag, record: &mut ProcessRecord) -> &[u8] {
        let process = &mut record.head;
        process.tag = tag;
        process.tid = self.0.read(Field::TaskPid);
        process.id = self.id();
        process.ns_pid = self.ns_pid();
        process.parent_pid = self.0.follow(Field::TaskParent).read(Field::TaskTgid);
        process.uid = self.0.follow(Field::TaskCred).read(Field::CredUid);
        let signal = self.0.follow(Field::TaskSignal);
        process.oom_score_adj = signal.read::<i16>(Field::SignalScoreAdj).into();
        self.0.member(Field::TaskComm).copy_to(&mut process.comm);
        process.mm = self.mm().0;
        process.rss = self.rss();
        cgroup::describe(self.cgroup(), &mut process.cgroup, &mut record.tail);
        record.bytes(record.head.cgroup.names_len as usize)
    }
}

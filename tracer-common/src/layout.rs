//! Rust has no CO-RE relocations, so the agent looks these up in the running kernel's BTF and
//! hands them to the probes as constants. One object then serves every kernel and architecture.

/// The value of a field that this kernel lacks.
pub const MISSING: u32 = u32::MAX;

/// How to find a value in BTF.
#[derive(Debug, Clone, Copy)]
pub enum Lookup {
    /// The offset of the first of these paths that exists. A path starts at a struct and goes
    /// through members and array elements, never through a pointer.
    Offset(&'static [&'static str]),
    /// The size of what a path names.
    Size(&'static str),
    /// The value of an enumerator.
    Constant(&'static str),
}

macro_rules! fields {
    ($($name:ident = $lookup:expr,)+) => {
        /// An index into the table of values.
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        pub enum Field {
            $($name,)+
        }

        impl Field {
            pub const ALL: &[Self] = &[$(Self::$name),+];

            pub const fn lookup(self) -> Lookup {
                use Lookup::{Constant, Offset, Size};
                match self {
                    $(Self::$name => $lookup,)+
                }
            }
        }
    };
}

fields! {
    OomMemcg = Offset(&["oom_control.memcg"]),
    OomConstraint = Offset(&["oom_control.constraint"]),
    OomOrder = Offset(&["oom_control.order"]),
    OomTotalPages = Offset(&["oom_control.totalpages"]),
    OomChosen = Offset(&["oom_control.chosen"]),
    OomNodemask = Offset(&["oom_control.nodemask"]),
    NodemaskSize = Size("task_struct.mems_allowed"),

    TaskPid = Offset(&["task_struct.pid"]),
    TaskTgid = Offset(&["task_struct.tgid"]),
    TaskComm = Offset(&["task_struct.comm"]),
    TaskMm = Offset(&["task_struct.mm"]),
    TaskLeader = Offset(&["task_struct.group_leader"]),
    TaskParent = Offset(&["task_struct.real_parent"]),
    TaskCred = Offset(&["task_struct.real_cred"]),
    TaskSignal = Offset(&["task_struct.signal"]),
    TaskCgroups = Offset(&["task_struct.cgroups"]),
    // RHEL 8 has the name from before Linux 5.5.
    TaskStart = Offset(&["task_struct.start_boottime", "task_struct.real_start_time"]),
    TaskThreadPid = Offset(&["task_struct.thread_pid"]),
    TaskThreadNode = Offset(&["task_struct.thread_node"]),
    TaskMemsAllowed = Offset(&["task_struct.mems_allowed"]),
    SignalThreadHead = Offset(&["signal_struct.thread_head"]),
    SignalScoreAdj = Offset(&["signal_struct.oom_score_adj"]),
    CredUid = Offset(&["cred.uid"]),
    PidLevel = Offset(&["pid.level"]),
    PidNumber = Offset(&["pid.numbers[0].nr"]),
    UpidSize = Size("upid"),

    // An array of atomics through Linux 6.1, then of per-CPU counters.
    MmRss = Offset(&["mm_struct.rss_stat.count", "mm_struct.rss_stat[0].count"]),
    MmRssSize = Size("mm_struct.rss_stat"),
    MmArgStart = Offset(&["mm_struct.arg_start"]),
    MmArgEnd = Offset(&["mm_struct.arg_end"]),
    MmEnvStart = Offset(&["mm_struct.env_start"]),
    MmEnvEnd = Offset(&["mm_struct.env_end"]),

    MemoryController = Constant("memory_cgrp_id"),
    SetControllers = Offset(&["css_set.subsys"]),
    SetUnified = Offset(&["css_set.dfl_cgrp"]),
    CgroupControllers = Offset(&["cgroup.subsys"]),
    CgroupNode = Offset(&["cgroup.kn"]),
    CgroupLevel = Offset(&["cgroup.level"]),
    // From Linux 6.1.
    CgroupAncestors = Offset(&["cgroup.ancestors"]),
    CgroupRoot = Offset(&["cgroup.root"]),
    RootHierarchy = Offset(&["cgroup_root.hierarchy_id"]),
    NodeId = Offset(&["kernfs_node.id"]),
    NodeName = Offset(&["kernfs_node.name"]),
    NodeParent = Offset(&["kernfs_node.__parent", "kernfs_node.parent"]),

    // A mem_cgroup starts with its css, so a pointer to one is a pointer to the other.
    MemcgCgroup = Offset(&["mem_cgroup.css.cgroup"]),
    MemcgParent = Offset(&["mem_cgroup.css.parent"]),
    MemcgId = Offset(&["mem_cgroup.css.id"]),
    MemcgSerial = Offset(&["mem_cgroup.css.serial_nr"]),
    MemcgMemory = Offset(&["mem_cgroup.memory"]),
    MemcgSwap = Offset(&["mem_cgroup.swap"]),
    MemcgMemsw = Offset(&["mem_cgroup.memsw"]),
    MemcgOomGroup = Offset(&["mem_cgroup.oom_group"]),
    CounterUsage = Offset(&["page_counter.usage"]),
    CounterMax = Offset(&["page_counter.max"]),
    CounterPeak = Offset(&["page_counter.watermark"]),
    CounterParent = Offset(&["page_counter.parent"]),

    TaskExitCode = Offset(&["task_struct.exit_code"]),
    SignalExitCode = Offset(&["signal_struct.group_exit_code"]),
    SignalPeakPages = Offset(&["signal_struct.maxrss"]),
    MmTotalPages = Offset(&["mm_struct.total_vm"]),
    MmDataPages = Offset(&["mm_struct.data_vm"]),
    // RLIMIT_DATA and RLIMIT_AS.
    SignalDataLimit = Offset(&["signal_struct.rlim[2].rlim_cur"]),
    SignalAddressSpaceLimit = Offset(&["signal_struct.rlim[9].rlim_cur"]),
    TmpfsMaxBlocks = Offset(&["shmem_sb_info.max_blocks"]),

    // x86-64, arm64 and POWER.
    Argument0 = Offset(&["pt_regs.di", "pt_regs.regs[0]", "pt_regs.gpr[3]"]),
    Argument1 = Offset(&["pt_regs.si", "pt_regs.regs[1]", "pt_regs.gpr[4]"]),
}

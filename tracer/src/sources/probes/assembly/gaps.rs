//! What each fact of a kill is read from. A field that the kernel lacks reads as zero in the probes,
//! so the facts that rest on it are left out.

use oomwhy_common::Field;

pub struct Fact {
    pub name: &'static str,
    pub fields: &'static [Field],
}

macro_rules! facts {
    ($($constant:ident, $name:literal: $($field:ident),+;)+) => {
        $(pub const $constant: Fact = Fact { name: $name, fields: &[$(Field::$field),+] };)+
        pub const FACTS: &[Fact] = &[$($constant),+];
    };
}

facts! {
    NAMES, "processes' names": TaskComm;
    AGES, "processes' ages": TaskStart;
    USERS, "processes' users": TaskCred, CredUid;
    PARENTS, "processes' parents": TaskParent;
    INNER_PIDS, "pids in containers": TaskThreadPid, PidLevel, PidNumber, UpidSize;
    SCORES, "oom_score_adj": TaskSignal, SignalScoreAdj;
    SIZES, "processes' sizes": TaskMm, MmRss, MmRssSize;
    THREADS, "the size of a process whose first thread has exited":
        TaskSignal, SignalThreadHead, TaskThreadNode;
    CGROUPS, "cgroups":
        TaskCgroups, MemoryController, SetControllers, SetUnified, MemcgCgroup, CgroupNode,
        CgroupLevel, CgroupRoot, RootHierarchy, NodeId, NodeName, NodeParent;
    CONSTRAINTS, "the kind of limit": OomConstraint;
    LIMITS, "a cgroup's limit": OomMemcg, MemcgMemory, CounterUsage, CounterMax;
    SWAP, "a cgroup's swap": MemcgSwap, MemcgMemsw, MemcgCgroup, CgroupRoot, RootHierarchy;
    GROUP_KILLS, "whether a group was killed":
        OomChosen, OomMemcg, MemcgOomGroup, MemcgParent, TaskCgroups, SetControllers,
        MemoryController;
    FORCED_KILLS, "whether sysrq-f asked for a kill": OomOrder;
    NUMA_NODES, "NUMA nodes": OomNodemask, NodemaskSize, TaskMemsAllowed;
}

/// The fields that a kernel lacks, one bit each.
#[derive(Debug, Clone, Copy, Default)]
pub struct Gaps(u128);

const _: () = assert!(Field::ALL.len() <= u128::BITS as usize);

impl FromIterator<Field> for Gaps {
    fn from_iter<I: IntoIterator<Item = Field>>(missing: I) -> Self {
        let bits = missing.into_iter().map(|field| 1 << field as u32);
        Self(bits.fold(0, |all, bit| all | bit))
    }
}

impl Gaps {
    pub fn has(self, field: Field) -> bool {
        self.0 >> field as u32 & 1 == 1
    }

    /// `value`, unless it was read from a field that is missing.
    pub fn known<T>(self, fact: &Fact, value: T) -> Option<T> {
        (!fact.fields.iter().any(|&field| self.has(field))).then_some(value)
    }
}

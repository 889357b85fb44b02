//! The few words in a JVM that say how full its heap is, and whether it has run out. They are found once,
//! and then take microseconds to read.

use oomwhy_common::CounterAddresses;
use serde::{Deserialize, Serialize};

use super::counters;
use super::structs::VmStructs;
use crate::sources::contents::process::{Memory, Target};

/// Only `.symtab` has these. The second is set before `-XX:+ExitOnOutOfMemoryError` ends the process,
/// which it does without counting an error.
const ERRORS: [&str; 3] = [
    "_ZN10Exceptions37_out_of_memory_error_java_heap_errorsE",
    "_ZZ25report_java_out_of_memoryPKcE22out_of_memory_reported",
    "_ZN10Exceptions37_out_of_memory_error_metaspace_errorsE",
];
/// When the old generation is this full, what is in eden has nowhere to go.
const FULL_PERCENT: u64 = 95;

/// An address is 0 where the JVM has no such word, as with `-XX:-UsePerfData`.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct JvmGauge {
    pub limit_bytes: u64,
    pub metaspace_limit_bytes: u64,
    /// Of the heap's limit, which every JVM has for as long as it lives.
    flag: u64,
    /// Of `JvmCounts`.
    pub counts: CounterAddresses,
    /// What is in use of the old generation, of both survivor spaces and of eden.
    spaces: [u64; 4],
    old_limit_bytes: u64,
    metaspace: u64,
    full_collections: u64,
    concurrent_pauses: u64,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct JvmCounts {
    /// With those for a thread that could not start, which follow no collection.
    pub errors: u64,
    pub metaspace_errors: u32,
    /// The collections that a JVM tries before it gives up.
    pub last_resorts: u32,
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct JvmLevel {
    pub counts: JvmCounts,
    pub used_bytes: u64,
    pub metaspace_bytes: u64,
    /// How often the old generation has been collected.
    pub cycles: u64,
}

impl From<[u32; 4]> for JvmCounts {
    fn from([heap, reported, metaspace_errors, last_resorts]: [u32; 4]) -> Self {
        Self {
            errors: [heap, reported, metaspace_errors]
                .map(u64::from)
                .iter()
                .sum(),
            metaspace_errors,
            last_resorts,
        }
    }
}

impl JvmGauge {
    /// `None` also while the JVM is starting.
    pub fn find(target: &Target) -> Option<Self> {
        let (memory, library) = (&target.memory, target.library(&["libjvm.so"])?);
        let symbols = library.symbols(&[&["gHotSpotVM"][..], &ERRORS].concat());
        let structs = VmStructs::read(memory, &symbols)?;
        memory.pointer(structs.get("Universe::_collectedHeap")?)?;
        let counters = counters::read(memory, &structs).unwrap_or_default();
        if structs.is_on(memory, "UsePerfData")? && !counters.contains_key("sun.rt.vmInitDoneTime")
        {
            return None;
        }
        let counter = |name: &str| counters.get(&format!("sun.gc.{name}")).copied();
        let [heap, reported, metaspace] = ERRORS.map(|it| symbols.get(it).map_or(0, |it| it.start));
        let [full, concurrent] = [1, 2].map(|it| counter(&format!("collector.{it}.invocations")));
        let old_limit = counter("generation.1.maxCapacity").and_then(|it| memory.size(it));
        let flag = structs.flag("MaxHeapSize")?;
        Some(Self {
            flag,
            limit_bytes: memory.size(flag)?,
            metaspace_limit_bytes: memory.word(structs.flag("MaxMetaspaceSize")?)?,
            counts: [heap, reported, metaspace, full.or(concurrent).unwrap_or(0)],
            spaces: [(1, 0), (0, 1), (0, 2), (0, 0)].map(|(generation, space)| {
                counter(&format!("generation.{generation}.space.{space}.used")).unwrap_or(0)
            }),
            old_limit_bytes: old_limit.unwrap_or(u64::MAX),
            metaspace: counter("metaspace.capacity").unwrap_or(0),
            full_collections: full.unwrap_or(0),
            concurrent_pauses: concurrent.unwrap_or(0),
        })
    }

    pub fn counts_errors(&self) -> bool {
        self.counts[0] != 0
    }

    pub fn counts_collections(&self) -> bool {
        self.counts[3] != 0
    }

    /// A counter that was never written to is in no page, and is 0.
    pub fn read_counts(&self, memory: &Memory) -> JvmCounts {
        (self.counts.map(|it| memory.read(it).unwrap_or(0))).into()
    }

    /// `None` once the process has died.
    pub fn read(&self, memory: &Memory) -> Option<JvmLevel> {
        memory.size(self.flag)?;
        let value = |address| {
            if address == 0 {
                Some(0)
            } else {
                memory.size(address)
            }
        };
        let [old, from, to, eden] = self.spaces.map(value);
        let overflows = old? >= self.old_limit_bytes / 100 * FULL_PERCENT;
        Some(JvmLevel {
            counts: self.read_counts(memory),
            used_bytes: old? + from? + to? + if overflows { eden? } else { 0 },
            metaspace_bytes: value(self.metaspace)?,
            // A concurrent cycle has two pauses or more.
            cycles: value(self.full_collections)? + value(self.concurrent_pauses)? / 2,
        })
    }
}

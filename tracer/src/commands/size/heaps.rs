//! What a history says of a workload's JVM or Node, whose heap must be sized together with its limit.

use crate::diagnosis::sizing::round_up;
use crate::event::{Advice, HeapUse, ManagedRuntime, Setting, Usage};
use crate::incident::runtime_called;

#[derive(Clone, Default)]
pub struct Heaps {
    pub runtime: Option<ManagedRuntime>,
    /// Some run had such a runtime, and its heap was not read.
    has_unread: bool,
    /// The highest of any run.
    limit: u64,
    /// The most that any run had outside of its heap.
    outside: u64,
    /// The latest failure at its own limit.
    pub failure: Option<FullHeap>,
}

#[derive(Clone)]
pub struct FullHeap {
    pub time: i64,
    heap_limit: u64,
    /// What its diagnosis said about the heap or the limit.
    pub advice: Advice,
}

impl Heaps {
    pub fn add_usage(&mut self, usage: &Usage, runtime: &ManagedRuntime) {
        self.has_unread |= self.runtime.get_or_insert_with(|| runtime.clone()) != runtime;
        let Some((heap, peak)) = usage.heap.as_ref().zip(usage.peak_working_set_bytes) else {
            self.has_unread = true;
            return;
        };
        self.limit = self.limit.max(heap.limit_bytes);
        self.outside = self.outside.max(peak.saturating_sub(heap.used_bytes));
    }

    pub fn add_failure(&mut self, time: i64, heap: &HeapUse, advice: &Advice) {
        if self.failure.as_ref().is_none_or(|known| known.time <= time) {
            self.failure = Some(FullHeap {
                time,
                heap_limit: heap.limit_bytes,
                advice: advice.clone(),
            });
        }
    }

    /// Takes in those of a record that may be of another container.
    pub fn absorb(&mut self, other: &Self) {
        self.runtime = self.runtime.take().or(other.runtime.clone());
        self.has_unread = true;
    }

    /// Its failure, unless it has since run with a larger heap.
    pub fn open_failure(&self) -> Option<&FullHeap> {
        self.failure
            .as_ref()
            .filter(|it| self.limit <= it.heap_limit)
    }

    /// A heap that holds half as much again as the workload ever had in all, or else the one that it has.
    /// Gives the settings, and the need once that heap is full.
    pub fn fitting(&self, peak: u64) -> Option<(Vec<Setting>, u64)> {
        let setting = runtime_called(self.runtime.as_ref()?.as_str())?
            .heap
            .as_ref()?;
        let bytes = round_up(peak.checked_add(peak / 2)?)?.min(self.limit);
        let need = bytes
            .saturating_add(self.outside)
            .max(setting.overhead.added_to(bytes));
        // Its first size is not on record, and may be above the new limit.
        (!self.has_unread).then(|| (setting.settings(bytes, bytes < self.limit), need.max(peak)))
    }
}

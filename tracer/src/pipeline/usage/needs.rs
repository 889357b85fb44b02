//! What a run needs that its working set does not show: the page cache that it uses, and room for a
//! runtime that sizes its heap from the limit.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use parking_lot::Mutex;

use crate::event::{HeapUse, ManagedRuntime};
use crate::format::MIB;
use crate::host::{CgroupStat, Procfs};
use crate::incident::managed_runtime;
use crate::inspector::KnownRuntimes;
use crate::sources::contents::HeapWatches;
use crate::watcher::{Gauge, Reading};

/// The wait between looks is this share of the run's age, and no longer than `LONGEST_WAIT`. A run whose
/// usage has risen by this share is looked at in between.
const PACE: u32 = 8;
const LONGEST_WAIT: Duration = Duration::from_mins(5);
/// Of a run's processes, the largest is looked at, and so many more that have this much memory.
const MORE_PROCESSES: usize = 15;
const LARGE: u64 = 16 * MIB;

/// With the multi-generational LRU, a page that is read again and again does not become active, so
/// nothing tells it from one that was used once.
static TELLS_ACTIVE_CACHE: LazyLock<bool> = LazyLock::new(|| {
    let setting = std::fs::read_to_string("/sys/kernel/mm/lru_gen/enabled");
    setting.map_or(true, |flags| flags.trim() == "0x0000")
});

pub struct ProcessReader {
    pub procfs: Procfs,
    /// The agent shares the host's pid namespace.
    pub sees_all: bool,
    pub runtimes: KnownRuntimes,
    pub heaps: Option<HeapWatches>,
}

#[derive(Default)]
pub struct Needs {
    /// The highest, once the run has been looked at.
    pub cache_in_use: Option<u64>,
    /// The inspector's answers arrive on another thread.
    runtimes: Arc<Mutex<FoundRuntimes>>,
    /// The latest of its processes whose heap is followed, and whether there was another.
    heap: Option<(u32, HeapUse)>,
    has_more_heaps: bool,
    next_look: Duration,
    usage_at_look: u64,
}

/// `None` until the inspector has read one of the run's processes.
type FoundRuntimes = Option<BTreeSet<ManagedRuntime>>;

impl Needs {
    /// `began` is when the run did.
    pub fn look_if_due(
        &mut self,
        reader: &ProcessReader,
        gauge: &Gauge,
        reading: &Reading,
        began: Duration,
    ) {
        let (now, procfs, cgroup) = (reading.at, &reader.procfs, &gauge.cgroup);
        if now < self.next_look
            && reading.usage <= self.usage_at_look + self.usage_at_look / u64::from(PACE)
        {
            return;
        }
        self.next_look = now + (now.saturating_sub(began) / PACE).min(LONGEST_WAIT);
        self.usage_at_look = reading.usage;
        let mut sizes = Vec::new();
        cgroup.walk(&mut |below| {
            sizes.extend(
                below
                    .pids()
                    .into_iter()
                    .filter_map(|pid| Some((pid, procfs.resident_bytes(pid)?))),
            );
        });
        sizes.sort_unstable_by_key(|&(_, bytes)| Reverse(bytes));
        let more = sizes
            .iter()
            .skip(1)
            .take(MORE_PROCESSES)
            .filter(|&&(_, bytes)| bytes >= LARGE);
        let mut mapped = 0;
        for &(pid, bytes) in sizes.first().into_iter().chain(more) {
            // The cgroup that read a file first is charged for it, so the next run may have to pay.
            mapped = mapped.max(procfs.resident_file_bytes(pid).unwrap_or(0));
            if let Some(heap) = reader.heaps.as_ref().and_then(|all| all.peak_of(pid)) {
                let before = self.heap.replace((pid, heap));
                self.has_more_heaps |= before.is_some_and(|(other, _)| other != pid);
            }
            let found = self.runtimes.clone();
            reader.runtimes.identify(procfs, (pid, bytes), move |file| {
                found
                    .lock()
                    .get_or_insert_default()
                    .extend(managed_runtime(file));
            });
        }
        self.cache_in_use = self.cache_in_use.max(Some(mapped));
    }

    /// For any reading of the cgroup, also after its last process has gone.
    pub fn add_cache(&mut self, stat: &CgroupStat) {
        let all = stat.split.file_bytes.unwrap_or(0);
        // Reading a mapped page does not make it active until the kernel comes to reclaim.
        let in_use = if *TELLS_ACTIVE_CACHE {
            all.min(stat.active_cache + stat.mapped_cache)
        } else {
            all
        };
        self.cache_in_use = self.cache_in_use.map(|earlier| earlier.max(in_use));
    }

    pub fn add_runtime(&self, runtime: ManagedRuntime) {
        self.runtimes.lock().get_or_insert_default().insert(runtime);
    }

    /// `None` unless one setting sizes all that it has of such runtimes.
    pub fn heap(&self) -> Option<HeapUse> {
        let is_alone = !self.has_more_heaps && self.runtimes()?.len() == 1;
        Some(self.heap.clone().filter(|_| is_alone)?.1)
    }

    pub fn runtimes(&self) -> FoundRuntimes {
        self.runtimes.lock().clone()
    }
}

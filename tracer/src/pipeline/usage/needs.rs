//! What a run needs that its working set does not show: the page cache that it uses, and room for a
//! runtime that sizes its heap from the limit.

use std::cmp::Reverse;
use std::collections::{BTreeSet, VecDeque};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::event::ManagedRuntime;
use crate::format::MIB;
use crate::host::{Cgroup, CgroupStat, Procfs};
use crate::incident::{Share, managed_runtime};
use crate::inspector::{self, Question, Reply};
use crate::sources::stacks::mapped_file_names;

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

#[derive(Default)]
pub struct Needs {
    /// The highest, once the run has been looked at.
    pub cache_in_use: Option<u64>,
    /// The inspector's answers arrive on another thread.
    found: Arc<Mutex<Found>>,
    next_look: Duration,
    usage_at_look: u64,
}

#[derive(Default)]
struct Found {
    /// `None` until the inspector has read one of the run's processes.
    runtimes: Option<BTreeSet<ManagedRuntime>>,
    /// The processes that have been read, each with the order of its size: one that has doubled since
    /// may have loaded a runtime, or become another program.
    read: VecDeque<(u32, u32)>,
}

fn lock(found: &Mutex<Found>) -> MutexGuard<'_, Found> {
    found.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Needs {
    pub fn is_due(&self, usage: u64, now: Duration) -> bool {
        self.next_look <= now || usage > self.usage_at_look + self.usage_at_look / u64::from(PACE)
    }

    /// `began` is when the run did.
    pub fn look(
        &mut self,
        procfs: &Procfs,
        cgroup: &Cgroup,
        share: Share,
        usage: u64,
        [began, now]: [Duration; 2],
    ) {
        self.next_look = now + (now.saturating_sub(began) / PACE).min(LONGEST_WAIT);
        self.usage_at_look = usage;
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
            self.ask_for_runtime(share, (pid, bytes.checked_ilog2().unwrap_or(0)));
        }
        if let Some(stat) = cgroup.stat() {
            self.cache_in_use = self.cache_in_use.max(Some(mapped));
            self.add_cache(&stat);
        }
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

    fn ask_for_runtime(&self, share: Share, process: (u32, u32)) {
        if lock(&self.found).read.contains(&process) {
            return;
        }
        let found = self.found.clone();
        inspector::ask(share, &FindRuntime(process.0), move |runtime| {
            let mut found = lock(&found);
            found.runtimes.get_or_insert_default().extend(runtime);
            found.read.truncate(2 * MORE_PROCESSES);
            found.read.push_front(process);
        });
    }

    pub fn add_runtime(&self, runtime: ManagedRuntime) {
        let mut found = lock(&self.found);
        found.runtimes.get_or_insert_default().insert(runtime);
    }

    pub fn runtimes(&self) -> Option<BTreeSet<ManagedRuntime>> {
        lock(&self.found).runtimes.clone()
    }
}

/// The runtime of the process with this pid, if it has one. There is no answer if it can't be read.
#[derive(Serialize, Deserialize)]
pub struct FindRuntime(u32);

impl Question for FindRuntime {
    type Answer = Option<ManagedRuntime>;

    fn answer(self, reply: &mut Reply<Self::Answer>) -> Option<()> {
        let names = mapped_file_names(self.0).filter(|names| !names.is_empty())?;
        reply.send(&names.iter().find_map(|name| managed_runtime(name)))
    }
}

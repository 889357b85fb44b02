//! The one loop that finds and samples cgroups. It owns the search, each workload's quota of cgroups,
//! and the pace. Warnings, `usage` events, Slurm's jobs and `top` subscribe to it, and `run` reads a
//! `Gauge` of its own.

mod births;
mod gauge;
mod peak;
mod series;
mod subject;
mod thresholds;
mod trend;

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use self::births::{Births, FolderChange};
pub use self::gauge::{Gauge, Reading};
pub use self::peak::Peak;
pub use self::series::Series;
pub use self::subject::{ScopeId, Subject, read_node};
pub use self::thresholds::Thresholds;
pub use self::trend::{SPARKLINE_WIDTH, Trend};
use crate::host::{self, Cgroup, Hierarchy, Limits};
use crate::incident::QuotaKey;

pub const TICK: Duration = Duration::from_secs(1);
/// In the agent, each cgroup on the node adds this to the wait between searches, so that an idle node
/// costs the same whatever its size.
pub const AGENT_WAIT_PER_CGROUP: Duration = Duration::from_millis(25);
const LONGEST_WAIT: Duration = Duration::from_secs(30);
/// The pace slows until the watcher rests for this many times the CPU time that it uses.
const REST_PER_WORK: u32 = 20;
/// One workload can have this part of a subscriber's room. Whoever may make cgroups could otherwise
/// use up all of it.
const QUOTAS_PER_ROOM: usize = 8;

pub trait Subscriber: Send {
    /// The most cgroups that it follows.
    fn room(&self) -> usize;

    /// It is asked about every cgroup at every search. `path` is from the top of what is mounted.
    fn wants(&self, cgroup: &Cgroup, path: &str, limits: Limits) -> bool;

    /// Whether it must learn at once of a cgroup that is made in this one.
    fn expects_births_in(&self, _path: &str) -> bool {
        false
    }

    /// Takes a new reading, and returns how long to wait for the next.
    fn sample(&mut self, gauge: &Gauge, pace: Pace) -> Duration;

    /// Whether it also takes the readings that other subscribers have asked for.
    fn takes_every_reading(&self) -> bool {
        false
    }

    /// The cgroup is gone, or is no longer wanted.
    fn forget(&mut self, gauge: &Gauge);

    /// Comes after the samples of each round, and at least once a `TICK`.
    fn end_round(&mut self, _pace: Pace) {}

    /// Whether it needs a search and a sample of all its cgroups at once, as for a last report.
    fn needs_full_round(&self) -> bool {
        false
    }
}

/// The waits that keep the watcher's own cost low on this node.
#[derive(Clone, Copy)]
pub struct Pace {
    /// Between samples of a cgroup that changes.
    pub busy: Duration,
    /// Between searches, and between samples of a cgroup that stands still.
    pub quiet: Duration,
}

pub struct CgroupWatcher {
    hierarchy: Option<Hierarchy>,
    wait_per_cgroup: Duration,
    /// By id, so that a child comes after its parent.
    entries: BTreeMap<u64, WatchedCgroup>,
    /// How many cgroups each subscriber follows for each workload, and under `None` for all.
    counts: HashMap<(usize, Option<QuotaKey>), usize>,
    births: Option<Births>,
    /// The kernel counts ids up, so a cgroup with a higher one was made since the last search.
    highest_id: Option<u64>,
    next_search: Duration,
    pace: Pace,
}

struct WatchedCgroup {
    gauge: Gauge,
    /// When each subscriber, by its index, wants the next sample.
    due: BTreeMap<usize, Duration>,
}

impl CgroupWatcher {
    pub fn new(hierarchy: Option<Hierarchy>, wait_per_cgroup: Duration) -> Self {
        let births = Births::new();
        let births = births.inspect_err(|error| {
            log::warn!("brief Slurm jobs may be missed, for lack of inotify: {error}");
        });
        Self {
            hierarchy,
            wait_per_cgroup,
            entries: BTreeMap::new(),
            counts: HashMap::new(),
            births: births.ok(),
            highest_id: None,
            next_search: Duration::ZERO,
            pace: Pace {
                busy: TICK,
                quiet: TICK,
            },
        }
    }

    pub fn run(mut self, mut subscribers: Vec<Box<dyn Subscriber>>) -> ! {
        let mut subscribers: Vec<_> = subscribers.iter_mut().map(|it| &mut **it as _).collect();
        let (mut next_pace, mut cpu_before) = (Duration::ZERO, Duration::ZERO);
        loop {
            self.round(&mut subscribers);
            let (now, cpu) = (host::uptime(), host::thread_cpu_time());
            if now >= next_pace {
                let work = cpu.saturating_sub(std::mem::replace(&mut cpu_before, cpu));
                self.pace.busy = (work * REST_PER_WORK).clamp(TICK, 5 * TICK);
                next_pace = after(now, self.pace.busy);
            }
            let dues = self
                .entries
                .values()
                .flat_map(|entry| entry.due.values().copied());
            let wait = dues
                .fold(after(now, TICK).min(self.next_search), Duration::min)
                .saturating_sub(now);
            match &self.births {
                Some(births) => births.wait(wait),
                None => std::thread::sleep(wait),
            }
        }
    }

    /// The subscribers must be the same, in the same order, each time.
    pub fn round(&mut self, subscribers: &mut [&mut dyn Subscriber]) {
        self.take_births(subscribers);
        let now = host::uptime();
        if now >= self.next_search {
            self.search(subscribers);
            self.next_search = after(now, self.pace.quiet);
        }
        let mut gone = Vec::new();
        // Children first: of a container and its pod, the container's limit is the one people wrote.
        for (&id, WatchedCgroup { gauge, due }) in self.entries.iter_mut().rev() {
            if due.values().all(|&time| time > now) {
                continue;
            }
            if !gauge.read() {
                gone.extend(due.keys().map(|&index| (id, index)));
                continue;
            }
            for (&index, time) in due {
                if *time > now && !subscribers[index].takes_every_reading() {
                    continue;
                }
                let wait = subscribers[index].sample(gauge, self.pace);
                *time = after(
                    now,
                    if gauge.reading().is_some() {
                        wait
                    } else {
                        wait.min(TICK)
                    },
                );
            }
        }
        for (id, index) in gone {
            self.unsubscribe(id, index, subscribers[index]);
        }
        for (index, subscriber) in subscribers.iter_mut().enumerate() {
            subscriber.end_round(self.pace);
            if subscriber.needs_full_round() {
                let dues = self
                    .entries
                    .values_mut()
                    .filter_map(|it| it.due.get_mut(&index));
                (dues.chain([&mut self.next_search])).for_each(|due| *due = Duration::ZERO);
            }
        }
    }

    fn take_births(&mut self, subscribers: &mut [&mut dyn Subscriber]) {
        let is_v1 = self.hierarchy.as_ref().is_some_and(|it| it.top.is_v1);
        for change in self.births.as_mut().map(Births::take).unwrap_or_default() {
            match change {
                FolderChange::Made(folder)
                    if let Some(made) = Cgroup::open(folder.clone(), is_v1) =>
                {
                    made.walk(&mut |cgroup| self.visit(cgroup, true, subscribers));
                }
                FolderChange::Made(_) => {}
                FolderChange::Removed(folder) => {
                    let entries = self.entries.values_mut();
                    let removed = entries.filter(|it| it.gauge.cgroup.folder.starts_with(&folder));
                    let dues = removed.flat_map(|entry| entry.due.values_mut());
                    dues.for_each(|due| *due = Duration::ZERO);
                }
                FolderChange::Unknown => self.next_search = Duration::ZERO,
            }
        }
    }

    fn search(&mut self, subscribers: &mut [&mut dyn Subscriber]) {
        let (known, mut seen) = (self.highest_id, 0);
        if let Some(top) = self.hierarchy.as_ref().map(|it| it.top.clone()) {
            top.walk(&mut |cgroup| {
                (seen, self.highest_id) = (seen + 1, self.highest_id.max(Some(cgroup.id)));
                self.visit(cgroup, known.is_some_and(|id| cgroup.id > id), subscribers);
            });
        }
        self.pace.quiet = (self.wait_per_cgroup * seen).clamp(self.pace.busy, LONGEST_WAIT);
    }

    /// Asks each subscriber whether it wants the cgroup, whose limits may have changed.
    fn visit(&mut self, cgroup: &Cgroup, is_new: bool, subscribers: &mut [&mut dyn Subscriber]) {
        let top = self.hierarchy.as_ref().map(|it| &it.top.folder);
        let below = top.and_then(|top| cgroup.folder.strip_prefix(top).ok());
        let path = format!("/{}", below.unwrap_or(&cgroup.folder).display());
        if let Some(births) = &mut self.births
            && subscribers.iter().any(|it| it.expects_births_in(&path))
        {
            births.expect_in(cgroup);
        }
        let limits = cgroup.limits();
        for (index, subscriber) in subscribers.iter_mut().enumerate() {
            let entry = self.entries.get_mut(&cgroup.id);
            let is_followed = entry.is_some_and(|entry| {
                entry.gauge.limits = limits;
                entry.due.contains_key(&index)
            });
            match (is_followed, subscriber.wants(cgroup, &path, limits)) {
                // The limits of a cgroup that has just been removed read as none.
                (true, false) if cgroup.exists() => self.unsubscribe(cgroup.id, index, *subscriber),
                (false, true) if self.admit(index, &path, subscriber.room()) => {
                    let entry = self
                        .entries
                        .entry(cgroup.id)
                        .or_insert_with(|| WatchedCgroup {
                            gauge: Gauge::new(cgroup.clone(), path.clone(), limits, is_new),
                            due: BTreeMap::new(),
                        });
                    entry.due.insert(index, Duration::ZERO);
                }
                _ => {}
            }
        }
    }

    /// Counts one more cgroup for a subscriber, if there is room for it.
    fn admit(&mut self, index: usize, path: &str, room: usize) -> bool {
        let [own, all] = quotas(index, path);
        let count = |key| self.counts.get(key).copied().unwrap_or(0);
        let has_room = count(&own) < room / QUOTAS_PER_ROOM && count(&all) < room;
        for key in [own, all].into_iter().filter(|_| has_room) {
            *self.counts.entry(key).or_default() += 1;
        }
        has_room
    }

    fn unsubscribe(&mut self, id: u64, index: usize, subscriber: &mut dyn Subscriber) {
        let Some(entry) = self.entries.get_mut(&id) else {
            return;
        };
        subscriber.forget(&entry.gauge);
        entry.due.remove(&index);
        for key in quotas(index, &entry.gauge.path) {
            if let Some(count @ 2..) = self.counts.remove(&key) {
                self.counts.insert(key, count - 1);
            }
        }
        if entry.due.is_empty() {
            self.entries.remove(&id);
        }
    }
}

fn quotas(index: usize, path: &str) -> [(usize, Option<QuotaKey>); 2] {
    [(index, Some(QuotaKey::of_cgroup(path))), (index, None)]
}

/// A wait of a second or more ends at a whole second, so that many cgroups share one wake-up.
pub fn after(now: Duration, wait: Duration) -> Duration {
    match now + wait {
        end if wait >= TICK => Duration::from_secs(end.as_secs()),
        end => end,
    }
}

#[cfg(test)]
mod tests;

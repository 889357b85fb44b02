//! The node's containers, jobs and units, and when there is something to write of them.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use super::ended_runs::{EndedRuns, key_of};
use super::exits::Exits;
use super::needs::ProcessReader;
use super::watch::UsageWatch;
use crate::event::{Level, Usage};
use crate::host::{self, Procfs};
use crate::incident::{EndedCgroup, Exit};
use crate::inspector::KnownRuntimes;
use crate::pipeline::namer::Namer;
use crate::platforms::Platforms;
use crate::sources::contents::HeapWatches;
use crate::watcher::Gauge;

pub const MAX_WATCHES: usize = 2048;
/// Names can come this late: from the API server, or from a job's first process.
const NAMING_TIME: Duration = Duration::from_mins(1);

pub struct UsageReport {
    pub usages: Vec<Usage>,
    /// The runs that a workload had past its share of the history.
    pub dropped: u64,
}

pub struct UsageWatches {
    reader: ProcessReader,
    namer: Namer,
    by_id: HashMap<u64, UsageWatch>,
    /// Those that were sampled in this round.
    sampled: HashSet<u64>,
    ended_runs: EndedRuns,
    exits: Exits,
}

impl UsageWatches {
    pub fn new(
        procfs: &Procfs,
        platforms: Platforms,
        runtimes: KnownRuntimes,
        heaps: Option<HeapWatches>,
    ) -> Self {
        Self {
            reader: ProcessReader {
                procfs: procfs.clone(),
                sees_all: procfs.shows_all_processes(),
                runtimes,
                heaps,
            },
            namer: Namer::new(procfs, platforms),
            by_id: HashMap::new(),
            sampled: HashSet::new(),
            ended_runs: EndedRuns::default(),
            exits: Exits::default(),
        }
    }

    pub fn has(&self, id: u64) -> bool {
        self.by_id.contains_key(&id)
    }

    /// `None` for a cgroup that nobody sizes.
    pub fn level_of(&self, path: &str, limit: Option<u64>) -> Option<Level> {
        let place = self.namer.platforms.place(path);
        match (place.level?, place.workload.systemd) {
            (level @ (Level::Container | Level::SlurmJob), _) => Some(level),
            (Level::Unit, Some(systemd)) => {
                let kind = systemd.unit.rsplit('.').next();
                let is_systems =
                    systemd.manager_uid.is_none() && !systemd.unit.starts_with("user@");
                (kind == Some("service") && is_systems || limit.is_some()).then_some(Level::Unit)
            }
            _ => None,
        }
    }

    fn admit(&mut self, id: u64, path: &str, limit: Option<u64>, is_new: bool) {
        if !self.has(id)
            && let Some(level) = self.level_of(path, limit)
        {
            self.by_id
                .insert(id, UsageWatch::new(path.into(), level, is_new));
        }
    }

    pub fn sample(&mut self, gauge: &Gauge) {
        let id = gauge.cgroup.id;
        self.admit(id, &gauge.path, gauge.limits.max, gauge.is_new);
        if let Some(watch) = self.by_id.get_mut(&id) {
            watch.sample(gauge, &self.reader);
            watch.add_runtime(self.exits.runtime_in(&watch.path));
            self.sampled.insert(id);
        }
    }

    /// The cgroup was found gone. The probes may yet tell of its end.
    pub fn lose(&mut self, id: u64) {
        self.by_id.entry(id).and_modify(UsageWatch::lose);
    }

    /// Also for a cgroup that came and went between two searches.
    pub fn remove(&mut self, ended: &EndedCgroup) {
        if let Some(path) = ended
            .path
            .as_ref()
            .filter(|_| self.by_id.len() < MAX_WATCHES)
        {
            self.admit(ended.id, path, ended.limit_bytes, true);
        }
        // Now, since a unit that is restarted gets a new cgroup at the same path.
        let exits = (ended.path.as_ref()).map(|path| self.exits.take(path));
        if let Some(watch) = self.by_id.get_mut(&ended.id) {
            watch.remove(ended);
            watch.add_exits(exits.unwrap_or_default());
        }
    }

    pub fn note_exit(&mut self, exit: &Exit) {
        self.exits.add(&self.namer.platforms, exit);
    }

    /// The runs that have ended. All that the probes told before `settled` has been noted.
    pub fn take_ended(&mut self, settled: Duration) -> UsageReport {
        let (now, sampled) = (host::uptime(), std::mem::take(&mut self.sampled));
        if !sampled.is_empty() {
            let watched: HashSet<_> = self.by_id.values().map(|watch| &*watch.path).collect();
            self.exits
                .forget_unwatched(now, |path| watched.contains(path));
        }
        self.prepare(settled, |id, watch| {
            watch.has_ended_by(settled) || sampled.contains(&id) && now < watch.found + NAMING_TIME
        });
        let ended = self
            .by_id
            .values_mut()
            .filter(|watch| watch.has_ended_by(settled));
        let ended = ended.filter_map(UsageWatch::take_usage);
        let runs: Vec<_> = ended
            .filter_map(|run| self.ended_runs.add(run, host::uptime()))
            .collect();
        (self.by_id).retain(|_, watch| !watch.is_finished(settled));
        let peers: Vec<_> = runs
            .iter()
            .filter_map(|run| self.take_larger_peer(run))
            .collect();
        UsageReport {
            usages: runs.into_iter().chain(peers).collect(),
            dropped: self.ended_runs.count_dropped(),
        }
    }

    /// A few runs are enough for a size, so a larger one that goes on must be on record with it.
    fn take_larger_peer(&mut self, run: &Usage) -> Option<Usage> {
        let key = Some(key_of(run.workload.as_ref())?);
        let larger = (self.by_id.values_mut())
            .filter(|watch| watch.goes_on() && Some(watch.peak()) > run.peak_working_set_bytes);
        let peers = larger.filter(|watch| key_of(watch.names.workload.as_deref()) == key);
        peers.max_by_key(|watch| watch.peak())?.take_usage()
    }

    pub fn take_all(&mut self) -> UsageReport {
        self.prepare(Duration::MAX, |_, watch| watch.is_running());
        let running = self.by_id.values_mut().filter_map(UsageWatch::take_usage);
        UsageReport {
            usages: self
                .ended_runs
                .take_waiting(host::uptime())
                .chain(running)
                .collect(),
            dropped: self.ended_runs.count_dropped(),
        }
    }

    /// Tells the runs that have ended how they did, and improves the names of those that `need_name`.
    fn prepare(&mut self, settled: Duration, need_name: impl Fn(u64, &UsageWatch) -> bool) {
        for watch in self
            .by_id
            .values_mut()
            .filter(|it| it.lacks_ending(settled))
        {
            watch.add_exits(self.exits.take(&watch.path));
        }
        let wanted = self
            .by_id
            .iter_mut()
            .filter(|(id, watch)| need_name(**id, watch));
        (self.namer).name(wanted.map(|(_, watch)| (watch.path.as_str(), &mut watch.names)));
    }
}

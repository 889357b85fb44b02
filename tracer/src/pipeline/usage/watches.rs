//! Finds the node's containers, jobs and units, and says when there is something to write.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use super::ended_runs::{EndedRuns, key_of};
use super::exits::Exits;
use super::watch::Watch;
use crate::event::{Level, Usage};
use crate::host::{self, Cgroup, Hierarchy, Procfs};
use crate::incident::{EndedCgroup, Exit, Share};
use crate::pipeline::namer::Namer;
use crate::platforms::Platforms;

const MAX_WATCHES: usize = 2048;
/// Whoever may make cgroups could otherwise use up the watches of all the others.
const MAX_WATCHES_PER_SHARE: usize = 256;
/// Names can come this late: from the API server, or from a job's first process.
const NAMING_TIME: Duration = Duration::from_mins(1);

pub struct Report {
    pub usages: Vec<Usage>,
    /// The runs that a workload had past its share of the history.
    pub dropped: u64,
}

pub struct Watches {
    procfs: Procfs,
    hierarchy: Hierarchy,
    sees_all_processes: bool,
    namer: Namer,
    by_id: HashMap<u64, Watch>,
    ended_runs: EndedRuns,
    exits: Exits,
    /// How many cgroups the last search saw. `None` before the first.
    pub cgroups: Option<u32>,
    /// What the last search passed over for lack of room, and so is not new when it gets some.
    unwatched: HashSet<u64>,
}

impl Watches {
    pub fn new(hierarchy: Hierarchy, procfs: &Procfs, platforms: Platforms) -> Self {
        Self {
            procfs: procfs.clone(),
            hierarchy,
            sees_all_processes: procfs.shows_all_processes(),
            namer: Namer::new(procfs, platforms),
            by_id: HashMap::new(),
            ended_runs: EndedRuns::default(),
            exits: Exits::default(),
            cgroups: None,
            unwatched: HashSet::new(),
        }
    }

    pub fn sample(&mut self, now: Duration) {
        self.search(now);
        for watch in self.by_id.values_mut() {
            watch.sample(&self.procfs, now, self.sees_all_processes);
            if let Some(runtime) = self.exits.runtime_in(&watch.path) {
                watch.add_runtime(runtime);
            }
        }
        self.name(|watch| now < watch.found + NAMING_TIME);
        let watched: HashSet<_> = self.by_id.values().map(|watch| &*watch.path).collect();
        self.exits
            .forget_unwatched(now, |path| watched.contains(path));
    }

    fn search(&mut self, now: Duration) {
        let (mut seen, mut unwatched) = (0, HashSet::new());
        let mut by_share = HashMap::<Share, usize>::new();
        for watch in self.by_id.values() {
            *by_share.entry(Share::of_cgroup(&watch.path)).or_default() += 1;
        }
        self.hierarchy.top.walk(&mut |cgroup: &Cgroup| {
            seen += 1;
            if !self.by_id.contains_key(&cgroup.id)
                && let Some(path) = self.hierarchy.host_path(cgroup)
                && let Some(level) = level_of(&self.namer.platforms, &path, || cgroup.limits().max)
            {
                let of_share = by_share.entry(Share::of_cgroup(&path)).or_default();
                if *of_share >= MAX_WATCHES_PER_SHARE || self.by_id.len() >= MAX_WATCHES {
                    unwatched.insert(cgroup.id);
                    return;
                }
                *of_share += 1;
                let is_new = self.cgroups.is_some() && !self.unwatched.contains(&cgroup.id);
                let watch = Watch::new(Some(cgroup.clone()), path, level, is_new, now);
                self.by_id.insert(cgroup.id, watch);
            }
        });
        (self.cgroups, self.unwatched) = (Some(seen), unwatched);
    }

    /// Also for a cgroup that came and went between two searches.
    pub fn remove(&mut self, ended: &EndedCgroup) {
        if !self.by_id.contains_key(&ended.id)
            && self.by_id.len() < MAX_WATCHES
            && !self.unwatched.contains(&ended.id)
            && let Some(path) = &ended.path
            && let Some(level) = level_of(&self.namer.platforms, path, || ended.limit_bytes)
        {
            let watch = Watch::new(None, path.clone(), level, true, ended.at);
            self.by_id.insert(ended.id, watch);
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

    pub fn has_any_emptied(&self) -> bool {
        self.by_id.values().any(Watch::has_emptied)
    }

    fn add_exits_to_emptied_runs(&mut self) {
        for watch in self.by_id.values_mut().filter(|watch| watch.has_emptied()) {
            watch.add_exits(self.exits.take(&watch.path));
        }
    }

    /// The runs that have ended.
    pub fn take_ended(&mut self) -> Report {
        self.add_exits_to_emptied_runs();
        self.name(Watch::has_ended);
        let ended = self.by_id.values_mut().filter(|watch| watch.has_ended());
        let ended = ended.filter_map(Watch::take_usage);
        let runs: Vec<_> = ended
            .filter_map(|run| self.ended_runs.add(run, host::uptime()))
            .collect();
        (self.by_id).retain(|_, watch| !watch.is_finished());
        let peers: Vec<_> = runs
            .iter()
            .filter_map(|run| self.take_larger_peer(run))
            .collect();
        Report {
            usages: runs.into_iter().chain(peers).collect(),
            dropped: self.ended_runs.count_dropped(),
        }
    }

    /// A few runs are enough for a size, so a larger one that goes on must be on record with it.
    fn take_larger_peer(&mut self, run: &Usage) -> Option<Usage> {
        let key = Some(key_of(run.workload.as_ref())?);
        let larger = (self.by_id.values_mut())
            .filter(|watch| watch.is_running() && Some(watch.peak()) > run.peak_working_set_bytes);
        let peers = larger.filter(|watch| key_of(watch.names.workload.as_deref()) == key);
        peers.max_by_key(|watch| watch.peak())?.take_usage()
    }

    pub fn take_all(&mut self) -> Report {
        self.add_exits_to_emptied_runs();
        self.name(Watch::is_running);
        let running = self.by_id.values_mut().filter_map(Watch::take_usage);
        Report {
            usages: self
                .ended_runs
                .take_waiting(host::uptime())
                .chain(running)
                .collect(),
            dropped: self.ended_runs.count_dropped(),
        }
    }

    fn name(&mut self, is_wanted: impl Fn(&Watch) -> bool) {
        let wanted = self.by_id.values_mut().filter(|watch| is_wanted(watch));
        (self.namer).name(wanted.map(|watch| (watch.path.as_str(), &mut watch.names)));
    }
}

/// `None` for a cgroup that nobody sizes.
fn level_of(platforms: &Platforms, path: &str, limit: impl Fn() -> Option<u64>) -> Option<Level> {
    let place = platforms.place(path);
    match (place.level?, place.workload.systemd) {
        (level @ (Level::Container | Level::SlurmJob), _) => Some(level),
        (Level::Unit, Some(systemd)) => {
            let kind = systemd.unit.rsplit('.').next();
            let is_systems = systemd.manager_uid.is_none() && !systemd.unit.starts_with("user@");
            (kind == Some("service") && is_systems || limit().is_some()).then_some(Level::Unit)
        }
        _ => None,
    }
}

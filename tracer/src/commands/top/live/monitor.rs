//! Finds the node's workloads, names them and samples them. It only reads, and needs no root.

use std::collections::{BTreeMap, HashSet};
use std::iter;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};

use super::ended::{Ended, may_have_died};
use super::kills::RecentKills;
use super::row::{RowIdentity, Snapshot, name};
use super::watch::TopWatch;
use crate::event::{Level, Workload};
use crate::host::{self, Cgroup, Hierarchy, Host, Limits};
use crate::incident::CmdlinePolicy;
use crate::inspector::KnownRuntimes;
use crate::pipeline::Namer;
use crate::platforms::{Agent, Platforms};
use crate::sources::contents::{ContentsReader, HeapWatches};
use crate::watcher::{CgroupWatcher, Gauge, Pace, Subscriber, Thresholds};

/// Each cgroup on the node adds this to the wait between looks for new ones.
const WAIT_PER_CGROUP: Duration = Duration::from_millis(2);
/// The names of a pod's container or a job can come this late.
const NAMING_TIME: Duration = Duration::from_secs(30);
/// Past this many rows, the first sample is hurried, so as not to keep the first screen waiting.
const MANY_WATCHES: usize = 1000;

pub struct Monitor {
    pub host: Host,
    pub contents: Option<ContentsReader>,
    heaps: Option<HeapWatches>,
    watcher: CgroupWatcher,
    rows: Rows,
    /// They learn the names and owners of Slurm's jobs, and warn of nothing.
    of_platforms: Vec<Box<dyn Subscriber>>,
    kills: RecentKills,
    has_sampled: bool,
}

struct Rows {
    hierarchy: Hierarchy,
    namer: Namer,
    /// The cgroup of this process.
    own: Option<Cgroup>,
    watches: BTreeMap<u64, TopWatch>,
    ended: Ended,
}

impl Monitor {
    pub fn new(host: Host, history: PathBuf, reads_contents: bool) -> Result<Self> {
        let hierarchy = Hierarchy::find(&host.procfs).context(
            "no cgroups with the memory controller are mounted here, so there is nothing to show",
        )?;
        let namer = Namer::new(&host.procfs, Platforms::default());
        let agent = Agent {
            platforms: namer.platforms.clone(),
            node: host.node.clone(),
            procfs: host.procfs.clone(),
            policy: CmdlinePolicy::None,
            thresholds: Thresholds::default(),
            history_folder: None,
            history_max_age: Duration::ZERO,
            post: Arc::new(|_| {}),
        };
        let contents = reads_contents.then(|| ContentsReader::new(host.procfs.clone(), |_| false));
        Ok(Self {
            heaps: (contents.clone())
                .map(|it| HeapWatches::new(it, KnownRuntimes::default(), None)),
            contents,
            watcher: CgroupWatcher::new(Some(hierarchy.clone()), WAIT_PER_CGROUP),
            of_platforms: namer
                .trackers
                .iter()
                .filter_map(|it| it.subscriber(&agent))
                .collect(),
            rows: Rows {
                own: hierarchy.cgroup_of(&host.procfs, std::process::id()),
                hierarchy,
                namer,
                watches: BTreeMap::new(),
                ended: Ended::default(),
            },
            kills: RecentKills::follow(&host, history)?,
            has_sampled: false,
            host,
        })
    }

    pub fn sample(&mut self) {
        let mut subscribers: Vec<&mut dyn Subscriber> = vec![&mut self.rows];
        subscribers.extend(
            self.of_platforms
                .iter_mut()
                .map(|it| &mut **it as &mut dyn Subscriber),
        );
        self.watcher.round(&mut subscribers);
        // The first screen does not wait for a look at every process.
        if let Some(heaps) = self.heaps.as_ref().filter(|_| self.has_sampled) {
            heaps.follow(self.host.procfs.pids());
        }
        self.has_sampled = true;
    }

    pub fn snapshot(&self) -> Snapshot {
        let memory = self.host.procfs.node_memory();
        let available = memory.as_ref().map(|memory| memory.available);
        let watches = self.rows.watches.values();
        // A unit that holds jobs or containers, and has no limit, would only repeat their rows.
        let inner = watches
            .clone()
            .filter(|it| matches!(it.identity.level, Level::SlurmJob | Level::Container));
        let parents: HashSet<_> = inner
            .filter_map(|it| it.identity.cgroup.folder.parent())
            .collect();
        let is_repeat = |watch: &&TopWatch| {
            watch.identity.level == Level::Unit
                && watch.limits.lowest().is_none()
                && parents.contains(&*watch.identity.cgroup.folder)
        };
        let shown = watches.filter(|watch| !is_repeat(watch));
        let mut rows: Vec<_> = shown.filter_map(|watch| watch.row(available)).collect();
        rows.extend(self.rows.ended.rows(host::uptime(), &rows));
        self.kills.add_to(&mut rows);
        rows.retain(|row| !row.has_ended || may_have_died(row));
        for (folder, heap, left) in self.heaps.iter().flat_map(HeapWatches::filling) {
            let around =
                (rows.iter_mut()).filter(|row| folder.starts_with(&row.identity.cgroup.folder));
            for row in around.filter(|row| row.time_left.is_none_or(|time| left < time)) {
                (row.time_left, row.heap) = (Some(left), Some(heap.clone()));
            }
        }
        Snapshot {
            node: self.host.node.clone(),
            memory: memory.map(|memory| (memory.total, memory.available)),
            rows,
        }
    }
}

impl Subscriber for Rows {
    fn room(&self) -> usize {
        16_384
    }

    fn wants(&self, cgroup: &Cgroup, path: &str, limits: Limits) -> bool {
        self.level_of(cgroup, path, limits).is_some()
    }

    fn sample(&mut self, gauge: &Gauge, _: Pace) -> Duration {
        let (cgroup, is_crowded) = (&gauge.cgroup, self.watches.len() > MANY_WATCHES);
        if let Some(watch) = self.watches.get_mut(&cgroup.id) {
            watch.sample(gauge, false);
        } else if let Some(level) = self.level_of(cgroup, &gauge.path, gauge.limits) {
            let identity = RowIdentity {
                cgroup: cgroup.clone(),
                path: self.hierarchy.host_path(cgroup),
                level,
                name: String::new(),
                workload: None,
            };
            let watch = self
                .watches
                .entry(cgroup.id)
                .or_insert(TopWatch::new(identity, gauge));
            watch.sample(gauge, is_crowded);
        }
        Duration::ZERO
    }

    fn forget(&mut self, gauge: &Gauge) {
        let watch = self.watches.remove(&gauge.cgroup.id);
        if let Some(row) = watch.and_then(|watch| watch.row(None)) {
            self.ended.add(host::uptime(), row);
        }
    }

    fn end_round(&mut self, _: Pace) {
        self.name(host::uptime());
    }
}

impl Rows {
    /// `None` unless it is a workload, or has a limit that no workload's row already shows.
    fn level_of(&self, cgroup: &Cgroup, path: &str, limits: Limits) -> Option<Level> {
        if path == "/" {
            return (!self.hierarchy.is_whole()).then_some(Level::Container);
        }
        let place = self.namer.platforms.place(path);
        let (level, has_limit) = (
            place.level.unwrap_or(Level::Cgroup),
            limits.lowest().is_some(),
        );
        let is_shown = match level {
            Level::Container | Level::SlurmJob => true,
            Level::Unit => has_limit || !is_group_of_units(&place.workload),
            Level::Pod if has_limit => {
                let mut limited = 0;
                cgroup.walk(&mut |below| limited += u32::from(below.limits().max.is_some()));
                limited <= 1
            }
            Level::SlurmStep if has_limit => {
                let above = iter::successors(cgroup.parent(), Cgroup::parent);
                above.take(3).all(|above| above.limits().max != limits.max)
            }
            _ => has_limit,
        };
        is_shown.then_some(level)
    }

    fn name(&mut self, now: Duration) {
        // This also makes Slurm's tracker forget the jobs that have ended.
        for tracker in &mut self.namer.trackers {
            tracker.take_summaries(now);
        }
        let unsettled = self.watches.values_mut();
        (self.namer)
            .name(unsettled.filter_map(|watch| Some((&*watch.path, watch.names.as_mut()?))));
        for watch in self.watches.values_mut() {
            let Some(names) = watch.names.take() else {
                continue;
            };
            let may_improve = now < watch.found + NAMING_TIME
                && (names.workload.as_ref())
                    .is_some_and(|whose| whose.kubernetes.is_some() || whose.slurm.is_some());
            (watch.is_sandbox, watch.names) =
                (names.is_sandbox(), may_improve.then(|| names.clone()));

            let identity = Arc::make_mut(&mut watch.identity);
            let is_own = (self.own.as_ref())
                .is_some_and(|own| own.folder.starts_with(&identity.cgroup.folder));
            identity.name = match &*watch.path {
                "/" => "this container".into(),
                path => {
                    name(names.workload.as_deref(), &identity.level, path)
                        + if is_own { " *" } else { "" }
                }
            };
            identity.workload = names.workload;
        }
    }
}

fn is_group_of_units(workload: &Workload) -> bool {
    workload.systemd.as_ref().is_some_and(|systemd| {
        systemd.unit.starts_with("user@") || systemd.unit.rsplit('.').next() == Some("slice")
    })
}

//! Finds the node's workloads, names them and samples them. It only reads, and needs no root.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;
use std::{io, iter};

use anyhow::{Context, Result};

use super::kills::RecentKills;
use super::row::{Identity, Snapshot, name};
use super::watch::Watch;
use crate::event::{Level, Workload};
use crate::host::{self, Cgroup, Hierarchy, Host, Limits};
use crate::incident::CmdlinePolicy;
use crate::pipeline::Namer;
use crate::platforms::{Agent, Platforms};
use crate::sources::sampler::Thresholds;

/// Each cgroup on the node adds this to the wait between looks for new ones.
const WAIT_PER_CGROUP: Duration = Duration::from_millis(2);
/// The names of a pod's container or a job can come this late.
const NAMING_TIME: Duration = Duration::from_secs(30);
/// With more, whole samples would keep the first screen waiting.
const MANY_WATCHES: usize = 1000;
const MAX_WATCHES: usize = 16_384;

pub struct Monitor {
    pub host: Host,
    hierarchy: Hierarchy,
    namer: Namer,
    /// The cgroup of this process.
    own: Option<Cgroup>,
    watches: BTreeMap<u64, Watch>,
    kills: RecentKills,
    next_search: Duration,
}

impl Monitor {
    pub fn new() -> Result<Self> {
        let host = Host::new(None);
        let hierarchy = Hierarchy::find(&host.procfs).context(
            "no cgroups with the memory controller are mounted here, so there is nothing to show",
        )?;
        let mut namer = Namer::new(&host.procfs, Platforms::default());
        start_trackers(&mut namer, &host)?;
        Ok(Self {
            own: hierarchy.cgroup_of(&host.procfs, std::process::id()),
            kills: RecentKills::follow(&host)?,
            host,
            hierarchy,
            namer,
            watches: BTreeMap::new(),
            next_search: Duration::ZERO,
        })
    }

    pub fn sample(&mut self) {
        let (now, is_first) = (host::uptime(), self.next_search.is_zero());
        if now >= self.next_search {
            self.search(now);
        }
        self.name(now);
        if is_first && self.watches.len() > MANY_WATCHES {
            self.watches.values_mut().for_each(Watch::sample_quickly);
        } else {
            self.watches.retain(|_, watch| watch.sample());
        }
    }

    pub fn snapshot(&self) -> Snapshot {
        let memory = self.host.procfs.node_memory();
        let available = memory.as_ref().map(|memory| memory.available);
        let mut rows: Vec<_> = self
            .watches
            .values()
            .filter_map(|watch| watch.row(available))
            .collect();
        self.kills.add_to(&mut rows);
        Snapshot {
            node: self.host.node.clone(),
            memory: memory.map(|memory| (memory.total, memory.available)),
            rows,
        }
    }

    fn search(&mut self, now: Duration) {
        let (mut known, mut seen) = (std::mem::take(&mut self.watches), 0);
        let top = self.hierarchy.top.clone();
        top.walk(&mut |cgroup| {
            seen += 1;
            let below = cgroup
                .folder
                .strip_prefix(&top.folder)
                .unwrap_or(&cgroup.folder);
            let (path, limits) = (format!("/{}", below.display()), cgroup.limits());
            if self.watches.len() < MAX_WATCHES
                && let Some(level) = self.level_of(cgroup, &path, limits)
            {
                if matches!(level, Level::SlurmJob | Level::Container) {
                    self.drop_parent(cgroup);
                }
                let mut watch = known.remove(&cgroup.id).unwrap_or_else(|| {
                    let identity = Identity {
                        cgroup: cgroup.clone(),
                        path: self.hierarchy.host_path(cgroup),
                        level,
                        name: String::new(),
                        workload: None,
                    };
                    Watch::new(identity, path, limits, now)
                });
                watch.limits = limits;
                self.watches.insert(cgroup.id, watch);
            }
        });
        self.next_search = now + WAIT_PER_CGROUP * seen;
    }

    /// A unit that holds jobs or containers, and has no limit, would only repeat their rows.
    fn drop_parent(&mut self, cgroup: &Cgroup) {
        if let Some(parent) = cgroup.parent()
            && let Some(watch) = self.watches.get(&parent.id)
            && watch.identity.level == Level::Unit
            && watch.limits.lowest().is_none()
        {
            self.watches.remove(&parent.id);
        }
    }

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

/// They learn the names and owners of Slurm's jobs in the background, and warn of nothing.
fn start_trackers(namer: &mut Namer, host: &Host) -> io::Result<()> {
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
    (namer.trackers.iter_mut()).try_for_each(|tracker| tracker.watch(&agent))
}

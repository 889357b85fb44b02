//! Slow sampling of the node and of every cgroup that has a limit: the long timeline, the working
//! set, who grew, and the warnings.

mod alarms;
mod census;
mod command_lines;
mod history;
mod history_writer;
mod past;
mod series;
mod stuck;
mod subject;
mod watch;

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::time::Duration;

pub use self::alarms::Thresholds;
pub use self::history::{History, ScopeId};
pub use self::history_writer::{HistoryWriter, IsGo};
pub use self::series::Series;
pub use self::stuck::Aftermath;
pub use self::subject::Subject;
use self::watch::{Round, Watch};
use crate::event::{Constraint, Source, WarningKind};
use crate::host::{self, Hierarchy, Limits, Procfs};
use crate::incident::{Incident, Kind, Share};

const INTERVAL: Duration = Duration::from_secs(1);
/// Each cgroup on the node adds this to the wait between looks for new and quiet ones, so that an
/// idle node costs the same whatever its size.
const WAIT_PER_CGROUP: Duration = Duration::from_millis(25);
const LONGEST_WAIT: Duration = Duration::from_secs(30);
/// The sampler rests for this many times the CPU time that it used.
const REST_PER_WORK: u32 = 20;
const MAX_WATCHES: usize = 8192;
/// Whoever may make cgroups could otherwise use up the watches of all the others.
const MAX_WATCHES_PER_SHARE: usize = 1024;
/// How long the past of a removed cgroup waits for a kill that is still on its way.
const AFTERLIFE: Duration = Duration::from_secs(10);
/// Nested cgroups that warn within this time of each other, at one limit, have one trouble.
const SAME_TROUBLE: Duration = Duration::from_secs(15);

pub struct Sampler {
    procfs: Procfs,
    hierarchy: Option<Hierarchy>,
    history: History,
    aftermath: Aftermath,
    thresholds: Thresholds,
    node: Watch,
    /// By id, so that a child comes after its parent.
    cgroups: BTreeMap<u64, Watch>,
    removed: VecDeque<(Duration, u64)>,
    recent_warnings: Vec<Incident>,
    next_search: Duration,
    quiet_interval: Duration,
}

impl Sampler {
    pub fn new(
        procfs: Procfs,
        history: History,
        aftermath: Aftermath,
        thresholds: Thresholds,
    ) -> Self {
        Self {
            hierarchy: Hierarchy::find(&procfs),
            procfs,
            history,
            aftermath,
            thresholds,
            node: Watch::new(Subject::Node, Limits::default()),
            cgroups: BTreeMap::new(),
            removed: VecDeque::new(),
            recent_warnings: Vec::new(),
            next_search: Duration::ZERO,
            quiet_interval: INTERVAL,
        }
    }

    pub fn run(mut self, mut warn: impl FnMut(Incident)) -> ! {
        loop {
            let (started, cpu_before) = (host::uptime(), host::thread_cpu_time());
            self.round(started).into_iter().for_each(&mut warn);
            let work = host::thread_cpu_time().saturating_sub(cpu_before);
            let rest = (started + INTERVAL).saturating_sub(host::uptime());
            std::thread::sleep(rest.max((work * REST_PER_WORK).min(5 * INTERVAL)));
        }
    }

    fn round(&mut self, now: Duration) -> Vec<Incident> {
        if now >= self.next_search {
            self.search(now);
        }
        let round = Round {
            procfs: &self.procfs,
            history: &self.history,
            thresholds: &self.thresholds,
            started: now,
            intervals: (INTERVAL, self.quiet_interval),
        };
        let mut raised = Vec::new();
        let mut gone = Vec::new();
        // Children first: of a container and its pod, the container's limit is the one people wrote.
        for (&id, watch) in self
            .cgroups
            .iter_mut()
            .rev()
            .filter(|(_, watch)| watch.due <= now)
        {
            match watch.sample(&round) {
                Some(kinds) => raised.extend(kinds.into_iter().map(|kind| (Some(id), kind))),
                None => gone.push(id),
            }
        }
        raised.extend(
            self.node
                .sample(&round)
                .into_iter()
                .flatten()
                .map(|kind| (None, kind)),
        );
        self.retire(&gone, now);

        self.recent_warnings
            .retain(|warning| warning.uptime > now.checked_sub(SAME_TROUBLE));
        let mut warnings: Vec<_> = raised
            .into_iter()
            .filter_map(|(id, kind)| self.warning(id, kind))
            .collect();
        let stuck = self
            .aftermath
            .overdue(&self.procfs, now, self.thresholds.stuck_after);
        if self.thresholds.kinds.contains(&WarningKind::StuckVictim) {
            warnings.extend(stuck);
        }
        warnings
    }

    /// Finds the cgroups that have gained, changed or lost a limit.
    fn search(&mut self, now: Duration) {
        self.node.limits.max = self.procfs.node_memory().map(|memory| memory.total);
        let (mut seen, mut unlimited) = (0, Vec::new());
        let mut limited_by_share = HashMap::<Share, usize>::new();
        if let Some(hierarchy) = &self.hierarchy {
            hierarchy.top.walk(&mut |cgroup| {
                seen += 1;
                let limits = cgroup.limits();
                let path = cgroup
                    .folder
                    .strip_prefix(&hierarchy.top.folder)
                    .unwrap_or(&cgroup.folder);
                let limited = limited_by_share
                    .entry(Share::of_cgroup(&path.to_string_lossy()))
                    .or_default();
                *limited += usize::from(limits != Limits::default());
                let has_room =
                    self.cgroups.len() < MAX_WATCHES && *limited <= MAX_WATCHES_PER_SHARE;
                match self.cgroups.get_mut(&cgroup.id) {
                    Some(_) if limits == Limits::default() => unlimited.push(cgroup.id),
                    Some(watch) => watch.limits = limits,
                    None if limits != Limits::default() && has_room => {
                        self.cgroups.insert(
                            cgroup.id,
                            Watch::new(Subject::Cgroup(cgroup.clone()), limits),
                        );
                    }
                    None => {}
                }
            });
        }
        self.retire(&unlimited, now);
        self.quiet_interval = (WAIT_PER_CGROUP * seen).clamp(INTERVAL, LONGEST_WAIT);
        self.next_search = now + self.quiet_interval;
    }

    fn retire(&mut self, ids: &[u64], now: Duration) {
        for &id in ids {
            self.cgroups.remove(&id);
            self.removed.push_back((now + AFTERLIFE, id));
        }
        while let Some((_, id)) = self.removed.pop_front_if(|(until, _)| *until <= now) {
            if !self.cgroups.contains_key(&id) {
                self.history.forget(ScopeId::Cgroup(id));
            }
        }
    }

    fn warning(&mut self, cgroup_id: Option<u64>, kind: Kind) -> Option<Incident> {
        let watch = cgroup_id.map_or(Some(&self.node), |id| self.cgroups.get(&id))?;
        let reading = watch.last.as_ref()?;
        let mut incident = Incident::new(kind, Source::Sampler);
        incident.uptime = Some(reading.at);
        incident.cgroup_id = cgroup_id;
        let scope = &mut incident.scope;
        (scope.limit_bytes, scope.high_bytes) = (watch.limits.max, watch.limits.high);
        scope.usage_bytes = Some(reading.usage);
        scope.swap_usage_bytes = Some(reading.swap).filter(|&bytes| bytes > 0);
        scope.constraint = Some(cgroup_id.map_or(Constraint::Global, |_| Constraint::Memcg));
        if let (Subject::Cgroup(cgroup), Some(hierarchy)) = (&watch.subject, &self.hierarchy) {
            scope.cgroup = hierarchy.host_path(cgroup);
        }
        if self
            .recent_warnings
            .iter()
            .any(|earlier| is_same_trouble(earlier, &incident))
        {
            return None;
        }
        self.recent_warnings.push(incident.clone());

        watch
            .subject
            .add_consumers(&self.procfs, self.hierarchy.as_ref(), &mut incident);
        Some(incident)
    }
}

fn is_same_trouble(one: &Incident, other: &Incident) -> bool {
    let paths = one.scope.cgroup.as_ref().zip(other.scope.cgroup.as_ref());
    let contains = |outer: &str, inner: &str| {
        inner
            .strip_prefix(outer)
            .is_some_and(|rest| rest.starts_with('/'))
    };
    std::mem::discriminant(&one.kind) == std::mem::discriminant(&other.kind)
        && one.scope.limit_bytes == other.scope.limit_bytes
        && paths.is_some_and(|(a, b)| contains(a, b) || contains(b, a))
}

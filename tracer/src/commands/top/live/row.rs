//! One workload at one moment, as a line of the table and as an event.

use std::cmp::Ordering;
use std::sync::Arc;
use std::time::Duration;

use crate::commands::top::table::{Cells, Rank};
use crate::event::{HeapUse, Level, Scope, Usage, Workload};
use crate::format::{Harmless, Size, millis, span, whole, workload_name};
use crate::host::{Cgroup, Limits};
use crate::watcher::SPARKLINE_WIDTH;

#[derive(Clone, Default)]
pub struct Snapshot {
    pub node: String,
    /// The node's RAM, and how much of it is available.
    pub memory: Option<(u64, u64)>,
    pub rows: Vec<Row>,
}

/// What seldom changes.
#[derive(Clone)]
pub struct RowIdentity {
    pub cgroup: Cgroup,
    /// From the host's root, if that is mounted.
    pub path: Option<String>,
    pub level: Level,
    /// Safe on a terminal.
    pub name: String,
    pub workload: Option<Box<Workload>>,
}

#[derive(Clone)]
pub struct Row {
    pub identity: Arc<RowIdentity>,
    pub limits: Limits,
    pub usage: u64,
    pub working_set: u64,
    /// In bytes a second.
    pub growth: Option<f64>,
    /// Until its limit, or without one until the node is full.
    pub time_left: Option<Duration>,
    /// The heap whose own limit comes first, if one does. `time_left` is then until that.
    pub heap: Option<HeapUse>,
    pub sparkline: [char; SPARKLINE_WIDTH],
    /// The percentage of the last 10 s in which some of its tasks waited for memory.
    pub pressure: Option<f32>,
    /// `None` until they have been counted.
    pub kills: Option<u64>,
    /// Its cgroup is gone, and the figures are the last that were seen.
    pub has_ended: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Order {
    #[default]
    TimeLeft,
    Fullness,
    Used,
    Growth,
    Pressure,
    Kills,
    Name,
}

impl Row {
    pub fn limit(&self) -> Option<u64> {
        self.limits.max.or(self.limits.high)
    }

    pub fn fullness(&self) -> Option<f64> {
        Some(self.working_set as f64 / self.limit()?.max(1) as f64)
    }

    /// Its place in the default order.
    pub fn rank(&self) -> Rank {
        let left = self.time_left.map_or(u64::MAX, millis);
        let fullness = self.fullness().map(|share| whole(1e6 * share));
        let free = fullness.map_or(i64::MAX, |it| 1_000_000i64.saturating_sub_unsigned(it));
        (
            if self.has_ended { 0 } else { left },
            free,
            !self.working_set,
        )
    }

    pub fn cells(&self) -> Cells {
        let or_dash = |text: Option<String>| text.unwrap_or_else(|| "-".into());
        [
            short(self.working_set),
            or_dash(self.limit().map(short)),
            or_dash(
                self.fullness()
                    .map(|share| format!("{:.0}%", 100.0 * share)),
            ),
            self.sparkline.iter().collect(),
            or_dash(self.growth.map(|rate| format!("+{}/s", short(whole(rate))))),
            or_dash((self.has_ended.then(|| "ended".into())).or(self.time_left.map(span))),
            or_dash(self.pressure.map(|percent| format!("{percent:.0}%"))),
            or_dash(self.kills.map(|kills| kills.to_string())),
        ]
    }

    pub fn to_usage(&self) -> Usage {
        let time_left = self
            .time_left
            .filter(|_| self.limit().is_some() || self.heap.is_some());
        Usage {
            scope: Scope {
                level: Some(self.identity.level.clone()),
                cgroup: self.identity.path.clone(),
                limit_bytes: self.limits.max,
                high_bytes: self.limits.high,
                usage_bytes: Some(self.usage),
                ..Scope::default()
            },
            workload: self.identity.workload.as_deref().cloned(),
            working_set_bytes: Some(self.working_set),
            time_to_limit_ms: time_left.map(millis),
            heap: self.heap.clone(),
            ..Usage::default()
        }
    }
}

impl Order {
    pub fn sort(self, rows: &mut [Row]) {
        let most = |one: Option<f64>, other: Option<f64>| {
            other.unwrap_or(-1.0).total_cmp(&one.unwrap_or(-1.0))
        };
        rows.sort_by(|one, other| {
            let first = match self {
                Self::TimeLeft => one.rank().cmp(&other.rank()),
                Self::Fullness => Ordering::Equal,
                Self::Used => other.working_set.cmp(&one.working_set),
                Self::Growth => most(one.growth, other.growth),
                Self::Pressure => most(one.pressure.map(f64::from), other.pressure.map(f64::from)),
                Self::Kills => other.kills.cmp(&one.kills),
                Self::Name => one.identity.name.cmp(&other.identity.name),
            };
            (first.then_with(|| most(one.fullness(), other.fullness())))
                .then_with(|| other.working_set.cmp(&one.working_set))
                .then_with(|| one.identity.cgroup.id.cmp(&other.identity.cgroup.id))
        });
    }

    pub fn next(self) -> Self {
        match self {
            Self::TimeLeft => Self::Fullness,
            Self::Fullness => Self::Used,
            Self::Used => Self::Growth,
            Self::Growth => Self::Pressure,
            Self::Pressure => Self::Kills,
            Self::Kills => Self::Name,
            Self::Name => Self::TimeLeft,
        }
    }

    pub fn column(self) -> &'static str {
        match self {
            Self::TimeLeft => "LEFT",
            Self::Fullness => "FULL",
            Self::Used => "USED",
            Self::Growth => "GROWTH",
            Self::Pressure => "PSI",
            Self::Kills => "KILLS",
            Self::Name => "WORKLOAD",
        }
    }
}

/// `310M`, `1.6G`.
fn short(bytes: u64) -> String {
    Size(bytes).to_string().replace("iB", "").replace(' ', "")
}

/// `shop/api-9w5p5 app`, `job 42 train (ana)`, `db.service`, or else the cgroup's path.
pub fn name(workload: Option<&Workload>, level: &Level, path: &str) -> String {
    let name = workload.and_then(|workload| match level {
        Level::Container | Level::Pod => {
            let name = workload_name(workload)?;
            let container = workload
                .kubernetes
                .as_ref()
                .and_then(|pod| pod.container.as_ref());
            Some(match container {
                Some(container) => format!("{} {container}", name.trim_start_matches("pod ")),
                None => name,
            })
        }
        Level::SlurmJob | Level::SlurmStep => {
            let job = workload.slurm.as_ref()?;
            let step = job.step.as_ref().map(|step| format!(".{step}"));
            let name = job.job_name.as_ref().map(|name| format!(" {name}"));
            let user = job.user.as_ref().map(|user| format!(" ({user})"));
            let details: String = [step, name, user].into_iter().flatten().collect();
            Some(format!("job {}{details}", job.typed_id()))
        }
        Level::Unit => {
            let systemd = workload.systemd.as_ref()?;
            let owner = systemd.manager_uid.map(|uid| format!(" (uid {uid})"));
            Some(format!("{}{}", systemd.unit, owner.unwrap_or_default()))
        }
        _ => None,
    });
    Harmless(name.as_deref().unwrap_or(path)).to_string()
}

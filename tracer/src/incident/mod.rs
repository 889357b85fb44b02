//! What the stages share. It is private: only `publish` turns it into a public event, so what a
//! diagnosis needs never has to become a public field.

mod background;
mod command_line;
mod container;
mod curve;
mod ended;
mod job;
mod manifest;
mod node;
mod observed;
mod own_limit;
mod pod;
mod process;
mod programs;
mod publish;
mod quota_key;
mod ray;
mod refusal;
mod runtimes;
mod secrets;
mod settings;
mod shape;
mod size;
mod tenant;

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

pub use self::background::{Background, EarlierKill, EarlierKills, HigherLimit};
pub use self::command_line::{CommandLine, Environment};
pub use self::container::{ContainerMaker, ContainerSetup, SwapAllowance};
pub use self::curve::{Curve, Growth, Rise};
pub use self::ended::{EndedCgroup, Exit, JobSummary, LastWords, LastWordsWanted, Parent};
pub use self::job::*;
pub use self::node::{NodeState, PageRequest, Zones};
pub use self::observed::{Input, Observed, Pace, Progress};
pub use self::own_limit::{HeapFailure, OwnLimit};
pub use self::pod::*;
pub use self::process::{Process, Signalled};
pub use self::programs::script_among;
pub use self::publish::CmdlinePolicy;
pub use self::quota_key::QuotaKey;
pub use self::ray::RayNode;
pub use self::refusal::{Refusal, Refused, Resource};
pub use self::runtimes::*;
pub use self::secrets::masked;
pub use self::settings::{FileLine, GivenSetting, Meaning};
pub use self::shape::{Pattern, Shape};
pub use self::size::{MAX_KILL_BYTES, SHORT_CMDLINE_BYTES, TOP_CONSUMERS};
use crate::event::{
    Allocations, Contents, Diagnosis, KillerKind, Memory, Origin, Point, Scope, Source,
    WarningKind, Workload,
};

/// The most processes of a scope that an incident carries.
pub const MAX_CONSUMERS: usize = 256;
/// The most victims that an event lists.
pub const MAX_VICTIMS: usize = 4096;

/// A process is new if its workload is this many times as old.
const NEW_HOLDER_RATIO: u32 = 4;

/// How the name of the cgroup that `oomwhy run` makes begins.
pub const RUN_CGROUP_PREFIX: &str = "oomwhy-run-";

/// Whether the limit is that of `oomwhy run --memory-max`.
pub fn is_run(scope: &Scope) -> bool {
    let name = (scope.cgroup.as_ref()).and_then(|path| path.rsplit('/').next());
    name.is_some_and(|name| name.starts_with(RUN_CGROUP_PREFIX))
}

/// A kill, a signal or a warning on its way through the stages, each of which adds what it knows.
/// It serialises with all that the diagnosis reads, so that a live run can be replayed in a unit test.
#[skip_serializing_none]
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Incident {
    pub kind: Kind,
    pub source: Source,
    pub origin: Origin,
    /// It happened while no agent was running.
    pub is_recovered: bool,
    /// When it happened, on the clock that starts at boot.
    pub uptime: Option<Duration>,
    /// The uptime by which its event should be out, with whatever is known by then.
    #[serde(skip)]
    pub due: Option<Duration>,
    pub scope: Scope,
    /// The kernel's id for `scope.cgroup`, which is its directory's inode number.
    pub cgroup_id: Option<u64>,
    /// The owner of the limit.
    pub workload: Option<Workload>,
    /// The pod that has the limit.
    pub pod: Option<Arc<Pod>>,
    /// The container that has the limit, if it is Docker's or Podman's.
    pub container: Option<Arc<ContainerSetup>>,
    /// The job that has the limit.
    pub job: Option<Arc<Job>>,
    /// When the limit is a node's, and Slurm runs jobs on it.
    pub job_limits: Option<JobLimits>,
    /// The chosen one first.
    pub victims: Vec<Process>,
    /// How many more victims there were than there is room for.
    pub victims_omitted: u64,
    pub trigger: Option<Process>,
    /// Who sent the signal, if a process did.
    pub sender: Option<Process>,
    /// The usage above which the sender kills.
    pub threshold_bytes: Option<u64>,
    /// The processes in the scope, largest first.
    pub consumers: Vec<Process>,
    /// Set when every process in the scope was seen: the anonymous memory of them all, also of
    /// those too small to be among the `consumers`.
    pub process_anon_bytes: Option<u64>,
    pub memory: Option<Memory>,
    /// What the kernel's report or /proc says of the whole node.
    pub node: Option<Box<NodeState>>,
    /// Oldest first.
    pub timeline: Vec<Point>,
    #[serde(default)]
    pub background: Background,
    /// For a `Failure` that the probes saw.
    pub refusal: Option<Refusal>,
    /// Set when it is about a runtime's limit on its own heap, and not about the scope's.
    pub own_limit: Option<Box<OwnLimit>>,
    pub reported: Option<Reported>,
    pub allocations: Option<Allocations>,
    pub contents: Option<Contents>,
    #[serde(skip)]
    pub diagnosis: Option<Diagnosis>,
}

/// What a program's own message says of its runtime.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Reported {
    /// A file of the runtime, as its row names it.
    pub program: String,
    /// What its heap held when that reached its own limit.
    pub heap_bytes: Option<u64>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Kind {
    Kill(KillerKind),
    /// The kernel killed because an operator asked it to, with sysrq-f.
    ForcedKill,
    /// A signal that is not known to be for memory.
    Signal {
        /// It is from raylet, whose log could not be read.
        may_be_for_memory: bool,
    },
    NearLimit,
    Forecast {
        time_to_limit: Duration,
    },
    Stalled(Stall),
    StuckVictim {
        since_kill: Duration,
    },
    /// Something failed for lack of memory, and nothing was killed for it.
    Failure(WarningKind),
}

impl Kind {
    /// A SIGKILL that nothing explains.
    pub const SIGKILL: Self = Self::Signal {
        may_be_for_memory: true,
    };
}

/// Why a cgroup makes no progress though nothing is killed.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Stall {
    /// At its limit, it keeps rereading the pages that it has just evicted.
    Thrashing,
    /// Above `memory.high`, the kernel puts it to sleep.
    Throttled,
    /// At its limit with cgroup v1's `oom_kill_disable`.
    Frozen,
    /// One of a job's processes was killed, and the others do nothing.
    Idle { since_kill: Duration },
}

impl Incident {
    pub fn new(kind: Kind, source: Source) -> Self {
        Self {
            kind,
            source,
            origin: Origin::default(),
            is_recovered: false,
            uptime: None,
            due: None,
            scope: Scope::default(),
            cgroup_id: None,
            workload: None,
            pod: None,
            container: None,
            job: None,
            job_limits: None,
            victims: Vec::new(),
            victims_omitted: 0,
            trigger: None,
            sender: None,
            threshold_bytes: None,
            consumers: Vec::new(),
            process_anon_bytes: None,
            memory: None,
            node: None,
            timeline: Vec::new(),
            background: Background::default(),
            refusal: None,
            own_limit: None,
            reported: None,
            allocations: None,
            contents: None,
            diagnosis: None,
        }
    }

    /// How long a stage may wait for an inspector. Even an event that is overdue has time for
    /// answers that come at once.
    pub fn time_left(&self, now: Duration) -> Duration {
        const SHORTEST_WAIT: Duration = Duration::from_millis(50);
        let due = self.due.unwrap_or(Duration::MAX);
        due.saturating_sub(now).max(SHORTEST_WAIT)
    }

    pub fn is_kill(&self) -> bool {
        matches!(self.kind, Kind::Kill(_) | Kind::ForcedKill)
    }

    /// Whether it is a kill for memory, or a SIGKILL that may have been one.
    pub fn may_be_oom_kill(&self) -> bool {
        matches!(self.kind, Kind::Kill(_)) || self.kind == Kind::SIGKILL
    }

    pub fn is_signal(&self) -> bool {
        matches!(self.kind, Kind::Signal { .. })
    }

    pub fn processes(&self) -> impl Iterator<Item = &Process> {
        self.victims
            .iter()
            .chain(&self.trigger)
            .chain(&self.sender)
            .chain(&self.consumers)
    }

    pub fn processes_mut(&mut self) -> impl Iterator<Item = &mut Process> {
        self.victims
            .iter_mut()
            .chain(&mut self.trigger)
            .chain(&mut self.sender)
            .chain(&mut self.consumers)
    }

    /// The limit that it is up against.
    pub fn ceiling(&self) -> Option<u64> {
        let (max, high) = (self.scope.limit_bytes, self.scope.high_bytes);
        match self.kind {
            Kind::Stalled(_) => max.into_iter().chain(high).min(),
            _ => max.or(high),
        }
    }

    /// The working set, with what went to swap, for as far back as is known.
    pub fn whole_curve(&self) -> Option<Curve> {
        let mut swap = self.background.swap.clone();
        if !swap.is_empty() {
            swap.extend(self.scope.swap_usage_bytes.map(|bytes| (0, bytes)));
        }
        Some(Curve::new(&self.timeline, self.ceiling()?).plus(&swap))
    }

    /// What came before the birth of a process that holds half of the limit, such as the earlier
    /// rounds of a crash loop, is no part of its story. Nor is what came before the workload's.
    pub fn curve(&self) -> Option<Curve> {
        let curve = self.whole_curve()?;
        Some(match self.holder_age() {
            Some(age) => curve.since(age),
            None => curve.since_filling(self.workload_age()),
        })
    }

    pub fn shape(&self) -> Option<Shape> {
        let ages = self.holder_age().zip(self.workload_age());
        let context = shape::Context {
            has_new_holder: ages.is_some_and(|(holder, all)| holder < all / NEW_HOLDER_RATIO),
            bytes_taken_idly: self.bytes_taken_idly(),
        };
        Shape::of(&self.curve()?, context)
    }

    /// `None` if the largest process only stood by, since its waiting then says nothing of the rise.
    fn bytes_taken_idly(&self) -> Option<u64> {
        let largest = self.consumers.first().or(self.victims.first())?;
        let pace = largest.observed.as_ref()?.pace.filter(|it| !it.is_busy)?;
        let taken = largest.heap_bytes().saturating_sub(pace.since_bytes);
        let young = largest.facts.age_ms.unwrap_or(0) / u64::from(NEW_HOLDER_RATIO);
        let newcomers =
            (self.consumers.iter()).filter(|it| it.facts.age_ms.is_some_and(|age| age < young));
        let of_newcomers = newcomers
            .map(Process::heap_bytes)
            .fold(0, u64::saturating_add);
        (taken > largest.heap_bytes() / 100 && of_newcomers < self.ceiling()? / 4).then_some(taken)
    }

    fn holder_age(&self) -> Option<Duration> {
        let half = self.ceiling()? / 2;
        let large = self.consumers.iter().chain(self.victims.first());
        let large = large.filter(|process| process.facts.footprint() >= Some(half));
        // A fork of a large process is large from its birth, with pages that it never took.
        let holders = large
            .clone()
            .filter(|process| !large.clone().any(|parent| process.is_forked_from(parent)));
        holders
            .filter_map(|process| process.facts.age_ms)
            .min()
            .map(Duration::from_millis)
    }

    /// How long the workload has run. Workers come and go, so take the oldest among the largest
    /// process, its siblings and parent, and any other large process.
    fn workload_age(&self) -> Option<Duration> {
        let largest = self.consumers.first().or(self.victims.first())?;
        let notable = self.ceiling()? / 8;
        let belongs = |process: &&Process| {
            let is_kin =
                process.facts.comm == largest.facts.comm || process.facts.pid == largest.parent_pid;
            is_kin && !process.is_launcher() || process.facts.footprint() >= Some(notable)
        };
        let ages = self
            .consumers
            .iter()
            .filter(belongs)
            .filter_map(|process| process.facts.age_ms);
        Some(Duration::from_millis(
            ages.fold(largest.facts.age_ms?, u64::max),
        ))
    }

    pub fn sort_consumers(&mut self) {
        self.consumers
            .sort_by_key(|process| std::cmp::Reverse(process.facts.footprint()));
    }
}

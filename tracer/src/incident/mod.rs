//! What the stages share. It is private: only `publish` turns it into a public event, so what a
//! diagnosis needs never has to become a public field.

mod command_line;
mod curve;
mod job;
mod pod;
mod publish;
mod ray;
mod secrets;
mod tenant;

use std::sync::Arc;
use std::time::Duration;

pub use self::command_line::{CommandLine, Environment};
pub use self::curve::{Curve, Growth, Rise};
pub use self::job::*;
pub use self::pod::*;
pub use self::publish::CmdlinePolicy;
pub use self::ray::RayNode;
use crate::event::{self, Diagnosis, KillerKind, Memory, Origin, Point, Scope, Source, Workload};

/// The most processes of a scope that an incident carries.
pub const MAX_CONSUMERS: usize = 256;

/// How the name of the cgroup that `oomwhy run` makes begins.
pub const RUN_CGROUP_PREFIX: &str = "oomwhy-run-";

/// A kill, a signal or a warning on its way through the stages, each of which adds what it knows.
#[derive(Debug, Clone, PartialEq)]
pub struct Incident {
    pub kind: Kind,
    pub source: Source,
    pub origin: Origin,
    /// It happened while no agent was running.
    pub is_recovered: bool,
    /// When it happened, on the clock that starts at boot.
    pub uptime: Option<Duration>,
    pub scope: Scope,
    /// The kernel's id for `scope.cgroup`, which is its directory's inode number.
    pub cgroup_id: Option<u64>,
    /// The owner of the limit.
    pub workload: Option<Workload>,
    /// The pod that has the limit.
    pub pod: Option<Arc<Pod>>,
    /// The job that has the limit.
    pub job: Option<Arc<Job>>,
    /// When the limit is a node's, and Slurm runs jobs on it.
    pub job_limits: Option<JobLimits>,
    /// The chosen one first.
    pub victims: Vec<Process>,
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
    /// Oldest first.
    pub timeline: Vec<Point>,
    pub diagnosis: Option<Diagnosis>,
}

#[derive(Debug, Clone, PartialEq)]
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
}

/// Why a cgroup makes no progress though nothing is killed.
#[derive(Debug, Clone, Copy, PartialEq)]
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
            scope: Scope::default(),
            cgroup_id: None,
            workload: None,
            pod: None,
            job: None,
            job_limits: None,
            victims: Vec::new(),
            trigger: None,
            sender: None,
            threshold_bytes: None,
            consumers: Vec::new(),
            process_anon_bytes: None,
            memory: None,
            timeline: Vec::new(),
            diagnosis: None,
        }
    }

    pub fn is_kill(&self) -> bool {
        matches!(self.kind, Kind::Kill(_) | Kind::ForcedKill)
    }

    pub fn is_signal(&self) -> bool {
        matches!(self.kind, Kind::Signal { .. })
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

    /// The curve of the working set. What came before the birth of a process that holds half of
    /// the limit, such as the earlier rounds of a crash loop, is no part of its story.
    pub fn curve(&self) -> Option<Curve> {
        let limit = self.ceiling()?;
        let curve = Curve::new(&self.timeline, limit);
        let large = (self.consumers.iter().chain(self.victims.first()))
            .filter(|it| it.facts.footprint() >= Some(limit / 2));
        let youngest = large.filter_map(|it| it.facts.age_ms).min();
        Some(match youngest {
            Some(age_ms) => curve.since(Duration::from_millis(age_ms)),
            None => curve,
        })
    }

    pub fn sort_consumers(&mut self) {
        self.consumers
            .sort_by_key(|process| std::cmp::Reverse(process.facts.footprint()));
    }
}

/// A process, with what must not be published as it is.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Process {
    /// What the event will say. Its `cmdline` stays empty until `publish` has applied the policy.
    pub facts: event::Process,
    /// When it started, on the clock that starts at boot. Pids are reused; with this they are not.
    pub started: Option<Duration>,
    pub parent_pid: Option<u32>,
    pub command_line: Option<CommandLine>,
    /// `None` when it could not be read whole, so that a missing variable proves nothing.
    pub environment: Option<Environment>,
    /// The outermost pod in its cgroup's path, which is the one to tell.
    pub pod: Option<Arc<Pod>>,
    /// Its job, if Slurm itself made that job's cgroup.
    pub job: Option<Arc<Job>>,
    /// Its executable was seen to be built by Go.
    pub is_go: bool,
    /// What a `sender` did to it.
    pub signalled: Option<Signalled>,
    /// The Ray node that it is a worker of.
    pub ray_node: Option<Arc<RayNode>>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Signalled {
    /// Or else only SIGTERM.
    pub with_sigkill: bool,
    pub by_ancestor: bool,
}

impl From<event::Process> for Process {
    fn from(facts: event::Process) -> Self {
        Self {
            facts,
            ..Self::default()
        }
    }
}

impl Process {
    pub fn arguments(&self) -> &[String] {
        self.command_line
            .as_ref()
            .map_or(&[], |line| &line.arguments)
    }

    /// The file name of its program.
    pub fn program(&self) -> Option<&str> {
        let path = self.arguments().first().or(self.facts.comm.as_ref())?;
        path.rsplit('/').next()
    }

    /// Tells it from every other process of this boot.
    pub fn id(&self) -> Option<(u32, Duration)> {
        self.facts.pid.zip(self.started)
    }

    pub fn ray(&self) -> Option<&event::Ray> {
        self.facts.workload.as_ref()?.ray.as_ref()
    }

    pub fn variable(&self, name: &str) -> Option<&str> {
        self.environment.as_ref()?.get(name)
    }
}

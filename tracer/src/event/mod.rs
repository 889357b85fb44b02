//! The public contract: one JSON object a line.
//!
//! Later releases only add to it. A field whose value is unknown is left out, and the doc
//! comments here are the descriptions in `oomwhy schema`.

mod allocations;
mod arguments;
mod contents;
mod diagnosis;
mod id;
mod memory;
mod names;
mod open_enum;
mod process;
mod recurring_key;
mod refill;
mod schema;
mod usage;
mod workload;
mod workload_key;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

pub use self::allocations::*;
pub use self::arguments::Arguments;
pub use self::contents::*;
pub use self::diagnosis::*;
pub use self::id::derive_id;
pub use self::memory::*;
pub use self::names::{process_name, scope_name, workload_name};
use self::open_enum::open_enum;
pub use self::process::Process;
pub use self::recurring_key::RecurringKey;
pub use self::schema::schema;
pub use self::usage::*;
pub use self::workload::*;
pub use self::workload_key::WorkloadKey;

pub const SCHEMA_VERSION: u32 = 1;

/// One line of oomwhy's JSON output.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Event {
    /// The version of this contract.
    pub schema: u32,
    /// Unique in a fleet. Reading the same input again gives the same id.
    pub id: String,
    #[serde(flatten)]
    pub origin: Origin,
    pub source: Source,
    #[serde(flatten)]
    #[schemars(skip)]
    pub body: Body,
}

impl Event {
    /// An event whose id covers all that it says.
    pub fn new(origin: Origin, source: Source, body: Body) -> Self {
        Self {
            schema: SCHEMA_VERSION,
            id: derive_id(&(&origin, &source, &body)),
            origin,
            source,
            body,
        }
    }
}

/// When and where. A pasted log may say none of it.
#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Origin {
    /// RFC 3339, in UTC.
    pub time: Option<Timestamp>,
    /// In place of `time`, when a log gives no year or no zone: the time in the log's own words.
    pub log_time: Option<String>,
    /// The machine's name.
    pub node: Option<String>,
    /// The kernel's random id for this boot.
    pub boot_id: Option<String>,
}

open_enum! {
    /// What the event was learned from.
    Source {
        Ebpf = "ebpf",
        KernelLog = "kernel_log",
        Sampler = "sampler",
        Kubernetes = "kubernetes",
        Message = "message",
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Body {
    Start(Start),
    Stop(Stop),
    Kill(Box<Kill>),
    Warning(Box<Warning>),
    Summary(Box<Summary>),
    Signal(Box<Signal>),
    Loss(Loss),
    Heartbeat(Heartbeat),
    Usage(Box<Usage>),
    Size(Box<Sizing>),
    /// A type from a later release.
    #[default]
    #[serde(other)]
    Unknown,
}

impl Body {
    pub fn situation(&self) -> Option<&Situation> {
        match self {
            Self::Kill(kill) => Some(&kill.situation),
            Self::Warning(warning) => Some(&warning.situation),
            _ => None,
        }
    }

    pub fn situation_mut(&mut self) -> Option<&mut Situation> {
        match self {
            Self::Kill(kill) => Some(&mut kill.situation),
            Self::Warning(warning) => Some(&mut warning.situation),
            _ => None,
        }
    }

    pub fn first_victim(&self) -> Option<&Process> {
        match self {
            Self::Kill(kill) => kill.victims.first(),
            Self::Warning(warning) => warning.victims.first(),
            Self::Signal(signal) => signal.victims.first(),
            _ => None,
        }
    }

    /// The first victim, or else the largest process under a cgroup's limit, which would be it.
    pub fn suspect(&self) -> Option<&Process> {
        let situation = (self.situation()).filter(|it| it.scope.level != Some(Level::Node));
        (self.first_victim()).or_else(|| situation?.top_consumers.first())
    }

    /// For a warning the one whose limit it is, and otherwise its first victim's.
    pub fn workload(&self) -> Option<&Workload> {
        match self {
            Self::Warning(warning) if warning.workload.is_some() => warning.workload.as_ref(),
            _ => self.first_victim()?.workload.as_ref(),
        }
    }

    /// A pod's or a slice's limit is warned of, and then one of its containers or units dies. This is
    /// that one for both events.
    pub fn suspects_workload(&self) -> Option<&Workload> {
        (self.suspect().and_then(|it| it.workload.as_ref())).or(self.workload())
    }

    /// The cgroup that it is about: its first victim's, or else its limit's.
    pub fn cgroup(&self) -> Option<&str> {
        let (victims, scope) = match self {
            Self::Kill(kill) => (&kill.victims[..], Some(&kill.situation.scope)),
            Self::Warning(warning) => (&warning.victims[..], Some(&warning.situation.scope)),
            Self::Signal(signal) => (&signal.victims[..], None),
            Self::Summary(summary) => (&[][..], Some(&summary.scope)),
            Self::Usage(usage) => (&[][..], Some(&usage.scope)),
            _ => return None,
        };
        let of_victim = victims.first().and_then(|victim| victim.cgroup.as_deref());
        of_victim.or_else(|| scope?.cgroup.as_deref())
    }
}

/// The first line, written once the agent is watching.
#[skip_serializing_none]
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Start {
    /// oomwhy's version.
    pub version: String,
    /// The kernel's release.
    pub kernel: String,
    /// How the agent sees kills.
    pub step: Step,
    /// The kernel functions and tracepoints that have a probe.
    #[serde(default)]
    pub hooks: Vec<String>,
}

open_enum! {
    /// The ways to see a kill, best first.
    Step {
        Fentry = "fentry",
        Kprobe = "kprobe",
        KernelLog = "kernel_log",
    }
}

/// The last line of an agent that was asked to stop.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Stop {
    /// The kills seen since `start`.
    pub kills: u64,
}

/// Only in history files, where it tells a quiet agent from a dead one.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Heartbeat {
    /// For this long the agent has been watching, and writing its events to this file.
    pub watched_ms: u64,
}

/// One decision to kill, with all of its victims.
#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Kill {
    pub killer: Killer,
    /// The chosen victim first.
    pub victims: Vec<Process>,
    /// How many more victims there were than one event lists.
    pub victims_omitted: Option<u64>,
    /// True when no agent was running, and a later one found the kill in the kernel's log.
    pub recovered: Option<bool>,
    /// The process whose allocation failed.
    pub trigger: Option<Process>,
    #[serde(flatten)]
    pub situation: Situation,
}

/// Who decided to kill.
#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Killer {
    pub kind: KillerKind,
    /// True when an operator asked for the kill with sysrq-f, and no allocation failed.
    pub forced: Option<bool>,
    /// For Ray's monitor: the usage above which it kills.
    pub threshold_bytes: Option<u64>,
}

open_enum! {
    /// The program that killed.
    KillerKind {
        Kernel = "kernel",
        Ray = "ray",
        SystemdOomd = "systemd_oomd",
        Earlyoom = "earlyoom",
        Kubelet = "kubelet",
        Slurm = "slurm",
        Pbs = "pbs",
        Lsf = "lsf",
        Htcondor = "htcondor",
        Yarn = "yarn",
        Dask = "dask",
        Talos = "talos",
        /// From a message: a hosted platform, such as AWS Lambda, or a supervisor of processes.
        Platform = "platform",
        /// From a message that says that it was for memory, and not who killed.
        Unknown = "unknown",
    }
}

/// Trouble short of a kill, once per episode.
#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Warning {
    pub kind: WarningKind,
    pub workload: Option<Workload>,
    /// For a forecast: when the working set or the `heap` will reach its limit, at its present rate.
    pub time_to_limit_ms: Option<u64>,
    /// For a stuck victim, the killed processes that have not exited. For refused memory or a
    /// full heap, the process that failed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub victims: Vec<Process>,
    #[serde(flatten)]
    pub situation: Situation,
}

open_enum! {
    /// What the warning is about.
    WarningKind {
        NearLimit = "near_limit",
        Forecast = "forecast",
        Stalled = "stalled",
        StuckVictim = "stuck_victim",
        /// From a job's output: a GPU ran out of its own memory.
        GpuMemory = "gpu_memory",
        /// A request for memory was refused, by `ulimit -v`, overcommit or the page allocator.
        AllocationRefused = "allocation_refused",
        /// /dev/shm or another tmpfs is full.
        ShmFull = "shm_full",
        /// A runtime reached the limit of its own heap.
        HeapLimit = "heap_limit",
        /// From a program's output: it could not start another thread.
        ThreadLimit = "thread_limit",
        /// From the kernel's log: it panicked for lack of memory.
        Panic = "panic",
    }
}

/// What kills and warnings have in common.
#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Situation {
    #[serde(default)]
    pub scope: Scope,
    /// The largest processes in the scope, largest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub top_consumers: Vec<Process>,
    pub memory: Option<Memory>,
    /// The scope's memory over time, oldest first, in at most 128 points.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub timeline: Vec<Point>,
    /// For a warning about a runtime's own limit, which is then not the scope's.
    pub heap: Option<HeapUse>,
    pub allocations: Option<Allocations>,
    /// Of the process that grew.
    pub contents: Option<Contents>,
    pub diagnosis: Option<Diagnosis>,
    /// Only in a history: true when the workload had so many events that this one was stored without
    /// its details.
    pub abridged: Option<bool>,
    /// Only in a history: how many more events like it the workload had since its last one there,
    /// which were only counted.
    pub repeats_omitted: Option<u64>,
}

impl Situation {
    /// How many kills or warnings its event stands for.
    pub fn occurrences(&self) -> u64 {
        self.repeats_omitted.unwrap_or(0).saturating_add(1)
    }
}

/// A job, a step or a command under `oomwhy run` ended.
#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Summary {
    #[serde(default)]
    pub scope: Scope,
    pub workload: Option<Workload>,
    /// The processes that were killed for memory.
    pub kills: Option<u64>,
    /// The kernel's high-water mark, page cache included.
    pub peak_bytes: Option<u64>,
    /// The highest working set, with the spikes between samples where a cgroup's high-water mark
    /// tells of them.
    pub peak_working_set_bytes: Option<u64>,
    /// The highest sample of the page cache.
    pub peak_cache_bytes: Option<u64>,
    /// The kernel's high-water mark for the resident memory of the largest single process.
    pub peak_process_rss_bytes: Option<u64>,
    pub duration_ms: Option<u64>,
    /// The command's exit code, if it exited.
    pub exit_code: Option<i32>,
    /// The signal that ended the command, if one did.
    pub exit_signal: Option<i32>,
    /// For a Slurm job or step: true when a task of the job on this node has exited with an error
    /// or of a signal.
    pub failed: Option<bool>,
    /// Memory over time, oldest first, in at most 128 points.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub timeline: Vec<Point>,
    /// For `oomwhy run`: as they were at the peak.
    pub allocations: Option<Allocations>,
    /// For `oomwhy run`: of its largest process, near the peak.
    pub contents: Option<Contents>,
    /// For a job that could have asked for less.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub advice: Vec<Advice>,
}

/// A SIGKILL in a pod or a job that was no OOM kill.
#[skip_serializing_none]
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Signal {
    /// Left out when the kernel sent it, as at a limit on CPU time, or the reader may not know.
    pub sender: Option<Process>,
    pub victims: Vec<Process>,
    /// How many more victims there were than one event lists.
    pub victims_omitted: Option<u64>,
    /// True when nothing tells whether it was for memory: raylet sent it and its log could not be
    /// read, or it is known only from a pasted text.
    pub may_be_for_memory: Option<bool>,
    pub diagnosis: Option<Diagnosis>,
}

/// Something was dropped so that tracing could go on.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Loss {
    pub what: Lost,
    pub count: u64,
}

impl Loss {
    /// `None` when nothing was lost.
    pub fn of(what: Lost, count: u64) -> Option<Self> {
        (count > 0).then_some(Self { what, count })
    }
}

open_enum! {
    /// What a loss counts.
    Lost {
        /// Kills that found no room in the ring buffer or in the agent's queue.
        Kills = "kills",
        /// Victims that are missing from a reported kill.
        Victims = "victims",
        /// Command lines, consumer lists and timelines that gave way to kills, and reads of a
        /// workload's files or memory that failed, took too long or were past its limits.
        Details = "details",
        /// Samples of stacks, and lookups of their names, that were past a workload's limits.
        Stacks = "stacks",
        /// Readings of what a process's memory is that failed, or were past a workload's limits.
        Contents = "contents",
        Warnings = "warnings",
        /// Signals past their rate limit, or that found no room.
        Signals = "signals",
        /// Events that the reader of standard output did not take in time.
        Stdout = "stdout",
        /// Events that the history's disk refused, or that found its queue full.
        History = "history",
        /// Stretches of the kernel's log that were overwritten before they were read.
        KernelLog = "kernel_log",
        /// Kubernetes Events that the API server refused, or did not take in time.
        PodEvents = "pod_events",
        /// Events that the OTLP receiver refused, or did not take in time.
        Otlp = "otlp",
        /// Summaries of jobs and steps, of which there were too many at once.
        Summaries = "summaries",
        /// Notes that could not be written beside a job.
        JobNotes = "job_notes",
        /// Events that could not be written to a user's own history.
        JobHistory = "job_history",
        /// Events for which the hook failed, ran out of time, or was never run.
        Hook = "hook",
        /// Posts that the webhook's receiver refused, or did not take in time.
        Webhook = "webhook",
    }
}

impl Lost {
    /// A signal can be a kill: Ray, earlyoom and systemd-oomd kill with one. So can a kind of loss that
    /// this release does not know.
    pub fn may_hide_kills(&self) -> bool {
        const HARMLESS: &[&str] = &[
            "details",
            "stacks",
            "contents",
            "warnings",
            "summaries",
            "job_notes",
            "job_history",
            "pod_events",
            "otlp",
            "hook",
            "webhook",
        ];
        !HARMLESS.contains(&self.as_str())
    }
}

//! What the runtimes that size their own heap have in common.

use crate::diagnosis::{Case, Finding};
use crate::event::{Cause, Level};
use crate::format::MIB;
use crate::incident::Process;

/// No runtime does useful work in a smaller heap.
const SMALLEST_HEAP: u64 = 16 * MIB;

/// The one process whose heap filled the limit.
pub struct Holder<'a> {
    pub process: &'a Process,
    /// What is left of the limit for it, beside all else that can't be reclaimed.
    pub room: u64,
}

impl<'a> Holder<'a> {
    pub fn of(case: &Case<'a>, finding: &Finding) -> Option<Self> {
        use Cause::{Spike, Startup, SteadyGrowth, Unknown};
        let (process, limit) = (case.suspect()?, case.incident.scope.limit_bytes?);
        let is_about_one_heap = matches!(finding.cause, Startup | Spike | SteadyGrowth | Unknown);
        // A heap that fits under memory.high is no fix for it, and may not hold the program.
        if !is_about_one_heap || case.limit != Some(limit) || process.heap_bytes() < limit / 3 {
            return None;
        }
        let neighbours = case.incident.consumers.iter();
        let neighbours = neighbours.filter(|other| other.facts.pid != process.facts.pid);
        let rest = case.memory().into_iter();
        let rest = rest.flat_map(|memory| [memory.shmem_bytes, memory.kernel_bytes]);
        let taken = neighbours.map(Process::heap_bytes).chain(rest.flatten());
        let room = taken.fold(limit, u64::saturating_sub);
        Some(Self {
            process,
            room: room.max(process.heap_bytes().min(limit)),
        })
    }

    /// The heap, in whole MiB, that leaves `percent` of the room and at least `least` for the rest
    /// of the process.
    pub fn heap_leaving(&self, percent: u64, least: u64) -> Option<u64> {
        let heap = self
            .room
            .checked_sub((self.room / 100 * percent).max(least))?;
        Some(heap / MIB * MIB).filter(|&heap| heap >= SMALLEST_HEAP)
    }

    /// Many runtimes read only their own cgroup's limit, and size themselves for the node if the
    /// limit is an ancestor's, as Slurm's is.
    pub fn has_own_limit(&self, case: &Case) -> bool {
        let scope = &case.incident.scope;
        match (case.level(), &self.process.facts.cgroup) {
            (Some(Level::SlurmJob | Level::SlurmStep), _) => false,
            (Some(Level::Container), _) => true,
            _ if scope.container.is_some() => true,
            (_, cgroup) => cgroup.is_some() && *cgroup == scope.cgroup,
        }
    }

    /// A setting can only be called missing if every place for it was read.
    pub fn is_fully_read(&self) -> bool {
        let line = self.process.command_line.as_ref();
        line.is_some_and(|line| !line.truncated) && self.process.environment.is_some()
    }

    pub fn words_of(&self, variable: &str) -> std::str::SplitWhitespace<'a> {
        let value = self.process.variable(variable);
        value.unwrap_or_default().split_whitespace()
    }

    /// With what is in swap.
    pub fn bytes(&self) -> u64 {
        let swap = self.process.facts.swap_bytes.unwrap_or(0);
        self.process.heap_bytes().saturating_add(swap)
    }
}

//! An incident, and what several rules need to work out from it.

use super::change::HighChange;
use super::{Change, Finding, Workers};
use crate::event::{Advice, Level, Memory, Setting};
use crate::format::process_name;
use crate::incident::{Curve, Incident, Process, Shape};

/// Workers are sized to fill this percentage of the limit.
const FILL_PERCENT: u64 = 90;

/// What a platform adds to a diagnosis. Each is asked about every incident, and answers `None` for
/// one that is not its own.
pub trait Advisor {
    /// How to give the limit that was hit this new size.
    fn set_limit(&self, _case: &Case, _bytes: u64) -> Option<Change> {
        None
    }

    /// How to lift `memory.high`, or to raise it to this size.
    fn set_high(&self, _case: &Case, _bytes: u64) -> Option<HighChange> {
        None
    }

    /// How to give the tmpfs at `path` this size. Without a path, it is most likely /dev/shm.
    fn larger_tmpfs(&self, _case: &Case, _path: Option<&str>, _bytes: u64) -> Option<Advice> {
        None
    }

    /// A sentence that says where a resource limit is set. `directive` is systemd's name for it.
    fn sets_resource_limits(&self, _case: &Case, _directive: &str) -> Option<String> {
        None
    }

    /// What to do when no higher limit fits this node.
    fn larger_node(&self, _case: &Case) -> Option<&'static str> {
        None
    }

    /// How to run only as many workers as fit.
    fn fewer_workers(&self, _case: &Case, _workers: &Workers) -> Option<String> {
        None
    }

    /// The same as settings, where it is that simple.
    fn worker_settings(&self, _case: &Case, _workers: &Workers) -> Option<Vec<Setting>> {
        None
    }

    /// How to make every later run ask for this size, which may be smaller.
    fn set_size(&self, case: &Case, bytes: u64) -> Option<Change> {
        self.set_limit(case, bytes)
    }

    /// What else its users should know.
    fn add_notes(&self, _case: &Case, _finding: &mut Finding) {}
}

pub struct Case<'a> {
    advisors: &'a [&'a dyn Advisor],
    pub incident: &'a Incident,
    pub limit: Option<u64>,
    pub curve: Option<Curve>,
    pub shape: Option<Shape>,
}

impl<'a> Case<'a> {
    pub fn new(incident: &'a Incident, advisors: &'a [&'a dyn Advisor]) -> Self {
        Self {
            advisors,
            incident,
            limit: incident.ceiling(),
            curve: incident.curve(),
            shape: incident.shape(),
        }
    }

    /// The answer of the innermost platform that has one.
    pub fn ask<T>(&self, question: impl Fn(&dyn Advisor) -> Option<T>) -> Option<T> {
        self.advisors
            .iter()
            .rev()
            .find_map(|&advisor| question(advisor))
    }

    pub fn level(&self) -> Option<&'a Level> {
        self.incident.scope.level.as_ref()
    }

    pub fn memory(&self) -> Option<&'a Memory> {
        self.incident.memory.as_ref()
    }

    /// The split, if it is from the very moment.
    pub fn fresh_memory(&self) -> Option<&'a Memory> {
        self.memory().filter(|memory| memory.age_ms.is_none())
    }

    pub fn is_over_half(&self, bytes: u64) -> bool {
        self.limit.is_some_and(|limit| bytes > limit / 2)
    }

    /// `bytes` in percent of the limit.
    pub fn percent(&self, bytes: u64) -> Option<u64> {
        bytes.saturating_mul(100).checked_div(self.limit?)
    }

    /// So many halves of the limit.
    pub fn times_limit(&self, halves: u64) -> u64 {
        self.limit
            .map_or(0, |limit| (limit / 2).saturating_mul(halves))
    }

    pub fn working_set(&self) -> Option<u64> {
        let last = self.incident.timeline.last();
        let sampled = last.and_then(|point| point.working_set_bytes);
        sampled.or(self.incident.scope.usage_bytes).or(self.limit)
    }

    /// All heaps together, with each page counted once.
    pub fn heap_bytes(&self) -> Option<u64> {
        let rest = self.memory().into_iter();
        let rest = rest
            .flat_map(|memory| [memory.shmem_bytes, memory.kernel_bytes])
            .flatten();
        let fresh = self.fresh_memory().and_then(|memory| memory.anon_bytes);
        fresh.or_else(|| Some(rest.fold(self.working_set()?, u64::saturating_sub)))
    }

    /// By how much the processes' sizes overstate that, for pages that they share since a fork.
    pub fn shared_heap_bytes(&self) -> Option<u64> {
        let sizes = self.incident.consumers.iter().map(Process::heap_bytes);
        Some(
            sizes
                .fold(0, u64::saturating_add)
                .saturating_sub(self.heap_bytes()?),
        )
    }

    /// What workers may take beside `overhead`.
    pub fn room_for_workers(&self, overhead: u64) -> Option<u64> {
        // Ray's monitor may kill well short of the limit.
        let threshold = self.incident.threshold_bytes;
        let short_of_threshold = threshold.map_or(u64::MAX, |bytes| bytes / 100 * 95);
        let room = (self.limit? / 100 * FILL_PERCENT).min(short_of_threshold);
        Some(room.saturating_sub(overhead))
    }

    /// How much one part of the split grew over the rise that led here.
    pub fn growth_of(&self, part: fn(&Memory) -> Option<u64>) -> Option<u64> {
        let before = self.incident.background.memory_before.as_ref()?;
        part(self.memory()?)?.checked_sub(part(before)?)
    }

    /// Whether that part grew by a tenth of the limit, and by twice as much as the heaps.
    pub fn is_what_grew(&self, part: fn(&Memory) -> Option<u64>) -> bool {
        let heaps = self.growth_of(|memory| memory.anon_bytes).unwrap_or(0);
        // A split from an earlier sample may have missed a spike.
        let growth = self
            .growth_of(part)
            .filter(|_| self.grower().is_none_or(|(_, bytes)| bytes / 2 <= heaps));
        growth.is_some_and(|bytes| self.percent(bytes) >= Some(10) && bytes / 2 > heaps)
    }

    /// The largest process, or else the victim.
    pub fn largest(&self) -> Option<&'a Process> {
        self.incident
            .consumers
            .first()
            .or(self.incident.victims.first())
    }

    /// The process that accounts for most of all growth, and by how much it grew.
    pub fn grower(&self) -> Option<(&'a Process, u64)> {
        let growth = |process: &'a Process| {
            Some((process, u64::try_from(process.facts.growth_bytes?).ok()?))
        };
        let growths = || self.incident.consumers.iter().filter_map(growth);
        let total = growths()
            .map(|(_, bytes)| bytes)
            .fold(0, u64::saturating_add);
        growths().find(|&(_, bytes)| {
            bytes > total / 2 && Some(bytes) >= self.limit.map(|limit| limit / 50)
        })
    }

    /// The process that the advice is about: the one that grew, or else the largest.
    pub fn suspect(&self) -> Option<&'a Process> {
        self.grower().map(|(process, _)| process).or(self.largest())
    }
}

/// `python (pid 48211)`
pub fn named(process: &Process) -> String {
    let name = process_name(&process.facts);
    process
        .facts
        .pid
        .map_or_else(|| name.into(), |pid| format!("{name} (pid {pid})"))
}

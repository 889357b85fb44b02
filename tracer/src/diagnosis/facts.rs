//! An incident, and what several rules need to work out from it.

use crate::event::{Level, Memory, TmpfsFile};
use crate::format::{process_name, whole};
use crate::incident::{Curve, Incident, Process, Runtime, Shape, runtime_among};

/// Workers are sized to fill this percentage of the limit.
const FILL_PERCENT: u64 = 90;

pub struct Facts<'a> {
    pub incident: &'a Incident,
    pub limit: Option<u64>,
    pub curve: Option<Curve>,
    pub shape: Option<Shape>,
}

impl<'a> Facts<'a> {
    pub fn new(incident: &'a Incident) -> Self {
        Self {
            incident,
            limit: incident.ceiling(),
            curve: incident.curve(),
            shape: incident.shape(),
        }
    }

    pub fn level(&self) -> Option<&'a Level> {
        self.incident.scope.level.as_ref()
    }

    pub fn is_slurms_limit(&self) -> bool {
        self.level().is_some_and(Level::is_slurms)
    }

    pub fn memory(&self) -> Option<&'a Memory> {
        self.incident.memory.as_ref()
    }

    /// The split of the memory, unless it is from a sample before the incident.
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

    pub fn limit_times(&self, factor: f64) -> u64 {
        whole(self.limit.unwrap_or(0) as f64 * factor)
    }

    /// All shared memory, or else what the largest process has mapped of it.
    pub fn shared_bytes(&self) -> Option<u64> {
        match self.memory() {
            Some(memory) => memory.shmem_bytes,
            None => self.largest()?.facts.shmem_rss_bytes,
        }
    }

    /// The largest files in tmpfs, if they are a notable part of the shared memory.
    pub fn tmpfs_files(&self) -> Option<&'a [TmpfsFile]> {
        let files = &self.memory()?.files;
        let bytes = files.iter().map(|file| file.bytes);
        (bytes.fold(0, u64::saturating_add) > self.shared_bytes()? / 4).then_some(files)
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

    /// By how much the processes' sizes overstate their heaps, since forks count the same pages.
    pub fn shared_heap_bytes(&self) -> Option<u64> {
        let sizes = self.incident.consumers.iter().map(Process::heap_bytes);
        Some(
            sizes
                .fold(0, u64::saturating_add)
                .saturating_sub(self.heap_bytes()?),
        )
    }

    /// How much of the limit workers may take, when all else in the scope takes `overhead`.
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
        if let Some(own) = &self.incident.own_limit {
            return self
                .incident
                .processes()
                .find(|it| it.facts.pid == Some(own.pid));
        }
        self.grower().map(|(process, _)| process).or(self.largest())
    }

    /// The runtime that a message names, or else the suspect's.
    pub fn runtime(&self) -> Option<&'static Runtime> {
        let named = self.incident.reported.iter().map(|it| it.program.as_str());
        runtime_among(named).or_else(|| self.suspect()?.runtime())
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

//! An incident, and what several rules need to work out from it.

use crate::event::{Level, Memory};
use crate::incident::{Curve, Incident, Process};
use crate::words::process_name;

pub struct Case<'a> {
    pub incident: &'a Incident,
    pub limit: Option<u64>,
    pub curve: Option<Curve>,
}

impl<'a> Case<'a> {
    pub fn new(incident: &'a Incident) -> Self {
        Self {
            incident,
            limit: incident.ceiling(),
            curve: incident.curve(),
        }
    }

    pub fn level(&self) -> Option<&'a Level> {
        self.incident.scope.level.as_ref()
    }

    pub fn memory(&self) -> Option<&'a Memory> {
        self.incident.memory.as_ref()
    }

    /// The split, if it is from the very moment.
    pub fn fresh_memory(&self) -> Option<&'a Memory> {
        self.memory().filter(|it| it.age_ms.is_none())
    }

    pub fn is_over_half(&self, bytes: u64) -> bool {
        self.limit.is_some_and(|limit| bytes > limit / 2)
    }

    /// `bytes` in percent of the limit.
    pub fn percent(&self, bytes: u64) -> Option<u64> {
        bytes.saturating_mul(100).checked_div(self.limit?)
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
        let growth = |it: &'a Process| Some((it, u64::try_from(it.facts.growth_bytes?).ok()?));
        let growths = || self.incident.consumers.iter().filter_map(growth);
        let total = growths().map(|it| it.1).fold(0, u64::saturating_add);
        growths()
            .find(|&(_, bytes)| bytes > total / 2 && Some(bytes) >= self.limit.map(|it| it / 50))
    }

    /// The process that the advice is about: the one that grew, or else the largest.
    pub fn suspect(&self) -> Option<&'a Process> {
        self.grower().map(|it| it.0).or(self.largest())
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

//! The largest processes of a scope at a few moments, so that the one that grew can be named.

use std::time::Duration;

use crate::event::Memory;
use crate::incident::Process;

pub const PROCESSES: usize = 8;
const MOMENTS: usize = 8;

#[derive(Debug, Clone)]
pub struct Census {
    at: Duration,
    largest: Box<[(u32, u64)]>,
    /// No process that is not listed was larger than this.
    cut_off: u64,
    split: Option<Box<Memory>>,
}

impl Census {
    pub fn new(at: Duration, ranked: &[(u32, u64)], split: Option<&Memory>) -> Self {
        let (largest, rest) = ranked.split_at(ranked.len().min(PROCESSES));
        Self {
            at,
            largest: largest.into(),
            split: split.cloned().map(Box::new),
            cut_off: rest.first().map_or(0, |next| next.1),
        }
    }

    pub fn split(&self) -> Option<Memory> {
        self.split.as_deref().cloned()
    }

    /// The anonymous memory of `process` then, if it was among the largest.
    pub fn size_of(&self, process: &Process) -> Option<u64> {
        let mut largest = self.largest.iter();
        let &(_, bytes) = largest.find(|&&(pid, _)| Some(pid) == process.facts.pid)?;
        (process.started? <= self.at).then_some(bytes)
    }

    /// How much `process` has grown since, or for one that was too small to list, at least grown.
    pub fn growth_of(&self, process: &Process) -> Option<i64> {
        let now = i64::try_from(process.facts.anon_rss_bytes?).ok()?;
        // What it had in swap then is known only if the whole scope had none.
        let had_swap = self
            .split
            .as_ref()
            .is_none_or(|split| split.swap_bytes.is_some());
        let swapped = process.facts.swap_bytes.filter(|_| !had_swap);
        let now = now.checked_add_unsigned(swapped.unwrap_or(0))?;
        if process.started? > self.at {
            return Some(now);
        }
        match self.size_of(process) {
            Some(then) => now.checked_sub_unsigned(then),
            None if self.cut_off == 0 => None,
            None => now
                .checked_sub_unsigned(self.cut_off)
                .filter(|&growth| growth > 0),
        }
    }
}

#[derive(Debug, Clone, Default)]
pub struct Censuses(Vec<Census>);

impl Censuses {
    pub fn push(&mut self, census: Census) {
        self.0.push(census);
        if self.0.len() > MOMENTS {
            let gaps = self
                .0
                .array_windows()
                .map(|[before, _, after]| after.at.saturating_sub(before.at));
            if let Some((index, _)) = gaps.enumerate().min_by_key(|gap| gap.1) {
                self.0.remove(index + 1);
            }
        }
    }

    pub fn last_before(&self, time: Duration) -> Option<&Census> {
        self.0.iter().rfind(|census| census.at <= time)
    }

    pub fn first_within(&self, times: std::ops::Range<Duration>) -> Option<&Census> {
        self.0.iter().find(|census| times.contains(&census.at))
    }
}

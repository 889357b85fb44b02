//! Children that were forked from a large parent, and how much of it they have copied.

use std::time::Duration;

use super::case::Case;
use super::worker_flag::fewer_workers;
use crate::event::Advice;
use crate::format::whole;
use crate::incident::Process;

/// Only this many of the largest processes are tried as the parent.
const PARENTS_TRIED: usize = 32;

pub struct Forks<'a> {
    /// Once that has been killed, one of its children stands for it.
    pub parent: &'a Process,
    pub has_lost_parent: bool,
    pub children: Vec<&'a Process>,
    /// Pages that exist twice or more, and that no process's size shows.
    pub copied: u64,
    /// What the children have allocated since, together and at most each.
    pub own: u64,
    pub own_each: u64,
}

impl<'a> Forks<'a> {
    /// If copies are what filled the limit.
    pub fn of(case: &Case<'a>) -> Option<Self> {
        let mut parents = case.incident.consumers.iter().take(PARENTS_TRIED);
        parents.find_map(|parent| Self::weigh(case, parent).filter(|forks| forks.filled(case)))
    }

    fn weigh(case: &Case<'a>, parent: &'a Process) -> Option<Self> {
        let consumers = &case.incident.consumers;
        let has_lost_parent = parent.parent_pid.is_some()
            && consumers.iter().all(|process| {
                process.facts.pid != parent.parent_pid && !process.is_forked_from(parent)
            });
        let is_fork = |process: &&Process| {
            let is_child = if has_lost_parent {
                process.is_twin_of(parent)
            } else {
                process.is_forked_from(parent)
            };
            // Redis's child gives back what it has saved, so it may be any size.
            is_child
                && (process.heap_bytes() >= parent.heap_bytes() / 5 * 4
                    || process.is_redis() && !has_lost_parent)
        };
        let children: Vec<_> = consumers.iter().filter(is_fork).collect();
        let owns = children.iter().map(|child| child.heap_bytes());
        let owns = owns.map(|bytes| bytes.saturating_sub(parent.heap_bytes()));
        let (own, own_each) = (owns.clone().fold(0, u64::saturating_add), owns.max()?);

        let others = consumers.iter().filter(|process| !is_fork(process));
        let others = others
            .map(Process::heap_bytes)
            .fold(own, u64::saturating_add);
        Some(Self {
            parent,
            has_lost_parent,
            children,
            copied: case.heap_bytes()?.checked_sub(others)?,
            own,
            own_each,
        })
    }

    fn filled(&self, case: &Case) -> bool {
        let is_much = case.percent(self.copied) >= Some(5) && self.copied > self.own;
        // Children that were started anew share nothing, however like their parent they are.
        let is_sharing = case.shared_heap_bytes() >= Some(self.parent.heap_bytes() / 20);
        is_much
            && (self.parent.is_redis() && !self.has_lost_parent
                || is_sharing && self.is_most_of_the_rise(case) == Some(true))
    }

    /// Neither did the parent grow after the fork, nor had it long been leaking before.
    fn is_most_of_the_rise(&self, case: &Case) -> Option<bool> {
        let ages = self.children.iter().filter_map(|child| child.facts.age_ms);
        let forked = -Duration::from_millis(ages.max()?).as_secs_f64();
        let curve = case.incident.whole_curve()?;
        let at_fork = whole(curve.level_at(forked)?);
        let leak = curve.until(forked).growth();
        Some(
            at_fork >= self.parent.heap_bytes() / 5 * 4
                && self.copied >= case.working_set()?.saturating_sub(at_fork) / 2
                && leak.is_none_or(|leak| {
                    whole(leak.rise.bytes()) < 2 * self.copied.min(u64::MAX / 2)
                }),
        )
    }

    /// Advice to run only `fit` of them.
    pub fn fewer(&self, text: String, fit: u64) -> Advice {
        fewer_workers(
            text,
            fit,
            self.children.iter().copied().chain([self.parent]),
        )
    }
}

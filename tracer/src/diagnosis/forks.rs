//! Children that were forked from a large parent, and how much of it they have copied.

use std::time::Duration;

use super::facts::Facts;
use crate::format::whole;
use crate::incident::{Process, REDIS};

/// Only this many of the largest processes are tried as the parent.
const PARENTS_TRIED: usize = 32;

pub struct Forks<'a> {
    /// If the parent has been killed, one of its children stands for it.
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
    /// `None` unless copies of a parent's pages are what filled the limit.
    pub fn of(facts: &Facts<'a>) -> Option<Self> {
        let mut parents = facts.incident.consumers.iter().take(PARENTS_TRIED);
        parents.find_map(|parent| Self::weigh(facts, parent).filter(|forks| forks.filled(facts)))
    }

    fn weigh(facts: &Facts<'a>, parent: &'a Process) -> Option<Self> {
        let consumers = &facts.incident.consumers;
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
                    || process.runs(&REDIS) && !has_lost_parent)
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
            copied: facts.heap_bytes()?.checked_sub(others)?,
            own,
            own_each,
        })
    }

    fn filled(&self, facts: &Facts) -> bool {
        let is_much = facts.percent(self.copied) >= Some(5) && self.copied > self.own;
        // Children that were started anew share nothing, however like their parent they are.
        let is_sharing = facts.shared_heap_bytes() >= Some(self.parent.heap_bytes() / 20);
        is_much
            && (self.parent.runs(&REDIS) && !self.has_lost_parent
                || is_sharing && self.is_most_of_the_rise(facts) == Some(true))
    }

    /// Whether the copies explain the rise: the parent did not grow after the fork, and had not been
    /// leaking before it.
    fn is_most_of_the_rise(&self, facts: &Facts) -> Option<bool> {
        let ages = self.children.iter().filter_map(|child| child.facts.age_ms);
        let forked = -Duration::from_millis(ages.max()?).as_secs_f64();
        let curve = facts.incident.whole_curve()?;
        let at_fork = whole(curve.level_at(forked)?);
        let leak = curve.until(forked).growth();
        Some(
            at_fork >= self.parent.heap_bytes() / 5 * 4
                && self.copied >= facts.working_set()?.saturating_sub(at_fork) / 2
                && leak.is_none_or(|leak| {
                    whole(leak.rise.bytes()) < 2 * self.copied.min(u64::MAX / 2)
                }),
        )
    }
}

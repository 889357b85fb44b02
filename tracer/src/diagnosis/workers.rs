//! Finds the workers among an incident's processes, and how many of them would fit.

use std::collections::BTreeMap;

use super::facts::Facts;
use super::finding::{Finding, Strength};
use super::remedy::Remedy;
use crate::format::process_name;
use crate::incident::{Process, WorkerPool};

/// The flags by which programs are told how many workers to start.
const FLAGS: &[&str] = &[
    "--workers=",
    "--num-workers=",
    "--num_workers=",
    "--max-workers=",
    "--processes=",
    "--concurrency=",
    "--jobs=",
];
/// Fewer like processes than this are no pool, unless their runtime's row says that they are.
const FEWEST: usize = 3;
/// A worker has at least this share of what the largest has to itself: idle helpers are none.
const SMALLEST_SHARE: u64 = 8;

pub struct Workers<'a> {
    pub name: &'a str,
    /// The workers that are busy. Their parent is not one of them.
    pub members: Vec<&'a Process>,
    pub parent: Option<&'a Process>,
    /// How many there are, with the idle ones.
    pub started: u64,
    /// What the largest has to itself.
    pub each: u64,
    /// What they have to themselves, together.
    pub private: u64,
    /// What they all map since a fork.
    pub shared: u64,
    /// All else in the scope that can't be reclaimed.
    pub overhead: u64,
    /// None had reached its full size.
    pub were_growing: bool,
    /// How many would fit. Fewer than the `members`, and 0 if not even one would.
    pub fit: u64,
}

impl<'a> Workers<'a> {
    /// Like processes that together hold over half of the limit, while none does alone.
    pub fn of(facts: &Facts<'a>) -> Option<Self> {
        let mut groups = BTreeMap::<&str, Vec<&Process>>::new();
        for process in &facts.incident.consumers {
            // `worker-1` and `worker-2` are alike.
            let name = process_name(&process.facts);
            let stem = name.trim_end_matches(|c: char| c.is_ascii_digit() || "-_:/ ".contains(c));
            groups.entry(stem).or_default().push(process);
        }
        let candidates = groups
            .into_iter()
            .filter_map(|(stem, members)| Self::weigh(facts, stem, members));
        candidates.max_by_key(|workers| workers.private)
    }

    fn weigh(facts: &Facts<'a>, stem: &'a str, mut members: Vec<&'a Process>) -> Option<Self> {
        let limit = facts.limit?;
        let script_of_largest = members.first()?.script();
        members
            .retain(|member| member.command_line.is_none() || member.script() == script_of_largest);
        let parent = parent_of(facts, &members);
        members.retain(|member| parent.is_none_or(|parent| !std::ptr::eq(parent, *member)));
        let started = members.len() as u64;

        // After a fork each process counts the same pages, and the scope counts them once.
        let copies = started.checked_sub(u64::from(parent.is_none()))?;
        let shared = facts.shared_heap_bytes()?.checked_div(copies)?;
        let own = |process: &Process| process.heap_bytes().saturating_sub(shared);
        let each = members.iter().map(|member| own(member)).max()?;
        let is_busy = |process: &Process| own(process) >= each / SMALLEST_SHARE;
        members.retain(|member| is_busy(member));
        let private = members.iter().map(|member| own(member));
        let private = private.fold(0, u64::saturating_add);

        // A parent that is as large as a worker is one of the crowd, though it is no worker.
        let busy_parent =
            parent.filter(|parent| is_busy(parent) && own(parent) <= each.saturating_mul(2));
        let crowd = members.len() + busy_parent.iter().len();
        let held = private.saturating_add(shared);
        let fewest = if members.iter().all(|member| member.pool().is_some()) {
            2
        } else {
            FEWEST
        };
        let holds = crowd >= fewest
            && members.len() >= 2
            && facts.is_over_half(held.saturating_add(busy_parent.map_or(0, own)))
            && !facts.is_over_half(each)
            && private > limit / 4;
        if !holds {
            return None;
        }

        let overhead = facts.working_set()?.saturating_sub(private);
        let count = members.len() as u64;
        let fit = facts.room_for_workers(overhead)?.checked_div(each)?;
        let were_growing = were_growing(&members);
        let most = if were_growing { count / 2 } else { count - 1 };
        let first = process_name(&members.first()?.facts);
        let has_one_name = members
            .iter()
            .all(|member| process_name(&member.facts) == first);
        Some(Self {
            name: if has_one_name { first } else { stem },
            members,
            parent,
            started,
            each,
            private,
            shared,
            overhead,
            were_growing,
            fit: fit.min(most),
        })
    }

    /// Proposes to run only as many as fit, if any do. `remark` follows the reasons.
    pub fn propose_fewer(&self, finding: Finding, strength: Strength, remark: &str) -> Finding {
        let unfinished = if self.were_growing {
            " They had not finished growing, so you may need fewer."
        } else {
            ""
        };
        let family = self.members.iter().chain(&self.parent).copied();
        let members = self.members.iter().copied().cloned().collect();
        let (remedy, why) = fewer_workers(family, self.fit, members);
        let why = format!("{why}{unfinished} {remark}");
        match self.fit {
            0 => finding,
            _ => finding.propose(strength, "fewer_workers", remedy, why.trim()),
        }
    }
}

/// The remedy and its reasons, in the terms of the workers' runtime, or with a flag that one of the
/// `family` was given. The first of the family is a worker.
pub fn fewer_workers<'a>(
    mut family: impl Iterator<Item = &'a Process> + Clone,
    fit: u64,
    members: Vec<Process>,
) -> (Remedy, &'static str) {
    let pool = family.clone().next().and_then(Process::pool);
    let flag = family.find_map(|process| flag_above(process, fit));
    let remedy = Remedy::FewerWorkers {
        whom: pool.map_or("them", |pool| pool.whom),
        fit: Some(fit),
        setting: flag.or(pool.map_or(Some("workers"), |pool| pool.setting)),
        members,
    };
    (remedy, pool.map_or("", |pool| pool.why))
}

fn flag_above(process: &Process, fit: u64) -> Option<&'static str> {
    let mut words = process.arguments().flat_map(|word| word.splitn(2, '='));
    let flag = words.find_map(|word| {
        FLAGS
            .iter()
            .find(|flag| flag.strip_suffix('=') == Some(word))
    })?;
    (words.next()?.parse::<u64>().ok()? > fit).then_some(flag)
}

/// The process that forked most of them.
fn parent_of<'a>(facts: &Facts<'a>, members: &[&Process]) -> Option<&'a Process> {
    let is_parent = |parent: &&Process| {
        let children = members
            .iter()
            .filter(|member| member.is_forked_from(parent));
        children.count() * 2 > members.len()
    };
    facts.incident.consumers.iter().find(is_parent)
}

/// Whether none was seen to have reached its full size. A compiler grows until it is done.
fn were_growing(members: &[&Process]) -> bool {
    let growth = |member: &&Process| {
        let (then, now) = (member.earlier_heap_bytes?, member.heap_bytes());
        (then > now / 4).then(|| now.saturating_sub(then) > now / 32)
    };
    let seen: Vec<_> = members.iter().filter_map(growth).collect();
    members
        .iter()
        .all(|member| member.pool().is_some_and(WorkerPool::grows_until_done))
        || seen.len() >= 2 && !seen.contains(&false)
}

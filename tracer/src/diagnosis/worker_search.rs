//! Finds the workers among an incident's processes, and weighs them.

use std::collections::BTreeMap;

use super::case::Case;
use super::workers::Workers;
use crate::format::process_name;
use crate::incident::Process;

const FEWEST: usize = 3;
/// A worker has at least this share of what the largest has to itself: idle helpers are none.
const SMALLEST_SHARE: u64 = 8;

impl<'a> Workers<'a> {
    /// Those that together hold over half of the limit, while none does alone.
    pub fn of(case: &Case<'a>) -> Option<Self> {
        let mut groups = BTreeMap::<&str, Vec<&Process>>::new();
        for process in &case.incident.consumers {
            // `worker-1` and `worker-2` are alike.
            let name = process_name(&process.facts);
            let stem = name.trim_end_matches(|c: char| c.is_ascii_digit() || "-_:/ ".contains(c));
            groups.entry(stem).or_default().push(process);
        }
        let candidates = groups
            .into_iter()
            .filter_map(|(stem, members)| Self::weigh(case, stem, members));
        candidates.max_by_key(|workers| workers.private)
    }

    fn weigh(case: &Case<'a>, stem: &'a str, mut members: Vec<&'a Process>) -> Option<Self> {
        let limit = case.limit?;
        let script_of_largest = script(members.first()?);
        members
            .retain(|member| member.command_line.is_none() || script(member) == script_of_largest);
        let parent = parent_of(case, &members);
        members.retain(|member| parent.is_none_or(|parent| !std::ptr::eq(parent, *member)));
        let started = members.len() as u64;

        // After a fork each process counts the same pages, and the scope counts them once.
        let copies = started.checked_sub(u64::from(parent.is_none()))?;
        let shared = case.shared_heap_bytes()?.checked_div(copies)?;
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
        let fewest = if members.iter().all(|member| member.comes_in_numbers()) {
            2
        } else {
            FEWEST
        };
        let holds = crowd >= fewest
            && members.len() >= 2
            && case.is_over_half(held.saturating_add(busy_parent.map_or(0, own)))
            && !case.is_over_half(each)
            && private > limit / 4;
        if !holds {
            return None;
        }

        let overhead = case.working_set()?.saturating_sub(private);
        let count = members.len() as u64;
        let fit = case.room_for_workers(overhead)?.checked_div(each)?;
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
}

/// The process that forked most of them.
fn parent_of<'a>(case: &Case<'a>, members: &[&Process]) -> Option<&'a Process> {
    let is_parent = |parent: &&Process| {
        let children = members
            .iter()
            .filter(|member| member.is_forked_from(parent));
        children.count() * 2 > members.len()
    };
    case.incident.consumers.iter().find(is_parent)
}

/// Whether none was seen to have reached its full size. A compiler grows until it is done.
fn were_growing(members: &[&Process]) -> bool {
    let growth = |member: &&Process| {
        let (then, now) = (member.earlier_heap_bytes?, member.heap_bytes());
        (then > now / 4).then(|| now.saturating_sub(then) > now / 32)
    };
    let seen: Vec<_> = members.iter().filter_map(growth).collect();
    members.iter().all(|member| member.is_compiler()) || seen.len() >= 2 && !seen.contains(&false)
}

/// Three interpreters are only alike if they run the same thing.
fn script(process: &Process) -> Option<&str> {
    const EXTENSIONS: &[&str] = &["py", "js", "jar", "rb", "pl", "R", "jl", "sh"];
    let is_script = |word: &&str| {
        word.rsplit_once('.')
            .is_some_and(|(_, end)| EXTENSIONS.contains(&end))
    };
    process.arguments().skip(1).find(is_script)
}

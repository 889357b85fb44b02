//! Three or more alike hold over half of the limit, and none does alone.

use std::collections::BTreeMap;

use crate::diagnosis::{Case, Finding, sizing, terms};
use crate::event::Cause;
use crate::incident::Process;
use crate::words::{Size, process_name};

const FEWEST: u64 = 3;
/// A worker has at least this share of what the largest has to itself: idle helpers are none.
const SMALLEST_SHARE: u64 = 8;
/// Workers are sized to fill this percentage of the limit.
const FILL_PERCENT: u64 = 90;

pub struct Workers<'a> {
    pub name: &'a str,
    pub members: Vec<&'a Process>,
    /// What the largest has to itself.
    pub each: u64,
    /// What they have to themselves, together.
    private: u64,
    /// What they all map since a fork.
    shared: u64,
    /// All else in the scope that can't be reclaimed.
    pub overhead: u64,
    /// How many would fit. Fewer than the `members`, and 0 if not even one would.
    pub fit: u64,
}

pub fn too_many(case: &Case) -> Option<Finding> {
    let workers = Workers::of(case)?;
    let Workers { name, each, .. } = workers;
    let count = workers.members.len() as u64;
    let clause = format!(
        ", with {count} {name} processes of up to {} each",
        Size(each)
    );
    let mut finding = Finding::new(Cause::TooManyWorkers, clause);
    let held = workers.private + workers.shared;
    let mut text = format!(
        "Together they held {}, {}% of the limit",
        Size(held),
        case.percent(held)?.min(100)
    );
    if workers.shared >= each / 10 {
        text = format!(
            "{text}, counting once the {} that they share",
            Size(workers.shared)
        );
    }
    finding.observe("workers", text + ".");

    if workers.fit > 0 {
        let how = terms::fewer_workers(case, &workers)
            .map(|how| format!(": {how}"))
            .unwrap_or_default();
        let text = format!(
            "Run at most {} of them at a time{how}. Fewer will fit if they had more to grow.",
            workers.fit
        );
        finding.advise("fewer_workers", text);
    }
    let all = each.saturating_mul(count).saturating_add(workers.overhead);
    let wanted = (all / FILL_PERCENT)
        .saturating_mul(100)
        .max(case.limit? / 4 * 5);
    sizing::advise_limit(
        case,
        &mut finding,
        &format!("All {count} at once need more."),
        wanted,
        |_| None,
    );
    Some(finding)
}

impl<'a> Workers<'a> {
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
        candidates.max_by_key(|it| it.private)
    }

    fn weigh(case: &Case<'a>, stem: &'a str, mut members: Vec<&'a Process>) -> Option<Self> {
        let limit = case.limit?;
        let script_of_largest = script(members.first()?);
        members.retain(|it| it.command_line.is_none() || script(it) == script_of_largest);

        // After a fork each process counts the same pages, and the scope counts them once.
        let incident = case.incident;
        let usage = incident
            .timeline
            .last()
            .and_then(|it| it.working_set_bytes)
            .or(incident.scope.usage_bytes)
            .unwrap_or(limit);
        let in_scope = case
            .fresh_memory()
            .and_then(|it| it.anon_bytes)
            .unwrap_or(usage);
        let in_processes = incident
            .consumers
            .iter()
            .map(heap)
            .fold(0, u64::saturating_add);
        let shared = in_processes
            .saturating_sub(in_scope)
            .checked_div(members.len() as u64 - 1)?;

        let own = |process: &Process| heap(process).saturating_sub(shared);
        let each = members.iter().map(|it| own(it)).max()?;
        members.retain(|it| own(it) >= each / SMALLEST_SHARE);
        let count = members.len() as u64;
        let private = members
            .iter()
            .map(|it| own(it))
            .fold(0, u64::saturating_add);
        let holds = count >= FEWEST
            && case.is_over_half(private.checked_add(shared)?)
            && !case.is_over_half(each)
            && private > limit / 4;

        let overhead = usage.saturating_sub(private);
        // Ray's monitor may kill well short of the limit.
        let short_of_threshold = incident
            .threshold_bytes
            .map_or(u64::MAX, |it| it / 100 * 95);
        let fit = (limit / 100 * FILL_PERCENT)
            .min(short_of_threshold)
            .saturating_sub(overhead)
            .checked_div(each)?;
        let first = process_name(&members.first()?.facts);
        let has_one_name = members.iter().all(|it| process_name(&it.facts) == first);
        holds.then(|| Self {
            name: if has_one_name { first } else { stem },
            members,
            each,
            private,
            shared,
            overhead,
            fit: fit.min(count - 1),
        })
    }
}

/// Shared memory is left out: it shows in every process that maps it.
fn heap(process: &Process) -> u64 {
    process
        .facts
        .anon_rss_bytes
        .or(process.facts.rss_bytes)
        .unwrap_or(0)
}

/// Three interpreters are only alike if they run the same thing.
fn script(process: &Process) -> Option<&str> {
    const EXTENSIONS: &[&str] = &["py", "js", "jar", "rb", "pl", "R", "jl", "sh"];
    let is_script = |it: &&String| {
        it.rsplit_once('.')
            .is_some_and(|(_, end)| EXTENSIONS.contains(&end))
    };
    process
        .arguments()
        .iter()
        .skip(1)
        .find(is_script)
        .map(String::as_str)
}

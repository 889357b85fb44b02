//! The kill before. A raise that only bought time is what tells a leak from too small a limit.

use std::time::Duration;

use crate::diagnosis::{Case, Finding};
use crate::event::{Advice, Cause, Level};
use crate::format::{Size, process_name, span};
use crate::incident::EarlierKill;

pub fn add(case: &Case, finding: &mut Finding) -> Option<()> {
    let earlier = case.incident.background.earlier_kills?;
    let text = format!(
        "It is the {} kill of this {} on this node in {}.",
        ordinal(earlier.count.saturating_add(1)),
        owner(case),
        span(earlier.since_first)
    );
    finding.observe("earlier_kills", text);

    let EarlierKill {
        limit_bytes,
        lifetime,
    } = earlier.before_raise?;
    let raise = format!("from {} to {}", Size(limit_bytes), Size(case.limit?));
    if finding.cause != Cause::SteadyGrowth {
        finding.observe(
            "earlier_limit",
            format!("Raising its limit {raise} was not enough."),
        );
        return Some(());
    }
    let suspect = case.suspect();
    let now = case.largest().and_then(|largest| largest.facts.age_ms);
    let delay = match lifetime.zip(now.map(Duration::from_millis)) {
        Some((before, now)) if now > before => {
            format!(", from {} after its start to {}", span(before), span(now))
        }
        _ => String::new(),
    };
    let text = format!(
        "Raising the limit is not working: going {raise} only delayed the kill{delay}. Find what {} \
         keeps: unless it is a job that has to hold all of its input, that is a leak.",
        suspect.map_or("it", |process| process_name(&process.facts))
    );
    // A runtime that is not told of its limit grows into any, with no leak: that is to be tried first.
    let settings = finding
        .advice
        .iter()
        .take_while(|advice| !advice.settings.is_empty());
    finding
        .advice
        .insert(settings.count(), Advice::new("find_leak", text));
    Some(())
}

fn owner<'a>(case: &Case<'a>) -> &'a str {
    let workload = case.incident.workload.as_ref();
    let Some(workload) = workload.filter(|_| case.level() != Some(&Level::Cgroup)) else {
        return "cgroup";
    };
    match &workload.kubernetes {
        _ if workload.slurm.is_some() => "job",
        Some(pod) => pod.owner.as_ref().map_or("pod", |owner| &owner.kind),
        None if workload.container.is_some() => "container",
        None => "unit",
    }
}

fn ordinal(number: u32) -> String {
    match (number, number % 10) {
        (2, _) => "second".into(),
        (3, _) => "third".into(),
        _ if (11..=13).contains(&(number % 100)) => format!("{number}th"),
        (_, 1) => format!("{number}st"),
        (_, 2) => format!("{number}nd"),
        (_, 3) => format!("{number}rd"),
        _ => format!("{number}th"),
    }
}

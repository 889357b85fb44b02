//! Where memory keeps growing: whether a higher limit has been tried, and what holds it, or else the line
//! of code that it grows at.

use std::time::Duration;

use crate::diagnosis::facts::Facts;
use crate::diagnosis::finding::{Finding, Premise, Strength};
use crate::diagnosis::remedy::Remedy;
use crate::event::{Allocations, Cause, Contents, Frame, Item, ItemKind, Language, Reason};
use crate::format::{
    CodeLine, Size, code_lines, explaining_item, frame_name, process_name, span, whole,
};
use crate::incident::{Growth, Pattern};

/// Memory that came evenly during a rise is half as old as the rise, on average. What is much older
/// was there before it, and what is much younger is a temporary.
const AGES: std::ops::Range<f64> = 0.15..0.8;
/// A line or an item must account for this much of the rise.
const MIN_SHARE: f64 = 0.4;
/// Where its growth is unknown, an item must be this much of its process.
const MIN_SHARE_OF_ALL: f64 = 0.6;

pub fn find(facts: &Facts) -> Option<Finding> {
    let finding = Finding::new(Premise::If(&[Cause::SteadyGrowth]));
    let contents = facts.incident.contents.as_ref();
    if let Some(text) = contents.and_then(what_grows) {
        let why = raise_only_delayed(facts).map(|why| why + " ");
        return Some(finding.because(Reason::Retained).advise(
            Strength::Read,
            "find_leak",
            why.unwrap_or_default() + &text,
        ));
    }
    let is_free = contents
        .and_then(explaining_item)
        .is_some_and(|it| it.kind == ItemKind::Free);
    Some(
        match (site(facts).filter(|_| !is_free), raise_only_delayed(facts)) {
            (Some(site), why) => {
                finding.propose(Strength::Read, "find_leak", site, why.unwrap_or_default())
            }
            (None, why) => finding.advise(Strength::Inferred, "find_leak", why?),
        },
    )
}

pub fn how_to_look(facts: &Facts) -> Option<Finding> {
    let finding = Finding::new(Premise::If(&[Cause::SteadyGrowth]));
    Some(finding.advise(Strength::Check, "find_holder", facts.runtime()?.on_growth?))
}

/// The item that has most of the growth.
fn what_grows(contents: &Contents) -> Option<String> {
    let has_growth = contents.growth_bytes.is_some();
    let bytes = |item: &Item| {
        item.growth_bytes
            .filter(|_| has_growth)
            .unwrap_or(item.bytes)
    };
    let headroom = contents
        .items
        .iter()
        .filter(|it| it.is_headroom())
        .map(bytes);
    let all = headroom.fold(
        contents.growth_bytes.unwrap_or(contents.sampled_bytes),
        u64::saturating_sub,
    );
    let least = all as f64
        * if has_growth {
            MIN_SHARE
        } else {
            MIN_SHARE_OF_ALL
        };
    let has_most = |item: &&Item| bytes(item) as f64 > least;
    contents.items.iter().filter(has_most).find_map(|item| {
        let place = frame_name(item.frames.first().unwrap_or(&Frame::default()));
        Some(match (&item.kind, &item.name) {
            (ItemKind::Variable, Some(name)) => {
                format!("What grows is {name}, in {place}. Check what removes entries from it.")
            }
            (ItemKind::Type, _) => {
                let field = item.held_by.last()?;
                let field = field.strip_prefix("static ").unwrap_or(field);
                format!("What grows is under {field}. Check what removes entries from it.")
            }
            (ItemKind::Site, _) if !item.frames.is_empty() => {
                format!("What {place} allocates is kept. Check what removes it.")
            }
            (ItemKind::Goroutines, _) if !item.frames.is_empty() => {
                format!("Goroutines pile up in {place}. Check what ends their wait there.")
            }
            (ItemKind::Threads, Some(name)) => {
                format!("Threads named {name} pile up. Check what shuts them down.")
            }
            _ => return None,
        })
    })
}

/// A raise that only bought time is what tells a leak from too small a limit.
fn raise_only_delayed(facts: &Facts) -> Option<String> {
    let before = facts.incident.background.earlier_kills?.before_raise?;
    let now = facts.largest().and_then(|largest| largest.facts.age_ms);
    let delay = match before.lifetime.zip(now.map(Duration::from_millis)) {
        Some((then, now)) if now > then => {
            format!(", from {} after its start to {}", span(then), span(now))
        }
        _ => String::new(),
    };
    Some(format!(
        "Raising the limit is not working: going from {} to {} only delayed the kill{delay}. Find \
         what {} keeps: unless it is a job that has to hold all of its input, that is a leak.",
        Size(before.limit_bytes),
        Size(facts.limit?),
        (facts.suspect()).map_or("it", |process| process_name(&process.facts))
    ))
}

fn site(facts: &Facts) -> Option<Remedy> {
    let (allocations, shape) = facts.incident.allocations.as_ref().zip(facts.shape)?;
    let (Pattern::Growth(Growth { rise, .. }) | Pattern::Steps(rise)) = shape.pattern else {
        return None;
    };
    let ended_ago = shape.plateau.unwrap_or_default();
    let line = growing_line(allocations, rise.bytes(), rise.duration(), ended_ago)?;
    Some(Remedy::LookAt {
        site: frame_name(line.frame),
        bytes: line.bytes.min(whole(rise.bytes())),
    })
}

/// Only a function with a name is worth sending someone to. In Go the samples count garbage, so
/// they don't say what is kept.
fn growing_line(
    allocations: &Allocations,
    rise_bytes: f64,
    duration: Duration,
    ended_ago: Duration,
) -> Option<CodeLine<'_>> {
    code_lines(&allocations.sites).into_iter().find(|line| {
        let age = (line.age_ms).map(|ms| Duration::from_millis(ms).saturating_sub(ended_ago));
        age.is_some_and(|age| AGES.contains(&age.div_duration_f64(duration)))
            && line.bytes as f64 >= MIN_SHARE * rise_bytes
            && line.frame.function.is_some()
            && line.frame.language != Some(Language::Go)
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn blamed(sites: &[(&str, u64, u64)]) -> Option<String> {
        let site = |&(name, bytes, age_ms): &(&str, u64, u64)| json!({ "bytes": bytes, "age_ms": age_ms, "frames": [{ "function": name }] });
        let sites: Vec<_> = sites.iter().map(site).collect();
        let all = serde_json::from_value(json!({ "sampled_bytes": 0, "sites": sites })).unwrap();
        growing_line(&all, 100.0, Duration::from_secs(1), Duration::ZERO).map(|line| line.name())
    }

    #[test]
    fn neither_what_was_loaded_first_nor_a_temporary_is_the_growth() {
        let (model, batch) = (("model", 900, 1100), ("batch", 300, 20));
        assert_eq!(blamed(&[model, batch, ("leak", 90, 500)]).unwrap(), "leak");
        assert_eq!(blamed(&[model, batch, ("too_small", 30, 500)]), None);
    }
}

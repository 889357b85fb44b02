//! Where memory keeps growing, the first advice names the line of code that it grows at.

use std::time::Duration;

use super::case::Case;
use super::finding::Finding;
use crate::event::{Allocations, Cause, Language};
use crate::format::{CodeLine, Size, code_lines, frame_name, whole};
use crate::incident::{Growth, Pattern};

/// Memory that came evenly during a rise is half as old as the rise, on average. What is much older
/// was there before it, and what is much younger is a temporary.
const AGES: std::ops::Range<f64> = 0.15..0.8;
/// A line must account for this much of the rise.
const MIN_SHARE: f64 = 0.4;

pub fn advise(case: &Case, finding: &mut Finding) {
    let Some((allocations, shape)) = case.incident.allocations.as_ref().zip(case.shape) else {
        return;
    };
    let (Pattern::Growth(Growth { rise, .. }) | Pattern::Steps(rise)) = shape.pattern else {
        return;
    };
    let ended_ago = shape.plateau.unwrap_or_default();
    let line = growing_line(allocations, rise.bytes(), rise.duration(), ended_ago);
    let Some(line) = line.filter(|_| finding.cause == Cause::SteadyGrowth) else {
        return;
    };
    // An allocator hands freed memory to other code, and no sample of pages can see that.
    let text = format!(
        "Start at {}: it first touched about {} of the growth. Check what it and its callers keep.",
        frame_name(line.frame),
        Size(line.bytes.min(whole(rise.bytes()))),
    );
    match finding.advice.first_mut() {
        Some(first) if first.kind == "find_leak" => first.text = format!("{} {text}", first.text),
        _ => finding.advise_first("find_leak", text),
    }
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

//! The limit in the way is `memory.high`. Raising the hard limit would change nothing.

use super::case::Case;
use super::change::{Change, HighChange};
use super::finding::Finding;
use crate::event::Advice;
use crate::format::{Size, spelled};

/// Its `memory.high`, if that is what it is up against.
pub fn high(case: &Case) -> Option<u64> {
    case.limit
        .filter(|&limit| Some(limit) != case.incident.scope.limit_bytes)
}

/// Advises lifting it, or raising it to `size` where there is no hard limit to take over. Returns
/// whether the hard limit has to be raised too.
pub fn advise(case: &Case, finding: &mut Finding, high: u64, size: u64) -> bool {
    let max = case.incident.scope.limit_bytes;
    let HighChange {
        set_by,
        change,
        setting,
        raises_limit,
    } = case
        .ask(|advisor| advisor.set_high(case, size))
        .unwrap_or_else(|| plain(max, size));
    let text = match max {
        Some(max) if !raises_limit => format!(
            "What holds it back is its memory.high of {}, not its limit of {}. {set_by} Try {}.",
            Size(high),
            Size(max),
            change.phrase
        ),
        _ => format!(
            "What holds it back is its memory.high of {}. {set_by} Try {}.",
            Size(high),
            change.phrase
        ),
    };
    let is_new_limit = max.is_none_or(|max| raises_limit && size > max);
    finding.advice.push(Advice {
        command: change.command,
        fragment: change.fragment,
        suggested_bytes: is_new_limit.then_some(size),
        settings: setting.into_iter().collect(),
        ..Advice::new(
            if is_new_limit {
                "raise_limit"
            } else {
                "raise_high"
            },
            text,
        )
    });
    !raises_limit && max.is_some_and(|max| max < size)
}

fn plain(max: Option<u64>, size: u64) -> HighChange {
    let value = max.map_or(spelled(size, ""), |_| "max".into());
    let change = Change::in_words(format!("a memory.high of {value}"));
    HighChange::new("Whatever made the cgroup set that.", change).with_setting("memory.high", value)
}

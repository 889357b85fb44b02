//! The row that says what the memory was.

use std::time::Duration;

use crate::event::{Contents, HeapRuntime, ItemKind, Situation, Summary};
use crate::format::{Size, item_name, notable_items, process_name, span};

/// A reading that is younger than this is of the event's own moment.
const SAME_MOMENT: Duration = Duration::from_millis(500);

/// The lines for a kill or a warning.
pub fn of_situation(situation: &Situation) -> Vec<String> {
    let Some(contents) = &situation.contents else {
        return Vec::new();
    };
    let processes = &situation.top_consumers;
    let whose = match processes.iter().find(|process| process.pid == contents.pid) {
        Some(only) if processes.len() == 1 => format!(" in {}", process_name(only)),
        Some(one) => format!(" in {} (pid {})", process_name(one), one.pid.unwrap_or(0)),
        None => String::new(),
    };
    let whose = match situation.heap {
        Some(_) => whose.replacen(" in ", " in the heap of ", 1),
        None => whose,
    };
    let age = Duration::from_millis(contents.age_ms.unwrap_or(0));
    let when = (age >= SAME_MOMENT).then(|| format!(", read {} earlier", span(age)));
    lines(contents, &(whose + &when.unwrap_or_default()))
}

/// The lines for the summary of a command. After a kill they would repeat those of the kill.
pub fn at_peak(summary: &Summary) -> Vec<String> {
    let contents = (summary.contents.as_ref()).filter(|_| summary.kills < Some(1));
    contents.map_or_else(Vec::new, |it| {
        lines(it, " in its largest process, near the peak")
    })
}

fn lines(contents: &Contents, source: &str) -> Vec<String> {
    let items = notable_items(contents);
    let has = |kind| items.iter().any(|(_, item)| item.kind == kind);
    let caveat = match contents.runtime {
        _ if items.is_empty() => return Vec::new(),
        _ if has(ItemKind::Variable) => " A variable counts all that is reachable from it.",
        Some(HeapRuntime::Go)
            if has(ItemKind::Site) || has(ItemKind::Type) || has(ItemKind::Blocks) =>
        {
            " It was in use at an earlier collection."
        }
        Some(HeapRuntime::Jvm | HeapRuntime::Node) if has(ItemKind::Type) => {
            " Objects count until they are collected."
        }
        _ => "",
    };
    let line = |(percent, item): &(_, &_)| format!("{percent}%  {}", item_name(item, contents));
    let footer = format!("Of {}{source}.{caveat}", Size(contents.sampled_bytes));
    items.iter().map(line).chain([footer]).collect()
}

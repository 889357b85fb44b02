//! Garbage collectors that would have kept under the limit, had they been told of it.

use crate::diagnosis::sizing::spelled;
use crate::diagnosis::{Case, Finding};
use crate::event::Cause;
use crate::incident::Process;
use crate::words::{MIB, Size, parse_size};

/// A heap setting above this percentage of the limit leaves no room for the rest of the process.
const NO_ROOM_PERCENT: u64 = 90;
const HEAP_PERCENT: u64 = 75;

enum Heap {
    /// Only the setting itself is ever quoted: its neighbours may be secrets.
    Set {
        setting: String,
        bytes: u64,
    },
    Unset,
}

pub fn add(case: &Case, finding: &mut Finding) -> Option<()> {
    // Not for too many workers: the sizes below are for a process that has the limit to itself.
    use Cause::{Spike, Startup, SteadyGrowth, Unknown};
    matches!(finding.cause, Startup | Spike | SteadyGrowth | Unknown).then_some(())?;
    let (process, limit) = (case.suspect()?, case.limit?);
    let heap_bytes = limit / 100 * HEAP_PERCENT;
    let (heap, remedy, if_unset) = match process.program()? {
        "java" => (
            jvm(process, limit)?,
            format!("-XX:MaxRAMPercentage={HEAP_PERCENT} and no -Xmx"),
            format!(
                "The JVM has neither -Xmx nor MaxRAMPercentage. If it sees the limit, it keeps its heap to a \
                 part of it, and this was native memory. If not, it sized the heap for the node: try -Xmx{}m.",
                heap_bytes / MIB
            ),
        ),
        "node" | "nodejs" => {
            let remedy = format!("--max-old-space-size={}", heap_bytes / MIB);
            let if_unset = format!(
                "Node has no --max-old-space-size, so its heap may not be sized for this limit. \
                 At this limit, try {remedy}."
            );
            (node(process)?, remedy, if_unset)
        }
        _ => {
            let remedy = format!("GOMEMLIMIT={}", spelled(heap_bytes / MIB * MIB, "iB"));
            let if_unset = format!(
                "It is a Go program without GOMEMLIMIT, so its collector does not know of the limit. \
                 At this limit, try {remedy}."
            );
            (go(process)?, remedy, if_unset)
        }
    };
    match heap {
        Heap::Set { setting, bytes } if case.percent(bytes)? >= NO_ROOM_PERCENT => {
            let text = format!(
                "{setting} lets the heap take {}, which leaves no room under the limit for the rest of the process. \
                 At this limit, use {remedy}.",
                Size(bytes)
            );
            finding.advise_first("heap_setting", text);
        }
        Heap::Set { .. } => {}
        Heap::Unset => finding.advise("heap_setting", if_unset),
    }
    Some(())
}

/// A setting can only be called missing if every place for it was read.
fn unset(process: &Process) -> Option<Heap> {
    let is_whole = process
        .command_line
        .as_ref()
        .is_some_and(|it| !it.truncated);
    (is_whole && process.environment.is_some()).then_some(Heap::Unset)
}

fn words<'a>(process: &'a Process, variable: &str) -> std::str::SplitWhitespace<'a> {
    process
        .variable(variable)
        .unwrap_or_default()
        .split_whitespace()
}

fn jvm(process: &Process, limit: u64) -> Option<Heap> {
    // The last one counts.
    let options: Vec<_> = words(process, "JAVA_TOOL_OPTIONS")
        .chain(words(process, "JDK_JAVA_OPTIONS"))
        .chain(process.arguments().iter().map(String::as_str))
        .chain(words(process, "_JAVA_OPTIONS"))
        .collect();
    let last = |prefixes: &[&str]| {
        let mut latest_first = options.iter().rev();
        latest_first.find_map(|&option| {
            Some((
                option,
                prefixes.iter().find_map(|it| option.strip_prefix(it))?,
            ))
        })
    };
    let (setting, bytes) = if let Some((setting, size)) = last(&["-Xmx", "-XX:MaxHeapSize="]) {
        (setting, parse_size(size).ok()?)
    } else if let Some((setting, percent)) = last(&["-XX:MaxRAMPercentage="]) {
        (
            setting,
            crate::words::whole(percent.parse::<f64>().ok()? / 100.0 * limit as f64),
        )
    } else {
        return unset(process)
            .filter(|_| last(&["@", "-XX:VMOptionsFile", "-XX:Flags", "-XX:MaxRAM"]).is_none());
    };
    Some(Heap::Set {
        setting: setting.into(),
        bytes,
    })
}

fn node(process: &Process) -> Option<Heap> {
    let options =
        words(process, "NODE_OPTIONS").chain(process.arguments().iter().map(String::as_str));
    let mut options = options.map(|option| option.replace('_', "-"));
    match options
        .rfind(|it| it.starts_with("--max-old-space-size") || it.starts_with("--max-heap-size"))
    {
        Some(setting) => {
            let mebibytes: u64 = setting
                .strip_prefix("--max-old-space-size=")?
                .parse()
                .ok()?;
            Some(Heap::Set {
                setting,
                bytes: mebibytes.checked_mul(MIB)?,
            })
        }
        None => unset(process),
    }
}

fn go(process: &Process) -> Option<Heap> {
    match process.variable("GOMEMLIMIT").filter(|&it| it != "off") {
        Some(size) => Some(Heap::Set {
            bytes: parse_size(size).ok()?,
            setting: format!("GOMEMLIMIT={size}"),
        }),
        None => unset(process).filter(|_| process.is_go),
    }
}

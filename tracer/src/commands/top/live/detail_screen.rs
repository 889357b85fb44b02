//! What is shown of the workload that was opened.

use ratatui_core::style::Stylize;
use ratatui_core::text::Line;

use super::details::{Code, Details};
use super::state::Opened;
use crate::event::{Contents, Memory, Process};
use crate::format::{
    Harmless, Size, code_lines, item_name, notable_items, process_name, sampled_percent,
};

const PROCESSES_SHOWN: usize = 6;
const CODE_LINES_SHOWN: usize = 4;

pub fn lines(opened: &Opened) -> Vec<Line<'static>> {
    let ended = if opened.has_ended {
        ", which has ended"
    } else {
        ""
    };
    let mut lines = vec![Line::from(format!("{}{ended}", opened.row.identity.name)).bold()];
    let Some(details) = &opened.details else {
        return lines;
    };
    let situation = &details.situation;
    lines.extend(
        situation
            .memory
            .as_ref()
            .map(|memory| made_of(memory).into()),
    );
    lines.push(Line::default());
    lines.push(Line::from(format!("{:>7} {:>8}  COMMAND", "PID", "MEMORY")).bold());
    let processes = situation.top_consumers.iter().take(PROCESSES_SHOWN);
    lines.extend(processes.map(|process| process_line(process).into()));
    if situation.top_consumers.is_empty() {
        lines.push("No process of it can be seen from here.".into());
    }
    lines.push(Line::default());
    lines.extend(situation.contents.iter().flat_map(holds));
    lines.extend(code(details));
    lines
}

fn holds(contents: &Contents) -> Vec<Line<'static>> {
    let items = notable_items(contents);
    if items.is_empty() {
        return Vec::new();
    }
    let (bytes, pid) = (Size(contents.sampled_bytes), contents.pid.unwrap_or(0));
    let heading = format!("{:>7}  WHAT the {bytes} of pid {pid} is", "SHARE");
    let line = |(percent, item)| format!("{percent:6}%  {}", Harmless(&item_name(item, contents)));
    let lines = items.into_iter().map(line).map(Line::from);
    ([Line::from(heading).bold()].into_iter())
        .chain(lines)
        .chain([Line::default()])
        .collect()
}

fn code(details: &Details) -> Vec<Line<'static>> {
    let Some(allocations) = &details.situation.allocations else {
        return vec![Line::from(match details.code {
            Code::NotTried => "",
            Code::Sampled => "Watching for code that takes new memory. Too few samples so far.",
            Code::Unavailable => {
                "Naming the code takes root and the stack probes: see `oomwhy doctor`."
            }
        })];
    };
    let sampled = allocations.sampled_bytes;
    let heading = format!(
        "{:>7}  CODE that first touched about {} since this screen was opened",
        "SHARE",
        Size(sampled)
    );
    let largest = code_lines(&allocations.sites)
        .into_iter()
        .take(CODE_LINES_SHOWN);
    let lines = largest.filter_map(|line| {
        let percent = sampled_percent(line.bytes, sampled).filter(|&percent| percent > 0)?;
        Some(format!("{percent:6}%  {}", Harmless(&line.name_with_callers())).into())
    });
    [Line::from(heading).bold()]
        .into_iter()
        .chain(lines)
        .collect()
}

fn made_of(memory: &Memory) -> String {
    let parts = [
        (memory.anon_bytes, "heap"),
        (memory.shmem_bytes, "shared"),
        (memory.kernel_bytes, "kernel"),
        (memory.socket_bytes, "sockets"),
        (memory.file_bytes, "page cache"),
    ];
    let describe = |(bytes, name): (Option<u64>, &str)| {
        Some(format!(
            "{} {name}",
            Size(bytes.filter(|&bytes| bytes > 0)?)
        ))
    };
    let parts: Vec<_> = parts.into_iter().filter_map(describe).collect();
    parts.join(", ")
}

fn process_line(process: &Process) -> String {
    let command = match &process.cmdline {
        Some(arguments) => arguments.iter().collect::<Vec<_>>().join(" "),
        None => process_name(process).into(),
    };
    let (pid, memory) = (
        process.pid.unwrap_or(0),
        Size(process.footprint().unwrap_or(0)),
    );
    format!("{pid:7} {memory:>8}  {}", Harmless(&command))
}

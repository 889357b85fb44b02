//! The rows that kills and warnings share.

use super::page::{Page, glued};
use super::sparkline;
use crate::event::{Constraint, Diagnosis, Level, Memory, Process, Scope, Situation};
use crate::format::{Size, process_name, scope_name};

use crate::incident::{RUN_CGROUP_PREFIX, TOP_CONSUMERS};

const CONSUMERS_SHOWN: usize = 4;
/// What is under this share of the largest is not worth a mention.
const NOTABLE_SHARE: u64 = 50;

pub fn lead(page: &mut Page, situation: &Situation) {
    if let Some(diagnosis) = &situation.diagnosis {
        page.sentence(&diagnosis.summary);
    }
    page.gap();
}

pub fn rows(page: &mut Page, situation: &Situation) {
    page.row("limit", limit(&situation.scope));
    page.row(
        "memory",
        sparkline::describe(&situation.timeline, situation.scope.limit_bytes),
    );
    page.row("made of", situation.memory.as_ref().and_then(split));
    page.row("used by", consumers(&situation.top_consumers));
    page.row("holds", super::holds::of_situation(situation));
    code_row(page, super::code::of_situation(situation));
    if let Some(diagnosis) = &situation.diagnosis {
        reasons_and_advice(page, diagnosis);
    }
    page.gap();
}

pub fn code_row(page: &mut Page, row: super::code::Row) {
    page.row("code", row.lines);
    if let Some(command) = row.command {
        page.command(&command);
    }
}

pub fn reasons_and_advice(page: &mut Page, diagnosis: &Diagnosis) {
    for (label, is_growth) in [("grew", true), ("why", false)] {
        let evidence = diagnosis.evidence.iter();
        let evidence = evidence.filter(|evidence| (evidence.kind == "grew") == is_growth);
        page.row(label, evidence.map(|evidence| evidence.text.clone()));
    }
    for (index, advice) in diagnosis.advice.iter().enumerate() {
        let is_change = advice.suggested_bytes.is_some() || !advice.settings.is_empty();
        let label = match index {
            0 => "do",
            _ if is_change => "or",
            _ => "also",
        };
        page.row(label, [advice.text.clone()]);
        for command in advice.command.iter().chain(&advice.fragment) {
            page.command(command);
        }
    }
}

pub fn limit(scope: &Scope) -> Option<String> {
    let size = |bytes| glued(Size(bytes));
    if scope.constraint.is_none() && scope.limit_bytes.is_none() && scope.level.is_none() {
        return None;
    }
    let is_run = |path: &str| {
        path.rsplit('/')
            .next()
            .is_some_and(|name| name.starts_with(RUN_CGROUP_PREFIX))
    };
    let mut parts = vec![match (&scope.level, &scope.cgroup) {
        (_, Some(path)) if is_run(path) => "the command".into(),
        (Some(Level::Cgroup | Level::Unit), Some(path)) => format!("cgroup {path}"),
        _ if let Some(name) = &scope.container => format!("container {name}"),
        _ => scope_name(scope).into(),
    }];
    parts.extend(scope.limit_bytes.map(size));
    if scope.level.is_none() && scope.constraint.is_none() && scope.container.is_none() {
        // All that is known is its size.
        parts.remove(0);
    }
    parts.extend(
        scope
            .high_bytes
            .filter(|&high| Some(high) != scope.limit_bytes)
            .map(|high| format!("throttled above {}", size(high))),
    );
    parts.extend(
        scope
            .swap_usage_bytes
            .filter(|&swap| swap > 0)
            .map(|swap| format!("and {} in swap", size(swap))),
    );
    let mut text = parts.join(", ");
    if let Some(free) = scope
        .node_available_bytes
        .filter(|_| scope.constraint != Some(Constraint::Global))
    {
        text = format!("{text}; the node still had {} free", size(free));
    }
    if scope.group_kill == Some(true) {
        text += "; memory.oom.group killed the whole group";
    }
    Some(text)
}

pub fn split(memory: &Memory) -> Option<String> {
    let dirty = memory.dirty_bytes.unwrap_or(0);
    let parts = [
        (memory.anon_bytes, "heap and stack"),
        (memory.shmem_bytes, "shared"),
        (
            memory.file_bytes.map(|bytes| bytes.saturating_sub(dirty)),
            "page cache",
        ),
        (memory.dirty_bytes, "unwritten page cache"),
        (memory.kernel_bytes, "kernel"),
        (memory.socket_bytes, "sockets"),
        (memory.huge_page_bytes, "huge pages"),
    ];
    let parts = parts
        .into_iter()
        .filter_map(|(bytes, name)| Some((bytes?, name.into())));
    Some(notable(parts)?.join("   "))
}

fn consumers(processes: &[Process]) -> Option<String> {
    let mut shown = notable(processes.iter().filter_map(|process| {
        let (name, bytes) = (process_name(process), process.footprint()?);
        let pid = process.pid.map(|pid| format!("pid {pid}"));
        let growth = process
            .growth_bytes
            .and_then(|growth| u64::try_from(growth).ok());
        let growth = growth.filter(|&growth| growth > bytes / NOTABLE_SHARE);
        let details: Vec<_> = pid
            .into_iter()
            .chain(growth.map(|growth| format!("+{}", Size(growth))))
            .collect();
        Some(match details[..] {
            [] => (bytes, name.into()),
            _ => (bytes, format!("{name} ({})", details.join(", "))),
        })
    }))?;
    // An event lists only the largest processes.
    let or_more = if processes.len() >= TOP_CONSUMERS {
        "at least "
    } else {
        ""
    };
    let more = processes.len() - shown.len();
    shown.extend((more > 0).then(|| glued(format_args!("and {or_more}{more} more"))));
    Some(shown.join("   "))
}

/// `1.6 GiB first`, `240 MiB second`
fn notable(parts: impl Iterator<Item = (u64, String)>) -> Option<Vec<String>> {
    let mut parts: Vec<_> = parts.filter(|(bytes, _)| *bytes > 0).collect();
    parts.sort_by_key(|(bytes, _)| std::cmp::Reverse(*bytes));
    let floor = parts.first()?.0 / NOTABLE_SHARE;
    let shown = parts
        .iter()
        .take(CONSUMERS_SHOWN)
        .filter(|(bytes, _)| *bytes >= floor);
    Some(
        shown
            .map(|(bytes, name)| glued(format_args!("{} {name}", Size(*bytes))))
            .collect(),
    )
}

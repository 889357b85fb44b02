//! The rows that kills and warnings share.

use super::page::{Page, glued};
use super::sparkline;
use crate::event::{Constraint, Level, Memory, Process, Scope, Situation};
use crate::words::{Size, process_name, scope_name};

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
    if let Some(diagnosis) = &situation.diagnosis {
        page.row("why", diagnosis.evidence.iter().map(|it| it.text.clone()));
        let mut label = "next";
        for advice in &diagnosis.advice {
            page.row(std::mem::take(&mut label), [advice.text.clone()]);
            (advice.command.iter().chain(&advice.fragment))
                .for_each(|command| page.command(command));
        }
    }
    page.gap();
}

pub fn limit(scope: &Scope) -> Option<String> {
    let size = |bytes| glued(Size(bytes));
    let mut parts = vec![match (&scope.level, &scope.cgroup) {
        (Some(Level::Cgroup | Level::Unit), Some(path)) => format!("cgroup {path}"),
        _ if let Some(name) = &scope.container => format!("container {name}"),
        (None, _) if scope.constraint.is_none() && scope.limit_bytes.is_none() => return None,
        _ => scope_name(scope).into(),
    }];
    parts.extend(scope.limit_bytes.map(size));
    parts.extend(
        scope
            .high_bytes
            .filter(|&it| Some(it) != scope.limit_bytes)
            .map(|it| format!("throttled above {}", size(it))),
    );
    parts.extend(
        scope
            .swap_usage_bytes
            .filter(|&it| it > 0)
            .map(|it| format!("and {} in swap", size(it))),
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
    let parts = [
        (memory.anon_bytes, "heap and stack"),
        (memory.shmem_bytes, "shared"),
        (memory.file_bytes, "page cache"),
        (memory.kernel_bytes, "kernel"),
        (memory.socket_bytes, "sockets"),
    ];
    notable(
        parts
            .into_iter()
            .filter_map(|(bytes, name)| Some((bytes?, name.into()))),
    )
}

fn consumers(processes: &[Process]) -> Option<String> {
    notable(processes.iter().filter_map(|process| {
        let name = process_name(process);
        let text = match process.growth_bytes.and_then(|it| u64::try_from(it).ok()) {
            Some(growth) if growth > process.footprint()? / NOTABLE_SHARE => {
                format!("{name} (+{})", Size(growth))
            }
            _ => name.into(),
        };
        Some((process.footprint()?, text))
    }))
}

/// `1.6 GiB first   240 MiB second`
fn notable(parts: impl Iterator<Item = (u64, String)>) -> Option<String> {
    let mut parts: Vec<_> = parts.filter(|(bytes, _)| *bytes > 0).collect();
    parts.sort_by_key(|(bytes, _)| std::cmp::Reverse(*bytes));
    let floor = parts.first()?.0 / NOTABLE_SHARE;
    let shown = parts
        .iter()
        .take(CONSUMERS_SHOWN)
        .filter(|(bytes, _)| *bytes >= floor);
    let shown: Vec<_> = shown
        .map(|(bytes, name)| glued(format_args!("{} {name}", Size(*bytes))))
        .collect();
    Some(shown.join("   "))
}

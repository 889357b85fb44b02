//! The sizes, for people.

use std::fmt::Write;

use anstyle::{AnsiColor, Style};

use super::accounts::Accounts;
use super::advice::{advice, basis};
use super::fleet::Fleet;
use super::record::Record;
use super::rule::Verdict;
use crate::format::{GIB, Harmless, Size, count, recurring_name};
use crate::platforms::Platforms;
use crate::render::{Page, Text};

const URGENT: Style = AnsiColor::Red.on_default().bold();
const SAVING: Style = AnsiColor::Green.on_default().bold();
const NOTHING: &str = "There is no container, Slurm job or unit to size. \
    `oomwhy trace --history` records their usage when they end, and at least once a day.";

pub fn page(fleet: &Fleet, platforms: &Platforms, limit: usize, options: &Text) -> String {
    let ranked = fleet.ranked();
    if ranked.is_empty() {
        return options.paragraph(NOTHING);
    }
    let mut page = Page::new(options);
    for record in ranked.iter().take(limit) {
        entry(&mut page, record, platforms);
    }
    let mut totals = totals(&ranked);
    if ranked.len() > limit {
        let _ = write!(
            totals,
            " The first {limit} are shown; see --limit and -o json."
        );
    }
    page.finish() + &accounts(&fleet.accounts, limit) + &options.paragraph(&totals)
}

fn entry(page: &mut Page, record: &Record, platforms: &Platforms) {
    let (verdict, description) = (Verdict::of(record), record.description());
    let (title, style) = match verdict {
        Verdict::Killed(Some(_)) | Verdict::FullHeap(_) | Verdict::Raise(_) => ("raise", URGENT),
        Verdict::Lower(_) => ("lower", SAVING),
        Verdict::Set(_) => ("unsized", Style::new()),
        Verdict::Keep(_) => ("keep", Style::new()),
        _ => ("no size", Style::new()),
    };
    let name = recurring_name(&description.workload).unwrap_or_default();
    let sizes = match (record.limit.or(record.request), verdict.size()) {
        (Some(present), Some(size)) if present != size => {
            format!(": {} → {}", Size(present), Size(size))
        }
        (_, Some(size)) => format!(": {}", Size(size)),
        (_, None) => String::new(),
    };
    page.headline("", &format!("{title:8}"), style, &format!("{name}{sizes}"));
    page.row("rests on", [basis(record)]);
    if !matches!(verdict, Verdict::Keep(_)) {
        for advice in advice(record, &description, platforms) {
            page.row("do", [advice.text]);
            for command in advice.command.iter().chain(&advice.fragment) {
                page.command(command);
            }
        }
    }
    page.gap();
}

fn totals(records: &[&Record]) -> String {
    let (mut freed, mut taken, mut without_size) = (0u64, 0u64, 0);
    for record in records {
        let verdict = Verdict::of(record);
        let bytes = verdict.freed_bytes(record).unwrap_or(0);
        let total = if bytes > 0 { &mut freed } else { &mut taken };
        *total = total.saturating_add(bytes.unsigned_abs());
        without_size += usize::from(verdict.size().is_none());
    }
    let mut text = count(records.len(), "workload");
    if without_size > 0 {
        let _ = write!(text, ", {without_size} without a size");
    }
    let _ = write!(
        text,
        ". While they all run, these sizes would free {}",
        Size(freed)
    );
    if taken > 0 {
        let _ = write!(text, ", and reserve {} more for others", Size(taken));
    }
    text + "."
}

/// Those that left the most unused first.
fn accounts(accounts: &Accounts, limit: usize) -> String {
    let gib_hours = |byte_seconds: f64| byte_seconds / GIB as f64 / 3600.0;
    let mut rows: Vec<_> = accounts.0.iter().collect();
    if rows.is_empty() {
        return String::new();
    }
    rows.sort_by(|(_, one), (_, other)| {
        let [one, other] =
            [one, other].map(|totals| totals.requested_byte_seconds - totals.used_byte_seconds);
        other.total_cmp(&one)
    });
    let mut text = format!(
        "{:18} {:18} {:>7} {:>15} {:>10} {:>5}\n",
        "SLURM USER", "ACCOUNT", "JOBS", "REQUESTED GiB·h", "USED GiB·h", "USED"
    );
    for ((user, account), totals) in rows.into_iter().take(limit) {
        let (requested, used) = (totals.requested_byte_seconds, totals.used_byte_seconds);
        let _ = writeln!(
            text,
            "{:18} {:18} {:7} {:15.2} {:10.2} {:4.0}%",
            Harmless(user).to_string(),
            Harmless(account).to_string(),
            totals.jobs,
            gib_hours(requested),
            gib_hours(used),
            100.0 * used / requested.max(1.0),
        );
    }
    text + "\n"
}

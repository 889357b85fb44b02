//! `sacct`'s table, in columns or with `-P`, with any fields, and with its heading or without.

use super::job::named_in;
use super::records::{out_of_memory, with_sampled_peak};
use crate::event::Slurm;
use crate::format::parse_size;
use crate::incident::{Per, Request};
use crate::sources::messages::{Message, Text, pattern};

#[derive(Clone, Copy, Default)]
struct Heading<'a> {
    names: &'a str,
    /// The line of dashes, which shows where each column lies.
    rule: &'a str,
}

struct Row<'a> {
    at: usize,
    text: &'a str,
    heading: Heading<'a>,
    job: Slurm,
    is_step: bool,
}

pub fn jobs(text: Text) -> Vec<Message> {
    let whole = text.whole();
    let lines = whole.all(pattern!(
        r"^(?<names>[^\n]*\b(?:JobID|ReqMem|MaxRSS)\b[^\n]*)(?:\n(?<rule>[-\x20]+)$)?"
        r"|^(?<row>[[:blank:]]*(?<job>\d+)(?:_(?<task>\d+)|\+\d+)?(?<dot>\.[\w+]*)?[[:blank:]|][^\n]*)"
    ));
    let (mut heading, mut rows) = (Heading::default(), Vec::new());
    for line in lines {
        if let Some(names) = line.get_row("names") {
            let rule = line.get_row("rule").unwrap_or_default();
            heading = Heading { names, rule };
        } else if let (Some(text), Some(job)) = (line.get_row("row"), named_in(&line)) {
            let (at, is_step) = (line.at(), line.has("dot"));
            rows.push(Row {
                at,
                text,
                heading,
                job,
                is_step,
            });
        }
    }
    let jobs = rows.chunk_by(|one, next| one.job == next.job);
    let messages = jobs.filter_map(message);
    messages
        .filter(|message| text.includes(message.at))
        .collect()
}

fn message(rows: &[Row]) -> Option<Message> {
    let state = pattern!(r"[\s|]OUT_OF_ME");
    let failed = rows.iter().find(|row| Text::new(row.text).has(state))?;
    let first = &rows[0];
    let count = |name| first.cell(name)?.parse::<u64>().ok();
    let nodes = count("NNodes").or_else(|| count("AllocNodes"));
    let asked = first.requested_memory();
    let size = asked.and_then(|text| parse_size(text.trim_end_matches(['n', 'c'])).ok());
    // Before Slurm 21.08 a letter says whether it is for each node or each CPU. Now it is for all.
    let (total, request) = match asked.and_then(|text| text.chars().last()) {
        Some('n') => (
            size.and_then(|size| size.checked_mul(nodes.unwrap_or(1))),
            None,
        ),
        Some('c') => {
            let cpus = count("AllocCPUS").or_else(|| count("NCPUS"));
            let total = size
                .zip(cpus)
                .and_then(|(size, cpus)| size.checked_mul(cpus));
            (
                total,
                size.map(|bytes| Request {
                    per: Per::Cpu,
                    bytes,
                }),
            )
        }
        _ => (size, None),
    };
    let limit = total.and_then(|total| total.checked_div(nodes.unwrap_or(1)));
    let is_ambiguous =
        limit.is_some() && nodes.is_none() && asked.is_some_and(|text| !text.ends_with('n'));
    let caveat = is_ambiguous.then(|| {
        "sacct gives the memory of all the job's nodes together. If it had several, divide these \
         sizes by their number."
            .to_owned()
    });
    let peaks = rows
        .iter()
        .filter_map(|row| parse_size(row.cell("MaxRSS")?).ok());
    let message = out_of_memory(failed.at, Some(first.job.clone()), limit, request);
    Some(with_sampled_peak(message, peaks.max()).observe("nodes", caveat))
}

impl<'a> Row<'a> {
    fn cell(&self, name: &str) -> Option<&'a str> {
        let Heading { names, rule } = self.heading;
        let cell = if names.contains('|') {
            let index = names.split('|').position(|other| other.trim() == name)?;
            self.text.split('|').nth(index)?
        } else {
            let index = names.split_whitespace().position(|other| other == name)?;
            let column = Text::new(rule).all(pattern!("-+")).nth(index)?;
            let is_gap = |at: usize| {
                self.text
                    .as_bytes()
                    .get(at)
                    .is_none_or(|&byte| byte == b' ')
            };
            // Where pasting has changed the spaces, the columns no longer line up.
            let mut gaps = rule.match_indices(' ');
            if !gaps.all(|(at, _)| is_gap(at)) {
                return None;
            }
            self.text
                .get(column.at()..column.end().min(self.text.len()))?
        };
        Some(cell.trim()).filter(|cell| !cell.is_empty())
    }

    fn requested_memory(&self) -> Option<&'a str> {
        let text = Text::new(self.text);
        // A job's own row has no figures of usage, so its only size is the request.
        let only_size = || {
            let mut sizes = text.all(pattern!(r"[\s|](?<size>[\d.]+[MGT])(?:[\s|]|$)"));
            let size = sizes.next()?.get("size");
            let is_request = !self.is_step && self.heading.names.contains("ReqMem");
            size.filter(|_| is_request && sizes.next().is_none())
        };
        (self.cell("ReqMem"))
            .or_else(|| text.value(pattern!(r"[\s|](?<value>[\d.]+[MGT][nc])\b")))
            .or_else(|| {
                text.value(pattern!(r"\bmem=(?<value>[\d.]+[MGT])"))
                    .filter(|_| !self.is_step)
            })
            .or_else(only_size)
    }
}

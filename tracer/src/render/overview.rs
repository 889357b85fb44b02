//! The table of workloads that `report -o list` prints, and that a longer report opens with.

use std::fmt::Write;

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::{Page, Text};
use crate::format::{Harmless, count};

/// A longer cell pushes the rest of its own row aside, and does not widen the others.
const MAX_WIDTH: usize = 60;

#[derive(Debug, Default)]
pub struct Overview {
    pub rows: Vec<Row>,
    /// The workloads for which there was no room.
    pub more: usize,
}

#[derive(Debug)]
pub struct Row {
    pub kills: String,
    pub nodes: String,
    pub first: Option<Timestamp>,
    pub last: Option<Timestamp>,
    pub name: String,
    pub cause: String,
    pub advice: Option<String>,
}

impl Overview {
    pub const TITLES: [&str; 7] = ["KILLS", "WORKLOAD", "NODES", "FIRST", "LAST", "CAUSE", "DO"];

    /// Each row under the `TITLES`, safe on a terminal.
    pub fn cells(&self, zone: &TimeZone) -> impl Iterator<Item = [String; 7]> {
        let time = |time: Option<Timestamp>| match time {
            Some(time) => time.to_zoned(zone.clone()).strftime("%m-%d %R").to_string(),
            None => "-".into(),
        };
        self.rows.iter().map(move |row| {
            let (first, last) = (time(row.first), time(row.last));
            let advice = row.advice.as_deref().unwrap_or("-");
            [
                &row.kills, &row.name, &row.nodes, &first, &last, &row.cause, advice,
            ]
            .map(|cell| Harmless(cell).to_string())
        })
    }

    pub fn left_out(&self) -> Option<String> {
        let more = Some(self.more).filter(|&more| more > 0)?;
        let more = count(more, "more workload");
        Some(format!("And {more}; raise --limit, or add a filter."))
    }

    /// One line for each workload, however long.
    pub fn as_lines(&self, zone: &TimeZone) -> String {
        let lines = self.aligned(zone).into_iter();
        let lines = lines.map(|(start, advice)| format!("{start}{advice}"));
        lines.chain(self.left_out()).map(|it| it + "\n").collect()
    }

    /// With the advice under each row, where a terminal has room for it.
    pub fn as_text(&self, options: &Text) -> String {
        let mut text = String::new();
        for (index, (start, advice)) in self.aligned(&options.zone).into_iter().enumerate() {
            let mut page = Page::new(options);
            if index > 0 && advice != "-" {
                page.sentence(&advice);
            }
            let _ = write!(text, "{}\n{}", start.trim_end(), page.finish());
        }
        text + &self.left_out().map(|it| it + "\n").unwrap_or_default()
    }

    /// The titles and each row: its columns, and apart from them its advice.
    fn aligned(&self, zone: &TimeZone) -> Vec<(String, String)> {
        let titles = (!self.rows.is_empty()).then(|| Self::TITLES.map(String::from));
        let table: Vec<_> = titles.into_iter().chain(self.cells(zone)).collect();
        let widths: [usize; 6] = std::array::from_fn(|column| {
            let widths = table.iter().map(|row| row[column].chars().count());
            widths
                .filter(|&width| width <= MAX_WIDTH)
                .max()
                .unwrap_or(0)
        });
        let align = |[kills, cells @ .., advice]: [String; 7]| {
            let mut start = format!("{kills:>0$}  ", widths[0]);
            for (cell, width) in cells.iter().zip(&widths[1..]) {
                let _ = write!(start, "{cell:width$}  ");
            }
            (start, advice)
        };
        table.into_iter().map(align).collect()
    }
}

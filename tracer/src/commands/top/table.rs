//! The table as it is printed, and as a node sends it.

use std::io::{self, Write};

use serde::{Deserialize, Serialize};

use crate::format::Harmless;

/// Everything but the name, which takes the rest of the line.
pub const COLUMNS: [(&str, u16); 8] = [
    ("USED", 5),
    ("LIMIT", 5),
    ("FULL", 4),
    ("TREND", 6),
    ("GROWTH", 8),
    ("LEFT", 7),
    ("PSI", 4),
    ("KILLS", 5),
];

pub type Cells = [String; COLUMNS.len()];

/// What `top --cluster` asks of each node.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Question {
    pub filter: crate::history::query::Filter,
    pub limit: usize,
}

/// One row, from a node.
#[derive(Serialize, Deserialize)]
pub struct Line {
    /// The least is the most urgent.
    pub rank: Rank,
    pub cells: Cells,
    pub name: String,
    /// As `-o json` prints it.
    pub event: Option<String>,
}

/// The milliseconds that are left, the millionths of its limit that are free, and the inverse of its size.
pub type Rank = (u64, i64, u64);

/// What follows the `COLUMNS` is last, so that it is never cut.
pub fn write(
    out: &mut impl Write,
    title: String,
    rows: impl Iterator<Item = (Cells, String)>,
) -> io::Result<()> {
    let header = (COLUMNS.map(|(title, _)| title.into()), title);
    for (cells, rest) in [header].into_iter().chain(rows) {
        for (cell, (_, width)) in cells.iter().zip(COLUMNS) {
            write!(
                out,
                "{:>1$} ",
                Harmless(cell).to_string(),
                usize::from(width)
            )?;
        }
        writeln!(out, " {}", Harmless(&rest))?;
    }
    Ok(())
}

//! One row for each workload in trouble, the worst first.

use std::cmp::Reverse;
use std::collections::HashSet;

use super::groups::Groups;
use super::tally::Tally;
use crate::format::count;
use crate::render::overview::{Overview, Row};

/// `others` are in the order of how bad they are. A workload gets a row for the worst that it had.
pub fn overview(kills: &Groups, others: &[&Groups], limit: usize) -> Overview {
    let mut listed: HashSet<_> = kills.tallies().map(mark).collect();
    let mut rows: Vec<_> = worst_first(kills).map(|tally| (tally, true)).collect();
    for groups in others {
        let new = worst_first(groups).filter(|tally| listed.insert(mark(tally)));
        rows.extend(new.map(|tally| (tally, false)));
    }
    Overview {
        more: rows.len().saturating_sub(limit),
        rows: rows.into_iter().take(limit).map(row).collect(),
    }
}

fn mark(tally: &Tally) -> u64 {
    tally.outline.marks[0]
}

fn worst_first(groups: &Groups) -> impl Iterator<Item = &Tally> {
    let mut tallies: Vec<_> = groups.tallies().collect();
    tallies.sort_by_key(|it| (Reverse((it.count, it.last.0)), &it.outline.name, it.last));
    tallies.into_iter()
}

fn row((tally, is_of_kills): (&Tally, bool)) -> Row {
    let outline = &tally.outline;
    Row {
        kills: match (is_of_kills, tally.may_be_short) {
            (true, false) => tally.count.to_string(),
            (true, true) => format!("{}+", tally.count),
            (false, _) => "0".into(),
        },
        nodes: match (tally.nodes.len(), tally.nodes.first()) {
            (_, None) => "-".into(),
            (1, Some(node)) => format!("{node:.100}"),
            (nodes, _) => count(nodes, "node"),
        },
        first: tally.first,
        last: tally.last.0,
        name: outline.name.clone(),
        cause: outline.cause.clone(),
        advice: outline.advice.clone(),
    }
}

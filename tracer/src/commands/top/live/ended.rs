//! A workload that dies takes its cgroup with it, just when someone is looking at it.

use std::collections::VecDeque;
use std::time::Duration;

use super::row::Row;

const KEPT_FOR: Duration = Duration::from_mins(2);
const MAX_KEPT: usize = 256;
const NEARLY_FULL: f64 = 0.8;
const NEARLY_OUT: Duration = Duration::from_mins(1);

/// The last rows of the cgroups that have gone, and the uptime at which each did.
#[derive(Default)]
pub struct Ended(VecDeque<(Duration, Row)>);

impl Ended {
    pub fn add(&mut self, now: Duration, row: Row) {
        if self.0.len() == MAX_KEPT {
            self.0.pop_front();
        }
        let has_ended = true;
        self.0.push_back((now, Row { has_ended, ..row }));
    }

    /// The latest of each name, unless one of the `running` has taken its place.
    pub fn rows(&self, now: Duration, running: &[Row]) -> Vec<Row> {
        let mut rows: Vec<Row> = Vec::new();
        for (_, row) in self.0.iter().rev().filter(|(at, _)| now < *at + KEPT_FOR) {
            let mut others = running.iter().chain(&rows);
            if others.all(|other| other.identity.name != row.identity.name) {
                rows.push(row.clone());
            }
        }
        rows
    }
}

/// Whether it may have ended for lack of memory. Its kill comes after its last sample.
pub fn may_have_died(row: &Row) -> bool {
    row.kills > Some(0)
        || row.fullness() >= Some(NEARLY_FULL)
        || row.time_left.is_some_and(|left| left < NEARLY_OUT)
}

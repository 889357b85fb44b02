//! Keeps a crash loop or a frequent job from filling the history. A run that tells nothing new
//! is added to one event, which waits for the next report.

use std::collections::HashMap;

use crate::event::{RecurringKey, Usage, Workload};
use crate::incident::Share;

const MAX_WORKLOADS: usize = 1024;
/// Between two reports. A user who starts units without end could otherwise push all else out of
/// the history.
const MAX_WRITTEN_PER_SHARE: u32 = 100;
const MAX_SHARES: usize = 16_384;
/// A peak that is higher by less than this share is nothing new.
const NOTABLE: u64 = 20;

#[derive(Default)]
pub struct EndedRuns {
    /// By workload, and by whether the runs failed.
    workloads: HashMap<(RecurringKey, bool), Folded>,
    written: HashMap<Share, u32>,
}

struct Folded {
    written: Facts,
    waiting: Option<Box<Usage>>,
}

/// What a size depends on.
#[derive(Clone, Copy)]
struct Facts {
    peak: u64,
    limit: Option<u64>,
    is_growing: bool,
}

pub fn key_of(workload: Option<&Workload>) -> Option<RecurringKey> {
    workload?.recurring_key()
}

impl EndedRuns {
    /// Gives the run back if it is to be written now.
    pub fn add(&mut self, run: Usage) -> Option<Usage> {
        let run = self.fold_unless_new(run)?;
        if self.written.len() >= MAX_SHARES {
            self.written.clear();
        }
        let share = Share::of_cgroup(run.scope.cgroup.as_deref().unwrap_or_default());
        let written = self.written.entry(share).or_default();
        *written = written.saturating_add(1);
        (*written <= MAX_WRITTEN_PER_SHARE).then_some(run)
    }

    fn fold_unless_new(&mut self, run: Usage) -> Option<Usage> {
        let is_counted = run.whole_runs.or(run.failed_runs).is_some();
        let Some(key) = key_of(run.workload.as_ref()).filter(|_| is_counted) else {
            return Some(run);
        };
        let key = (key, run.failed_runs.is_some());
        let facts = Facts {
            peak: run.peak_working_set_bytes.unwrap_or(0),
            limit: run.scope.limit_bytes,
            is_growing: run.growing.is_some(),
        };
        let Some(Folded { written, waiting }) = self.workloads.get_mut(&key) else {
            if self.workloads.len() < MAX_WORKLOADS {
                let waiting = None;
                self.workloads.insert(
                    key,
                    Folded {
                        written: facts,
                        waiting,
                    },
                );
            }
            return Some(run);
        };
        if facts.peak > written.peak + written.peak / NOTABLE
            || facts.limit != written.limit
            || facts.is_growing && !written.is_growing
        {
            *written = Facts {
                peak: facts.peak.max(written.peak),
                is_growing: facts.is_growing || written.is_growing,
                ..facts
            };
            // What waits may have the old limit, and must not come after this.
            return Some(fold(waiting.take(), run));
        }
        *waiting = Some(Box::new(fold(waiting.take(), run)));
        None
    }

    pub fn take_waiting(&mut self) -> impl Iterator<Item = Usage> {
        self.written.clear();
        (self.workloads.drain()).filter_map(|(_, folded)| Some(*folded.waiting?))
    }
}

fn fold(earlier: Option<Box<Usage>>, mut run: Usage) -> Usage {
    let Some(earlier) = earlier else { return run };
    let sum = |one: Option<u64>, other: Option<u64>| Some(one? + other?);
    run.peak_working_set_bytes = (run.peak_working_set_bytes).max(earlier.peak_working_set_bytes);
    run.peak_bytes = run.peak_bytes.max(earlier.peak_bytes);
    run.scope.swap_usage_bytes = (run.scope.swap_usage_bytes).max(earlier.scope.swap_usage_bytes);
    run.growing = run.growing.or(earlier.growing);
    run.observed_ms = sum(run.observed_ms, earlier.observed_ms);
    run.whole_runs = sum(run.whole_runs, earlier.whole_runs);
    run.failed_runs = sum(run.failed_runs, earlier.failed_runs);
    run
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn failed_runs_are_added_up_apart() {
        let mut ended = EndedRuns::default();
        let run = |outcome: &str| -> Usage {
            let workload = serde_json::json!({ "systemd": { "unit": "cron.service" } });
            serde_json::from_value(serde_json::json!({ "workload": workload, outcome: 1 })).unwrap()
        };
        let outcomes = ["whole_runs", "failed_runs"].repeat(5).into_iter();
        let mut written: Vec<_> = outcomes.filter_map(|name| ended.add(run(name))).collect();
        written.extend(ended.take_waiting());
        let mut counts: Vec<_> = (written.iter())
            .map(|usage| [usage.whole_runs, usage.failed_runs].map(Option::unwrap_or_default))
            .collect();
        counts.sort_unstable();
        assert_eq!(counts, [[0, 1], [0, 4], [1, 0], [4, 0]]);
    }

    #[test]
    fn a_thousand_runs_take_three_events_and_none_is_lost() {
        let mut ended = EndedRuns::default();
        let run = |index: u64| -> Usage {
            let peak = if index == 500 { 9000 } else { 1000 + index % 7 };
            serde_json::from_value(serde_json::json!({
                "workload": { "systemd": { "unit": "cron.service" } },
                "peak_working_set_bytes": peak, "observed_ms": 10, "whole_runs": 1,
            }))
            .unwrap()
        };
        let mut written: Vec<_> = (0..1000)
            .filter_map(|index| ended.add(run(index)))
            .collect();
        written.extend(ended.take_waiting());
        let facts = |usage: &Usage| (usage.whole_runs, usage.peak_working_set_bytes);
        assert_eq!(
            written.iter().map(facts).collect::<Vec<_>>(),
            [(1, 1000), (500, 9000), (499, 1006)].map(|(runs, peak)| (Some(runs), Some(peak)))
        );
    }
}

//! Keeps a crash loop or a frequent job from filling the history. A run that tells nothing new
//! is added to one event, which waits for the next report.

use std::collections::{BTreeSet, HashMap};
use std::num::NonZero;
use std::time::Duration;

use lru::LruCache;

use crate::event::{Ending, ManagedRuntime, RecurringKey, Usage, Workload};
use crate::format::millis;
use crate::incident::QuotaKey;

const MAX_WORKLOADS: usize = 1024;
/// Between two reports. A user who starts units without end could otherwise push all else out of
/// the history.
const MAX_WRITTEN_PER_SHARE: u32 = 100;
const MAX_SHARES: NonZero<usize> = NonZero::new(16_384).unwrap();
/// A peak that is higher by less than this share is nothing new.
const NOTABLE: u64 = 20;

pub struct EndedRuns {
    workloads: HashMap<RunLikeness, Folded>,
    written: LruCache<QuotaKey, u32>,
    dropped: u64,
}

/// Only runs that `size` would treat alike are added up.
#[derive(PartialEq, Eq, Hash)]
struct RunLikeness {
    workload: RecurringKey,
    ending: Option<Ending>,
    runtimes: Option<BTreeSet<ManagedRuntime>>,
    heap_limit: Option<u64>,
    knows_cache: bool,
}

struct Folded {
    written: RunFacts,
    waiting: Option<Box<AlikeRuns>>,
}

/// Some runs added up, with the uptimes of the first one's start and of the last one's end.
struct AlikeRuns {
    usage: Usage,
    began: Duration,
    ended: Duration,
}

/// What a size depends on.
#[derive(Clone, Copy)]
struct RunFacts {
    peak: u64,
    cache: u64,
    limit: Option<u64>,
    is_growing: bool,
}

pub fn key_of(workload: Option<&Workload>) -> Option<RecurringKey> {
    workload?.recurring_key()
}

impl Default for EndedRuns {
    fn default() -> Self {
        Self {
            workloads: HashMap::new(),
            written: LruCache::new(MAX_SHARES),
            dropped: 0,
        }
    }
}

impl EndedRuns {
    /// Takes a run that has just ended, and gives it back if it is to be written now.
    pub fn add(&mut self, run: Usage, now: Duration) -> Option<Usage> {
        let run = self.fold_unless_new(run, now)?;
        let share = QuotaKey::of_cgroup(run.scope.cgroup.as_deref().unwrap_or_default());
        let written = self.written.get_or_insert_mut(share, || 0);
        *written = written.saturating_add(1);
        // The first tells `size` that runs are missing. A loss for each would flood the history too.
        self.dropped += u64::from(*written == MAX_WRITTEN_PER_SHARE + 1);
        (*written <= MAX_WRITTEN_PER_SHARE).then_some(run)
    }

    /// Since the last call.
    pub fn count_dropped(&mut self) -> u64 {
        std::mem::take(&mut self.dropped)
    }

    fn fold_unless_new(&mut self, run: Usage, now: Duration) -> Option<Usage> {
        let is_counted = run.whole_runs.or(run.failed_runs).is_some();
        let Some(workload) = key_of(run.workload.as_ref()).filter(|_| is_counted) else {
            return Some(run);
        };
        let key = RunLikeness {
            workload,
            ending: run.ending.clone(),
            runtimes: run.runtimes.clone(),
            heap_limit: run.heap.as_ref().map(|heap| heap.limit_bytes),
            knows_cache: run.peak_cache_in_use_bytes.is_some(),
        };
        let facts = RunFacts {
            peak: run.peak_working_set_bytes.unwrap_or(0),
            cache: run.peak_cache_in_use_bytes.unwrap_or(0),
            limit: run.scope.limit_bytes,
            is_growing: run.growing.is_some(),
        };
        let Some(Folded { written, waiting }) = self.workloads.get_mut(&key) else {
            if self.workloads.len() < MAX_WORKLOADS {
                self.workloads.insert(
                    key,
                    Folded {
                        written: facts,
                        waiting: None,
                    },
                );
            }
            return Some(run);
        };
        let runs = AlikeRuns::add(waiting.take(), run, now);
        let noise = (written.peak + written.cache) / NOTABLE;
        if facts.peak > written.peak + written.peak / NOTABLE
            || facts.cache > written.cache + noise
            || facts.limit != written.limit
            || facts.is_growing && !written.is_growing
        {
            *written = RunFacts {
                peak: facts.peak.max(written.peak),
                cache: facts.cache.max(written.cache),
                is_growing: facts.is_growing || written.is_growing,
                ..facts
            };
            // What waits may have the old limit, and must not come after this.
            return Some(runs.into_usage(now));
        }
        *waiting = Some(Box::new(runs));
        None
    }

    pub fn take_waiting(&mut self, now: Duration) -> impl Iterator<Item = Usage> {
        while let Some((_, written)) = self.written.pop_lru() {
            self.dropped += u64::from(written.saturating_sub(MAX_WRITTEN_PER_SHARE + 1));
        }
        (self.workloads.drain())
            .filter_map(move |(_, folded)| Some(folded.waiting?.into_usage(now)))
    }
}

impl AlikeRuns {
    fn add(earlier: Option<Box<Self>>, mut run: Usage, now: Duration) -> Self {
        let length = Duration::from_millis(run.observed_ms.unwrap_or(0));
        let mut began = now.saturating_sub(length);
        if let Some(earlier) = earlier {
            // Runs at the same time must not add up to a day.
            let new = length.min(now.saturating_sub(earlier.ended));
            began = began.min(earlier.began);
            let earlier = earlier.usage;
            let sum = |one: Option<u64>, other: Option<u64>| Some(one? + other?);
            run.observed_ms = sum(Some(millis(new)), earlier.observed_ms);
            run.whole_runs = sum(run.whole_runs, earlier.whole_runs);
            run.failed_runs = sum(run.failed_runs, earlier.failed_runs);
            run.peak_working_set_bytes =
                (run.peak_working_set_bytes).max(earlier.peak_working_set_bytes);
            run.peak_cache_in_use_bytes =
                (run.peak_cache_in_use_bytes).max(earlier.peak_cache_in_use_bytes);
            run.peak_bytes = run.peak_bytes.max(earlier.peak_bytes);
            run.scope.swap_usage_bytes =
                (run.scope.swap_usage_bytes).max(earlier.scope.swap_usage_bytes);
            run.growing = run.growing.or(earlier.growing);
        }
        Self {
            usage: run,
            began,
            ended: now,
        }
    }

    fn into_usage(self, now: Duration) -> Usage {
        let period_ms = Some(millis(now.saturating_sub(self.began)));
        Usage {
            period_ms,
            ..self.usage
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn failed_runs_are_added_up_apart() {
        let mut ended = EndedRuns::default();
        let run = |outcome: &str| -> Usage {
            let workload = serde_json::json!({ "systemd": { "unit": "cron.service" } });
            serde_json::from_value(
                serde_json::json!({ "workload": workload, outcome: 1, "ending": outcome }),
            )
            .unwrap()
        };
        let outcomes = ["whole_runs", "failed_runs"].repeat(5).into_iter();
        let mut written: Vec<_> = outcomes
            .filter_map(|name| ended.add(run(name), Duration::ZERO))
            .collect();
        written.extend(ended.take_waiting(Duration::from_hours(1)));
        let mut counts: Vec<_> = (written.iter())
            .map(|usage| [usage.whole_runs, usage.failed_runs].map(Option::unwrap_or_default))
            .collect();
        counts.sort_unstable();
        assert_eq!(counts, [[0, 1], [0, 4], [1, 0], [4, 0]]);
    }

    #[test]
    fn runs_at_the_same_time_do_not_add_up_to_a_day() {
        let (mut ended, hour) = (EndedRuns::default(), Duration::from_hours(1));
        let run = serde_json::json!({
            "workload": { "systemd": { "unit": "cron.service" } }, "observed_ms": 3_600_000, "whole_runs": 1,
        });
        for _ in 0..30 {
            ended.add(serde_json::from_value(run.clone()).unwrap(), 2 * hour);
        }
        let times: Vec<_> = ended
            .take_waiting(5 * hour)
            .map(|runs| [runs.observed_ms, runs.period_ms])
            .collect();
        assert_eq!(times, [[1, 4].map(|hours| Some(hours * 3_600_000))]);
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
            .filter_map(|index| ended.add(run(index), Duration::from_secs(index)))
            .collect();
        written.extend(ended.take_waiting(Duration::from_hours(1)));
        let facts = |usage: &Usage| (usage.whole_runs, usage.peak_working_set_bytes);
        assert_eq!(
            written.iter().map(facts).collect::<Vec<_>>(),
            [(1, 1000), (500, 9000), (499, 1006)].map(|(runs, peak)| (Some(runs), Some(peak)))
        );
    }
}

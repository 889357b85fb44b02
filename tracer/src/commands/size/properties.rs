//! The rules of `size`, on generated histories. What each history holds is worked out here from how it
//! was made, and not from any record.

use std::collections::BTreeSet;

use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value, json};

use super::tests::{pod, sized, time};
use crate::format::MIB;
use crate::testing::seeded;

const LIMIT: u64 = 1024 * MIB;

#[derive(Debug, Clone)]
struct Run {
    node: u8,
    first_hour: u64,
    hours: u64,
    ending: Option<&'static str>,
    is_seen_from_start: bool,
    peak: u64,
    /// These two are left out by earlier releases.
    cache: Option<u64>,
    runtimes: Option<Vec<&'static str>>,
}

impl Run {
    fn usage(&self, number: usize) -> Value {
        let has_failed = self.ending == Some("failed");
        json!({
            "type": "usage", "time": time(self.first_hour + self.hours), "node": self.node.to_string(),
            "workload": pod(&format!("pod{number}")), "scope": { "limit_bytes": LIMIT },
            "observed_ms": self.hours * 3_600_000, "ending": self.ending,
            "whole_runs": (self.is_seen_from_start && self.ending.is_some() && !has_failed).then_some(1),
            "failed_runs": has_failed.then_some(1), "peak_working_set_bytes": self.peak, "peak_bytes": self.peak,
            "peak_cache_in_use_bytes": self.cache, "runtimes": self.runtimes,
        })
    }

    fn is_seen_well(&self) -> bool {
        self.cache.is_some() && self.runtimes.is_some()
    }
}

fn run() -> impl Strategy<Value = Run> {
    let ending = prop_oneof![
        8 => Just(Some("completed")),
        8 => select(vec![None, Some("stopped")]),
        1 => select(vec![Some("failed"), Some("unknown")]),
    ];
    let runtimes = prop_oneof![
        16 => Just(Some(vec![])),
        2 => Just(None),
        1 => select(vec!["jvm", "node", "a later one"]).prop_map(|name| Some(vec![name])),
    ];
    let peak = prop_oneof![30 => MIB..400 * MIB, 1 => MIB..LIMIT];
    let cache = prop::option::weighted(0.9, 0..300 * MIB);
    (
        0..3u8,
        0..60u64,
        0..16u64,
        ending,
        prop::bool::weighted(0.9),
        peak,
        cache,
        runtimes,
    )
        .prop_map(
            |(node, first_hour, hours, ending, is_seen_from_start, peak, cache, runtimes)| Run {
                node,
                first_hour,
                hours,
                ending,
                is_seen_from_start,
                peak,
                cache,
                runtimes,
            },
        )
}

/// Each sign of trouble or of missing events, during the first run.
fn troubles(run: &Run) -> Vec<Value> {
    let (named, nameless) = (pod("pod0"), json!({ "kubernetes": { "pod_uid": "pod0" } }));
    let kill = |workload: &Value, level, limit: u64| {
        json!({
            "type": "kill", "killer": { "kind": "kernel" }, "victims": [{ "workload": workload }],
            "scope": { "level": level, "limit_bytes": limit },
        })
    };
    let mut all = vec![
        kill(&named, "container", LIMIT),
        kill(&named, "container", LIMIT / 2),
        kill(&named, "node", 64 * LIMIT),
        kill(&nameless, "container", LIMIT),
        kill(&nameless, "node", 64 * LIMIT),
        json!({ "type": "signal", "may_be_for_memory": true, "victims": [{ "workload": named }] }),
    ];
    for kind in crate::event::WarningKind::KNOWN
        .iter()
        .chain(&["a later one"])
    {
        all.extend(
            [&named, &nameless]
                .map(|workload| json!({ "type": "warning", "kind": kind, "workload": workload })),
        );
    }
    for what in [
        "kills",
        "victims",
        "signals",
        "warnings",
        "summaries",
        "history",
        "kernel_log",
        "a later one",
    ] {
        all.push(json!({ "type": "loss", "what": what, "count": 1 }));
    }
    for event in &mut all {
        (event["time"], event["node"]) = (json!(time(run.first_hour)), json!(run.node.to_string()));
    }
    all
}

/// Some runs, whether there was trouble, and all the events in any order.
fn history() -> impl Strategy<Value = (Vec<Run>, bool, Vec<Value>)> {
    let trouble = prop::option::weighted(0.4, any::<prop::sample::Index>());
    (prop::collection::vec(run(), 1..9), trouble).prop_flat_map(|(runs, trouble)| {
        let mut events: Vec<_> = runs
            .iter()
            .enumerate()
            .map(|(number, run)| run.usage(number))
            .collect();
        events.extend(trouble.map(|index| index.get(&troubles(&runs[0])).clone()));
        (
            Just(runs),
            Just(trouble.is_some()),
            Just(events).prop_shuffle(),
        )
    })
}

fn has_enough(runs: &[Run]) -> bool {
    let seen = runs.iter().filter(|run| run.is_seen_well());
    let hours: BTreeSet<_> = seen
        .clone()
        .flat_map(|run| run.first_hour..run.first_hour + run.hours)
        .collect();
    let completed = seen.filter(|run| run.ending == Some("completed") && run.is_seen_from_start);
    hours.len() >= 24 || completed.count() >= 3
}

fn is_healthy(runs: &[Run]) -> bool {
    (runs.iter()).all(|run| {
        !matches!(run.ending, Some("failed" | "unknown"))
            && run.runtimes.as_ref().is_none_or(Vec::is_empty)
    })
}

fn need(runs: &[Run]) -> u64 {
    let most = |bytes: fn(&Run) -> u64| runs.iter().map(bytes).max().unwrap_or(0);
    most(|run| run.peak) + most(|run| run.cache.unwrap_or(0))
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_lower_size_breaks_no_rule((runs, has_trouble, events) in history()) {
        // It also shows that a pod gets one answer, under whichever names its events have it.
        let size = sized(events);
        if let Some(lower) = size.suggested_bytes.filter(|&bytes| bytes < LIMIT) {
            prop_assert!(has_enough(&runs) && is_healthy(&runs) && !has_trouble);
            prop_assert!(lower >= LIMIT / 4 && lower >= need(&runs) / 5 * 6);
        } else {
            prop_assert_ne!(&size.advice[0].kind, "lower_limit");
        }
    }

    #[test]
    fn a_healthy_workload_with_room_is_lowered_until_any_trouble_is_added(
        mut runs in prop::collection::vec(run(), 5..9),
        first in 0..8usize,
    ) {
        runs.retain(|run| is_healthy(std::slice::from_ref(run)) && run.peak + run.cache.unwrap_or(0) < LIMIT / 2);
        prop_assume!(has_enough(&runs) && need(&runs) < LIMIT / 8 * 5);
        runs.sort_by_key(|run| run.first_hour);
        let events: Vec<_> = runs.iter().enumerate().map(|(number, run)| run.usage(number)).collect();
        prop_assert_eq!(&sized(events.clone()).advice[0].kind, "lower_limit");
        for trouble in troubles(&runs[0]).into_iter().skip(first).step_by(8) {
            let size = sized(events.iter().cloned().chain([trouble.clone()]));
            prop_assert!(size.suggested_bytes >= Some(LIMIT), "{trouble}");
        }
    }
}

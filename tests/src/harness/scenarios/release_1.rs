//! The routes and metrics of release 1 are still served. `tracer/tests/releases` checks the rest of
//! what it promised.

use std::collections::BTreeSet;

use super::paths::{CONTAINER, POD};
use super::scenarios;
use crate::lab::Lab;

scenarios! {
    metrics_of_release_1_are_still_served: One + OwnAgent,
}

/// What release 1 served after this same scenario.
const METRICS: &str = include_str!("../../../../tracer/tests/releases/1/metrics.txt");

/// Each metric's type, and each series with its labels, less the values that change between runs.
fn series(metrics: &str) -> BTreeSet<String> {
    let describe = |line: &str| {
        if line.starts_with('#') {
            return line.starts_with("# TYPE").then(|| line.to_owned());
        }
        let (series, _) = line.rsplit_once(' ')?;
        let parts = series
            .split(['{', ',', '}'])
            .map(|part| match part.split_once('=') {
                Some((name @ ("version" | "kernel" | "step" | "hook" | "cause"), _)) => name,
                _ => part,
            });
        Some(parts.collect::<Vec<_>>().join(" "))
    };
    metrics.lines().filter_map(describe).collect()
}

fn metrics_of_release_1_are_still_served(lab: &mut Lab) {
    lab.sh("ip link set lo up");
    lab.start_agent("oomwhy trace -o json --listen 127.0.0.1:9464");
    lab.cgroup(&format!("{POD}/{CONTAINER}"), "16M");
    lab.hog(&format!("in={POD}/{CONTAINER} take=all"));
    lab.kill();
    let get = "wget -qO- http://127.0.0.1:9464";
    lab.sh(&format!("{get}/healthz; {get}/readyz"));
    lab.wait_for(&format!("{get}/metrics | grep ^oomwhy_kills_total"));
    let (promised, served) = (series(METRICS), series(&lab.sh(&format!("{get}/metrics"))));
    assert!(promised.len() > 20, "the fixture was not understood");
    let missing: Vec<_> = promised.difference(&served).collect();
    assert!(missing.is_empty(), "{missing:#?} are not among {served:#?}");
    lab.stop_agent();
}

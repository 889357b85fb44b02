use serde_json::{Value, json};

use super::*;
use crate::delivery::topics::tests::event;
use crate::event::Sizing;
use crate::format::MIB;

const HOUR_MS: u64 = 3_600_000;

fn time(hour: u64) -> String {
    format!("2026-03-{:02}T{:02}:00:00Z", 1 + hour / 24, hour % 24)
}

fn pod(name: &str) -> Value {
    json!({ "kubernetes": {
        "pod_uid": name, "namespace": "shop", "pod": name, "container": "app",
        "owner": { "kind": "Deployment", "name": "api" },
        "memory_request_bytes": 1024 * MIB, "memory_limit_bytes": 1024 * MIB,
    } })
}

/// The 12 hours up to `hour` of a pod with a limit of 1 GiB.
fn usage(name: &str, hour: u64, mebibytes: u64) -> Value {
    json!({
        "type": "usage", "time": time(hour), "workload": pod(name),
        "scope": { "limit_bytes": 1024 * MIB }, "observed_ms": 12 * HOUR_MS,
        "working_set_bytes": mebibytes * MIB, "peak_working_set_bytes": mebibytes * MIB,
        "peak_bytes": 1024 * MIB,
    })
}

fn two_days() -> Vec<Value> {
    let of_both = |hour| [usage("a", hour, 200), usage("b", hour, 150)];
    [12, 24, 36, 48].into_iter().flat_map(of_both).collect()
}

fn kill(level: &str, limit: u64) -> Value {
    json!({
        "type": "kill", "time": time(1), "killer": { "kind": "kernel" },
        "victims": [{ "workload": pod("c") }, { "workload": pod("c") }],
        "scope": { "level": level, "limit_bytes": limit * MIB },
    })
}

/// As release 1 wrote it.
fn summary(id: u64, user: &str, peak: u64, cache: u64) -> Value {
    json!({
        "type": "summary", "time": time(10 * id), "duration_ms": 2 * HOUR_MS, "kills": 0,
        "scope": { "level": "slurm_job", "limit_bytes": 8192 * MIB },
        "workload": { "slurm": {
            "job_id": id, "user": user, "uid": user.len(), "job_name": "align",
            "memory_request_bytes": 8192 * MIB,
        } },
        "peak_bytes": peak * MIB, "peak_cache_bytes": cache * MIB, "peak_working_set_bytes": 100 * MIB,
    })
}

fn fleet(filter: Filter, events: impl IntoIterator<Item = Value>) -> Fleet {
    let mut fleet = Fleet::new(filter);
    events
        .into_iter()
        .for_each(|fields| fleet.add(event(fields)));
    fleet
}

#[track_caller]
fn only(fleet: &Fleet) -> Sizing {
    let [record] = fleet.ranked()[..] else {
        panic!("there is not exactly one workload");
    };
    advice::sizing(record, &Platforms::default())
}

#[track_caller]
fn sized(events: impl IntoIterator<Item = Value>) -> Sizing {
    only(&fleet(Filter::default(), events))
}

fn with(mut event: Value, name: &str, value: Value) -> Value {
    event[name] = value;
    event
}

#[test]
fn the_largest_replica_decides_and_copies_count_once() {
    let size = sized([two_days(), two_days()].concat());
    assert_eq!(size.suggested_bytes, Some(256 * MIB));
    assert_eq!(size.observed_ms, 48 * HOUR_MS);
    assert_eq!(size.freed_bytes, Some(2 * (768 << 20)));
    assert_eq!(
        size.advice[0].command.as_deref().unwrap(),
        "kubectl set resources deployment/api -n shop -c app --limits=memory=256Mi --requests=memory=256Mi"
    );
}

#[test]
fn it_takes_a_day_or_a_whole_run() {
    let replicas = ["a", "b", "c"].map(|name| usage(name, 12, 200));
    let size = sized(replicas);
    assert_eq!(
        (size.suggested_bytes, &*size.advice[0].kind),
        (None, "too_little_data")
    );
    let run = with(usage("a", 12, 200), "whole_runs", json!(1));
    assert_eq!(sized([run]).suggested_bytes, Some(256 * MIB));
}

#[test]
fn failed_runs_are_too_little_however_long_they_go_on() {
    let crash_loop = [12, 24, 36].map(|hour| with(usage("a", hour, 20), "failed_runs", json!(50)));
    let size = sized(crash_loop.clone());
    assert_eq!((size.suggested_bytes, size.failed_runs), (None, Some(150)));
    assert!(
        size.advice[0]
            .text
            .starts_with("It peaked at 20 MiB in 150 failed runs,")
    );

    let whole = with(usage("b", 1, 200), "whole_runs", json!(1));
    let size = sized(crash_loop.into_iter().chain([whole]));
    assert_eq!(size.suggested_bytes, Some(256 * MIB));
}

#[test]
fn a_job_that_failed_on_one_node_is_whole_on_none() {
    let parts = |id| {
        let elsewhere = with(summary(id, "ana", 100, 0), "node", json!("n2"));
        let elsewhere = with(elsewhere, "duration_ms", json!(1000));
        [
            with(summary(id, "ana", 100, 0), "failed", json!(true)),
            elsewhere,
        ]
    };
    let mut events: Vec<_> = (1..=9).flat_map(parts).collect();
    for _ in 0..2 {
        assert_eq!(sized(events.clone()).suggested_bytes, None);
        events.reverse();
    }
    events.push(summary(10, "ana", 1000, 0));
    assert_eq!(sized(events).suggested_bytes, Some(1280 * MIB));
}

#[test]
fn trouble_never_gets_less() {
    let warning = |kind| json!({ "type": "warning", "kind": kind, "time": time(40), "top_consumers": [{ "workload": pod("a") }] });
    for trouble in [
        kill("node", 64_000),
        kill("container", 512),
        warning("stalled"),
        warning("forecast"),
        with(
            warning("allocation_refused"),
            "victims",
            json!([{ "workload": pod("a") }]),
        ),
        with(
            warning("shm_full"),
            "victims",
            json!([{ "workload": pod("a") }]),
        ),
        with(usage("d", 48, 100), "growing", json!(true)),
        usage("a", 60, 260),
    ] {
        let size = sized(two_days().into_iter().chain([trouble.clone()]));
        assert_eq!(size.suggested_bytes, Some(1024 * MIB), "{trouble}");
    }
}

#[test]
fn a_warm_up_of_long_ago_is_no_growth() {
    let warm_up = with(usage("a", 1, 100), "growing", json!(true));
    assert_eq!(
        sized([vec![warm_up], two_days()].concat()).suggested_bytes,
        Some(256 * MIB)
    );
}

#[test]
fn a_kill_at_the_present_limit_gets_more_and_no_filter_hides_it() {
    let filter = Filter {
        pod: Some("a".into()),
        ..Filter::default()
    };
    let size = only(&fleet(
        filter,
        [vec![kill("container", 1024)], two_days()].concat(),
    ));
    assert_eq!((size.kills, size.suggested_bytes), (1, Some(1536 * MIB)));
}

#[test]
fn a_pod_of_a_helm_release_gets_a_fragment() {
    let manifest =
        json!({ "manager": { "kind": "Helm", "name": "shop" }, "limits": { "cpu": "2" } });
    let size = sized(
        two_days()
            .into_iter()
            .map(|usage| with(usage, "manifest", manifest.clone())),
    );
    assert_eq!(size.advice[0].command, None);
    assert_eq!(
        size.advice[0].fragment.as_deref().unwrap(),
        r#"resources: {limits: {cpu: "2", memory: "256Mi"}, requests: {memory: "256Mi"}}"#
    );
}

#[test]
fn jobs_of_one_name_count_spikes_and_no_page_cache() {
    let size = sized([summary(1, "ana", 7000, 6900), summary(2, "ana", 1000, 0)]);
    assert_eq!(size.peak_working_set_bytes, Some(1000 * MIB));
    assert_eq!(
        size.advice[0].fragment.as_deref(),
        Some("#SBATCH --mem=1280M")
    );
}

#[test]
fn absurd_figures_are_no_panic() {
    let mut absurd = usage("a", 12, 0);
    for field in [
        "working_set_bytes",
        "peak_working_set_bytes",
        "observed_ms",
        "whole_runs",
    ] {
        absurd[field] = json!(u64::MAX);
    }
    let later = with(absurd.clone(), "time", json!("9999-01-01T00:00:00Z"));
    assert_eq!(sized([absurd, later]).suggested_bytes, None);
}

#[test]
fn the_page() {
    let unit = |name, hour| {
        with(
            usage("u", hour, 40),
            "workload",
            json!({ "systemd": { "unit": name } }),
        )
    };
    let others = [
        summary(1, "ana", 1000, 0),
        summary(2, "bruno", 8000, 0),
        unit("db\x1b[2J.service", 12),
    ];
    let fleet = fleet(Filter::default(), two_days().into_iter().chain(others));
    let options = Text {
        color: false,
        width: 80,
        ..Text::for_stream(io::stdout())
    };
    insta::assert_snapshot!(text::page(&fleet, &Platforms::default(), 50, &options));
}

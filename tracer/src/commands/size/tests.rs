use serde_json::{Value, json};

use super::*;
use crate::delivery::topics::tests::event;
use crate::event::Sizing;
use crate::format::MIB;

const HOUR_MS: u64 = 3_600_000;

pub fn time(hour: u64) -> String {
    format!("2026-03-{:02}T{:02}:00:00Z", 1 + hour / 24, hour % 24)
}

pub fn pod(name: &str) -> Value {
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
        "peak_bytes": 1024 * MIB, "peak_cache_in_use_bytes": 0, "runtimes": [],
    })
}

/// A run of that pod, of one minute up to `hour`.
fn run(name: &str, hour: u64, mebibytes: u64, ending: &str) -> Value {
    let mut run = usage(name, hour, mebibytes);
    run[if ending == "failed" {
        "failed_runs"
    } else {
        "whole_runs"
    }] = json!(1);
    with(
        with(run, "observed_ms", json!(60_000)),
        "ending",
        json!(ending),
    )
}

/// The `usage` event of a job on one of its nodes.
fn job(id: u64, node: &str, mebibytes: u64) -> Value {
    let mut usage = with(
        run("", 10 * id, mebibytes, "completed"),
        "node",
        json!(node),
    );
    let summary = summary(id, "ana", 0, 0);
    (usage["workload"], usage["scope"]) = (summary["workload"].clone(), summary["scope"].clone());
    usage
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
        .for_each(|fields| fleet.add(&event(fields)));
    fleet.finish();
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
pub fn sized(events: impl IntoIterator<Item = Value>) -> Sizing {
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
fn it_takes_a_day_or_three_runs_that_complete() {
    let runs = |count, ending| {
        (1..=count)
            .map(|hour| run("a", hour, 20, ending))
            .collect::<Vec<_>>()
    };
    let replicas = ["a", "b", "c"].map(|name| usage(name, 12, 200)).to_vec();
    for too_little in [
        replicas,
        runs(2, "completed"),
        runs(9, "stopped"),
        runs(9, "unknown"),
        runs(1, "failed"),
    ] {
        let size = sized(too_little);
        assert_eq!(
            (size.suggested_bytes, &*size.advice[0].kind),
            (None, "too_little_data")
        );
    }
    assert_eq!(sized(runs(3, "completed")).suggested_bytes, Some(256 * MIB));
    let restarted =
        (1..=24).map(|hour| with(run("a", hour, 20, "stopped"), "observed_ms", json!(HOUR_MS)));
    assert_eq!(sized(restarted).suggested_bytes, Some(256 * MIB));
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
    assert_eq!(
        sized(crash_loop.into_iter().chain(two_days())).suggested_bytes,
        Some(1024 * MIB)
    );
}

#[test]
fn a_job_is_one_run_on_however_many_nodes() {
    let jobs = |count| (1..=count).flat_map(|id| ["n1", "n2", "n3"].map(|node| job(id, node, 100)));
    assert_eq!(sized(jobs(2)).suggested_bytes, None);
    assert_eq!(sized(jobs(3)).suggested_bytes, Some(2048 * MIB));
    let failed_on_one = with(summary(3, "ana", 100, 0), "failed", json!(true));
    assert_eq!(
        sized(jobs(3).chain([failed_on_one])).suggested_bytes,
        Some(8192 * MIB)
    );
}

#[test]
fn page_cache_in_use_counts_and_a_runtime_or_an_older_history_is_kept() {
    let size_with = |name, value: Value| {
        sized(
            two_days()
                .into_iter()
                .map(|usage| with(usage, name, value.clone())),
        )
    };
    assert_eq!(
        size_with("peak_cache_in_use_bytes", json!(200 * MIB)).suggested_bytes,
        Some(512 * MIB)
    );
    for (name, value, reason) in [
        ("runtimes", json!(["jvm"]), "It runs the JVM"),
        ("runtimes", Value::Null, "Too little is on record"),
        (
            "peak_cache_in_use_bytes",
            Value::Null,
            "Too little is on record",
        ),
    ] {
        let advice = &size_with(name, value).advice[0];
        assert!(
            advice.kind == "keep_limit" && advice.text.contains(reason),
            "{advice:?}"
        );
    }
}

#[test]
fn a_warning_near_the_limit_is_a_peak() {
    let warning = json!({
        "type": "warning", "kind": "near_limit", "time": time(50), "workload": pod("a"),
        "scope": { "level": "container", "limit_bytes": 1024 * MIB, "usage_bytes": 990 * MIB },
    });
    assert_eq!(
        sized(two_days().into_iter().chain([warning])).suggested_bytes,
        Some(1280 * MIB)
    );
}

#[test]
fn only_missing_events_of_its_own_nodes_and_time_forbid_lowering() {
    let kind_after = |node: &str, hour| {
        let loss = json!({ "type": "loss", "what": "kills", "count": 1, "node": node, "time": time(hour) });
        let days = [24, 36].map(|hour| with(usage("a", hour, 200), "node", json!("n1")));
        sized(days.into_iter().chain([loss])).advice.remove(0)
    };
    assert_eq!(
        [kind_after("n2", 20).kind, kind_after("n1", 11).kind],
        ["lower_limit"; 2]
    );
    let advice = kind_after("n1", 40);
    assert!(
        advice.kind == "keep_limit" && !advice.text.contains("with no kill."),
        "{advice:?}"
    );
}

#[test]
fn a_damaged_input_forbids_lowering_on_its_nodes() {
    let kind_with = |damaged: &str| {
        let mut fleet = Fleet::new(Filter::default());
        for (node, workload) in [("n1", pod("a")), ("n2", Value::Null)] {
            for usage in two_days() {
                fleet.add(&event(with(
                    with(usage, "node", json!(node)),
                    "workload",
                    workload.clone(),
                )));
            }
            fleet.gaps.end_input(node != damaged);
        }
        fleet.finish();
        only(&fleet).advice.remove(0).kind
    };
    assert_eq!(["n1", "n2"].map(kind_with), ["keep_limit", "lower_limit"]);
}

#[test]
fn a_kill_that_knows_its_pod_or_job_only_by_id_is_that_workloads() {
    let nameless = |workload: Value, level, limit| {
        with(
            with(
                kill(level, limit),
                "victims",
                json!([{ "workload": workload }]),
            ),
            "time",
            json!(time(47)),
        )
    };
    let of_pod = nameless(
        json!({ "kubernetes": { "pod_uid": "a" } }),
        "container",
        1024,
    );
    let filter = Filter {
        namespace: Some("shop".into()),
        ..Filter::default()
    };
    let size = only(&fleet(filter, [vec![of_pod], two_days()].concat()));
    assert_eq!((size.kills, size.suggested_bytes), (1, Some(1536 * MIB)));

    let of_job = nameless(json!({ "slurm": { "job_id": 3 } }), "slurm_job", 8192);
    let size = sized((1..=3).map(|id| job(id, "n1", 100)).chain([of_job]));
    assert_eq!((size.kills, &*size.advice[0].kind), (1, "raise_limit"));
}

#[test]
fn a_workload_that_has_run_well_since_its_kill_keeps_its_limit() {
    let killed = [kill("container", 1024), run("c", 1, 1024, "failed")];
    let size_after = |later: Vec<Value>| sized(killed.iter().cloned().chain(later)).suggested_bytes;
    let runs = |count| {
        (0..count)
            .map(|hour| run("a", 2 + hour, 200, "completed"))
            .collect()
    };
    assert_eq!([two_days(), runs(3)].map(size_after), [Some(1024 * MIB); 2]);
    let close_again = [two_days(), vec![usage("a", 60, 1000)]].concat();
    let stopped = (2..9).map(|hour| run("a", hour, 200, "stopped")).collect();
    let failed_again = [runs(3), vec![run("a", 9, 200, "failed")]].concat();
    assert_eq!(
        [runs(2), close_again, stopped, failed_again].map(size_after),
        [Some(1536 * MIB); 4]
    );
}

#[test]
fn a_kill_somewhere_in_a_pod_lowers_none_of_its_containers() {
    for (level, sidecars_limit) in [("node", None), ("container", Some(512 * MIB))] {
        let mut sidecar = with(
            usage("a", 48, 10),
            "scope",
            json!({ "limit_bytes": sidecars_limit }),
        );
        let names = &mut sidecar["workload"]["kubernetes"];
        (names["container"], names["memory_limit_bytes"]) = (json!("proxy"), json!(sidecars_limit));
        let victims = json!([{ "workload": { "kubernetes": { "pod_uid": "a" } } }]);
        let events = [
            two_days(),
            vec![sidecar, with(kill(level, 512), "victims", victims)],
        ];
        let fleet = fleet(Filter::default(), events.concat());
        let kinds: Vec<_> = (fleet.ranked().into_iter())
            .map(|record| {
                advice::sizing(record, &Platforms::default())
                    .advice
                    .remove(0)
                    .kind
            })
            .collect();
        assert!(
            kinds.len() == 2 && !kinds.contains(&"lower_limit".into()),
            "{kinds:?}"
        );
    }
}

#[test]
fn an_old_pod_that_ends_last_does_not_undo_a_raised_limit() {
    let raised = with(
        usage("new", 48, 200),
        "scope",
        json!({ "limit_bytes": 8192 * MIB }),
    );
    let ends = with(usage("a", 60, 200), "ending", json!("stopped"));
    let size = sized([vec![raised.clone(), ends], two_days()].concat());
    assert_eq!(
        [size.limit_bytes, size.suggested_bytes],
        [8192, 2048].map(|size| Some(size * MIB))
    );
    // A pod that goes on under the lower limit shows that the change was taken back.
    let size = sized([vec![raised, usage("a", 60, 200)], two_days()].concat());
    assert_eq!(size.limit_bytes, Some(1024 * MIB));
}

#[test]
fn no_limit_is_the_highest_limit() {
    let mut unlimited = with(usage("new", 48, 200), "scope", json!({}));
    unlimited["workload"]["kubernetes"]["memory_limit_bytes"] = Value::Null;
    let ends = with(usage("a", 60, 200), "ending", json!("stopped"));
    let removed = sized([vec![unlimited.clone(), ends], two_days()].concat());
    assert_eq!(removed.limit_bytes, None);
    let beside = sized([two_days(), vec![unlimited]].concat());
    assert_eq!(beside.limit_bytes, None);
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
        [
            vec![with(kill("container", 1024), "time", json!(time(47)))],
            two_days(),
        ]
        .concat(),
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
    let summaries = [summary(1, "ana", 7000, 6900), summary(2, "ana", 2000, 0)];
    let size = sized(summaries.clone());
    assert_eq!(
        (size.peak_working_set_bytes, size.suggested_bytes),
        (Some(2000 * MIB), None)
    );
    let size = sized((1..=3).map(|id| job(id, "n1", 100)).chain(summaries));
    assert_eq!(
        size.advice[0].fragment.as_deref(),
        Some("#SBATCH --mem=2560M")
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
        job(2, "n1", 900),
        job(3, "n1", 900),
        job(4, "n1", 900),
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

//! The incidents of real runtimes, as `cargo xtask runtimes --record` wrote them. The scenarios in
//! the guest have shown that the advice which is expected here works.

use super::*;
use crate::event::Cause;

fn recorded(scenario: &str) -> Vec<Incident> {
    let folder = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/src/diagnosis/tests/recorded/runtimes"
    );
    let lines = std::fs::read_to_string(format!("{folder}/{scenario}.jsonl")).unwrap();
    lines
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

/// What the first advice that changes anything changes.
fn first_change(found: &Diagnosis) -> &str {
    let mut changes = found.advice.iter().filter_map(|advice| {
        let setting = advice.settings.first().map(|setting| &*setting.name);
        setting.or(advice.suggested_bytes.map(|_| "the limit"))
    });
    changes.next().unwrap_or("nothing")
}

/// The scenario, its cause, and what is changed first.
const EXPECTED: &[(&str, Cause, &str)] = &[
    ("go_garbage", Cause::Startup, "GOMEMLIMIT"),
    ("go_leak", Cause::SteadyGrowth, "GOMEMLIMIT"),
    ("jvm_heap", Cause::Startup, "-Xmx"),
    (
        "jvm_direct_buffers",
        Cause::SteadyGrowth,
        "-XX:MaxDirectMemorySize=",
    ),
    ("jvm_leak", Cause::SteadyGrowth, "-XX:MaxDirectMemorySize="),
    ("node_heap", Cause::Startup, "--max-old-space-size="),
    ("node_leak", Cause::SteadyGrowth, "the limit"),
    ("python_pool", Cause::TooManyWorkers, "--workers="),
    ("python_copy_on_write", Cause::CopyOnWrite, "--workers="),
    ("python_bad_input", Cause::Spike, "the limit"),
    ("python_shm_full", Cause::SharedMemory, "size"),
    ("python_ulimit", Cause::Unknown, "ulimit -v"),
    ("pandas_join", Cause::Spike, "the limit"),
    ("pandas_leak", Cause::SteadyGrowth, "the limit"),
    (
        "postgres_shared_buffers",
        Cause::SharedMemory,
        "shared_buffers",
    ),
    ("postgres_work_mem", Cause::TooManyWorkers, "work_mem"),
    ("redis_without_maxmemory", Cause::SteadyGrowth, "maxmemory"),
    ("redis_background_save", Cause::CopyOnWrite, "the limit"),
    ("make_parallel", Cause::TooManyWorkers, "-j"),
    ("make_large_unit", Cause::Startup, "the limit"),
    ("files_in_tmpfs", Cause::SharedMemory, "the limit"),
    (
        "kernel_memory_beside_a_flat_heap",
        Cause::KernelMemory,
        "nothing",
    ),
    ("leak_into_swap", Cause::SteadyGrowth, "the limit"),
    ("huge_pages", Cause::HugePages, "the limit"),
    ("plateau_keeps_the_cause", Cause::SteadyGrowth, "the limit"),
];

#[test]
fn every_size_and_round_has_the_same_cause() {
    for (scenario, cause, change) in EXPECTED {
        let found: Vec<_> = recorded(scenario).into_iter().map(diagnosed).collect();
        assert_eq!(
            first_change(&found[0]),
            *change,
            "{scenario}: {:#?}",
            found[0]
        );
        for diagnosis in found {
            assert_eq!(diagnosis.cause, *cause, "{scenario}: {diagnosis:#?}");
        }
    }
}

#[test]
fn a_leak_that_outgrew_a_raise_says_so_first() {
    for scenario in ["go_leak", "node_leak", "pandas_leak"] {
        let mut incidents = recorded(scenario);
        assert_eq!(diagnosed(incidents[0].clone()).on("find_leak"), "");
        let last = diagnosed(incidents.pop().unwrap());
        assert_eq!(last.advice[0].kind, "find_leak");
        last.assert_says("find_leak", "only delayed the kill");
        last.assert_says("earlier_kills", "kill of this unit");
    }
}

/// The same program with a limit, a rate and a length of time that no guest could afford.
#[test]
fn a_leak_is_one_at_any_scale() {
    for scenario in [
        "go_leak",
        "node_leak",
        "pandas_leak",
        "redis_without_maxmemory",
    ] {
        for (times_larger, times_slower) in [(1, 1000i32), (64, 1), (64, 50)] {
            let mut incident = recorded(scenario).remove(0);
            incident.scope.limit_bytes =
                incident.scope.limit_bytes.map(|bytes| bytes * times_larger);
            for point in &mut incident.timeline {
                point.offset_ms *= i64::from(times_slower);
                point.usage_bytes *= times_larger;
                point.working_set_bytes = point.working_set_bytes.map(|bytes| bytes * times_larger);
            }
            for process in incident.processes_mut() {
                process.facts.age_ms = process
                    .facts
                    .age_ms
                    .map(|ms| ms * u64::from(times_slower.cast_unsigned()));
            }
            assert_eq!(
                diagnosed(incident).cause,
                Cause::SteadyGrowth,
                "{scenario} {times_larger} {times_slower}"
            );
        }
    }
}

#[test]
fn a_heap_that_fills_any_limit_is_capped_before_a_leak_is_sought() {
    let mut incident = recorded("go_leak").pop().unwrap();
    for process in incident.processes_mut() {
        process.environment = Some(Environment::default());
    }
    let kinds: Vec<_> = diagnosed(incident)
        .advice
        .into_iter()
        .map(|advice| advice.kind)
        .collect();
    assert_eq!(kinds, ["heap_setting", "find_leak", "raise_limit"]);
}

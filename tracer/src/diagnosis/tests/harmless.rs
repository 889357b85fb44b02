//! What no advice may do, whatever the incident. Each property has an example beside it.

use std::time::Duration;

use proptest::prelude::*;

use super::*;
use crate::event::{Advice, Cause, Memory};
use crate::format::parse_size;
use crate::incident::{HigherLimit, POSTGRES, Stall};

const JOB: &str = "/system.slice/slurmstepd.scope/job_7";
const UNIT: &str = "/system.slice/app.service";

fn container() -> String {
    format!("/docker/{}", "a".repeat(64))
}

fn pod() -> String {
    format!(
        "/kubepods/burstable/pod0e6b0a51-5d1c-4a9b-8e55-0c1d2e3f4a5b/{}",
        "b".repeat(64)
    )
}

fn setting(advice: &Advice, name: &str) -> Option<String> {
    let setting = advice
        .settings
        .iter()
        .find(|setting| setting.name == name)?;
    Some(setting.value.clone())
}

/// In a cgroup below the one that has the limit.
fn below(cgroup: &str, mut process: Process) -> Incident {
    process.facts.cgroup = Some(format!("{cgroup}/step_0/user/task_0"));
    kill_in(cgroup, vec![process])
}

fn throttled(cgroup: &str, high: u64, max: Option<u64>) -> Diagnosis {
    let mut stall = kill_in(cgroup, vec![process(high, "app")]);
    (stall.kind, stall.victims) = (Kind::Stalled(Stall::Throttled), Vec::new());
    (stall.scope.high_bytes, stall.scope.limit_bytes) =
        (Some(high * MIB), max.map(|max| max * MIB));
    diagnosed(stall)
}

#[test]
fn a_stall_at_memory_high_names_it_and_who_sets_it() {
    for (cgroup, who, change) in [
        (
            &*container(),
            "--memory does not set that",
            "a memory.high of max",
        ),
        (
            &*pod(),
            "the kubelet sets that",
            "a memory request of 400Mi",
        ),
        (UNIT, "The unit's MemoryHigh", "MemoryHigh=infinity"),
        (JOB, "Slurm sets that", "--mem=96M"),
        ("/app", "Whatever made the cgroup", "a memory.high of max"),
    ] {
        let found = throttled(cgroup, 60, Some(400));
        assert_eq!(found.advice[0].kind, "raise_high");
        for part in ["memory.high of 60 MiB", who, change] {
            found.assert_says("raise_high", part);
        }
        assert_eq!(found.on("raise_limit"), "");
    }
    throttled(UNIT, 60, None).assert_says("raise_limit", "MemoryHigh=96M");
    // Lifting it alone would only turn the stall into a kill.
    throttled(UNIT, 900, Some(1024)).assert_says("raise_limit", "MemoryMax=1536M");
}

fn lowered_by(writer: Option<&str>, from: Option<u64>) -> Diagnosis {
    let mut incident = kill(vec![process(3000, "app")]);
    incident.scope.usage_bytes = Some(3000 * MIB);
    incident.trigger = writer.map(|name| {
        let mut writer = process(5, name);
        (writer.facts.pid, writer.facts.cgroup) = (Some(9), Some("/app-of-another".into()));
        writer
    });
    incident.background.higher_limit = from.map(|mebibytes| HigherLimit {
        bytes: mebibytes * MIB,
        ago: Duration::ZERO,
    });
    diagnosed(incident)
}

#[test]
fn a_lowered_limit_is_told_from_what_to_what_and_by_whom() {
    let found = lowered_by(Some("runc"), Some(3500));
    assert_eq!(found.cause, Cause::LimitLowered);
    found.assert_says("limit_lowered", "from 3.4 GiB to 1.0 GiB by runc (pid 9)");
    assert_eq!(found.advice[0].suggested_bytes, Some(3500 * MIB));
    assert_eq!(
        lowered_by(Some("runc"), None).advice[0].suggested_bytes,
        Some(4 * GIB)
    );
    assert_eq!(lowered_by(None, Some(3500)).cause, Cause::LimitLowered);
    assert_eq!(lowered_by(None, None).cause, Cause::Unknown);
}

#[test]
fn a_jvm_that_may_not_see_its_limit_gets_xmx() {
    for cgroup in [JOB, "/team"] {
        for command in [
            "java",
            "java -XX:MaxRAMPercentage=80.0",
            "java -Xms2g -Xmx2g",
        ] {
            let first = diagnosed(below(cgroup, process(1000, command)))
                .advice
                .remove(0);
            assert_eq!(setting(&first, "-Xmx").unwrap(), "768m", "{command}");
            assert_eq!(setting(&first, "-Xms").is_some(), command.contains("-Xms"));
        }
    }
}

#[test]
fn the_jvms_flags_tell_what_was_outside_its_heap() {
    let of = |command| {
        let mut jvm = process(1000, command);
        jvm.threads = Some(900);
        diagnosed(kill(vec![jvm]))
    };
    let found = of("java -Xmx200m -XX:MaxDirectMemorySize=4g");
    found.assert_says("outside_heap", "at least 800 MiB was outside the heap");
    assert_eq!(
        setting(&found.advice[0], "-XX:MaxDirectMemorySize=").unwrap(),
        "570m"
    );
    let found = of("java -Xmx200m");
    found.assert_says(
        "direct_memory",
        "most of that was metaspace, threads or native code",
    );
    found.assert_says("threads", "It had 900 threads");
    assert!(found.advice.iter().all(|it| it.kind != "direct_memory"));
    of("java -Xmx200m -XX:MaxMetaspaceSize=64m")
        .assert_says("direct_memory", "was threads or native code");
}

#[test]
fn nodes_buffers_are_named_and_its_heap_is_not_raised() {
    let found = diagnosed(kill(vec![process(1000, "node --max-old-space-size=200")]));
    found.assert_says("outside_heap", "at least 800 MiB was outside");
    found.assert_says("native_memory", "Buffers");
    let found = diagnosed(kill(vec![process(1000, "node")]));
    found.assert_says("native_memory", "Buffers");
    assert_eq!(found.on("heap_setting"), "");
    let found = diagnosed(below(JOB, process(1000, "node")));
    found.assert_says("heap_setting", "--max-old-space-size=512");
    found.assert_says("heap_setting", "Buffers");
}

fn with_shared_memory(mut process: Process, mapped: u64) -> Diagnosis {
    process.facts.shmem_rss_bytes = Some(mapped * MIB);
    let mut incident = kill(vec![process]);
    incident.memory = Some(Memory {
        shmem_bytes: Some(900 * MIB),
        ..Memory::default()
    });
    diagnosed(incident)
}

#[test]
fn shared_mappings_are_told_from_files() {
    with_shared_memory(process(9, "app"), 0)
        .assert_says("free_shared_memory", "outlive the process");
    with_shared_memory(process(9, "app"), 800)
        .assert_says("free_shared_memory", "Have it map less");
    // Each connection maps only the part that it has read.
    let found = with_shared_memory(process(9, "postgres"), 100);
    assert_eq!(
        setting(&found.advice[0], "shared_buffers").unwrap(),
        "256MB"
    );
    found.assert_says("shared_buffers", "work_mem times the connections");
    assert!(!format!("{found:?}").contains("outlive"));
}

/// A parent and its DataLoader workers, which each have `own` MiB to themselves.
fn training(parent: u64, at_fork: u64, workers: usize, own: u64) -> Incident {
    let mut worker = process(at_fork + own, "pt_data_worker");
    worker.parent_pid = Some(100);
    let mut processes = vec![process(parent, "python train.py")];
    processes.extend(vec![worker; workers]);
    let mut incident = kill(processes);
    incident.memory = Some(Memory {
        anon_bytes: Some((parent + workers as u64 * own) * MIB),
        ..Memory::default()
    });
    incident
}

#[test]
fn num_workers_is_blamed_only_when_the_workers_hold_the_memory() {
    assert!(!format!("{:?}", diagnosed(training(960, 700, 4, 15))).contains("num_workers"));
    let found = diagnosed(training(220, 200, 4, 200));
    assert_eq!(setting(&found.advice[0], "num_workers").unwrap(), "3");
}

#[test]
fn a_parent_is_no_worker() {
    let mut worker = process(200, "python pool.py --workers 4");
    worker.parent_pid = Some(100);
    let found = diagnosed(kill(
        [
            vec![process(220, "python pool.py --workers 4")],
            vec![worker; 4],
        ]
        .concat(),
    ));
    assert!(
        found.summary.contains("4 python processes"),
        "{}",
        found.summary
    );
    assert_eq!(setting(&found.advice[0], "--workers=").unwrap(), "3");
}

prop_compose! {
    /// Any runtime with any heap, under any owner's limit, killed or warned of.
    fn any_incident()(
        limit in 32..40_000u64,
        [heap, initial, high, usage] in prop::array::uniform4(1..200u64),
        shared in prop_oneof![Just(0), 0..100u64],
        runtime in 0..11usize,
        owner in 0..5usize,
        kind in 0..4usize,
        processes in prop_oneof![Just(1), 1..7u64],
        is_below: bool,
        age_ms in prop::option::of(0..100_000u64),
        earlier_limit in prop::option::of(1..400u64),
    ) -> (Incident, u64) {
        let share = |percent: u64| (limit * percent / 100).max(1);
        let (heap, initial) = (share(heap), share(initial.min(heap)));
        let command = [
            format!("java -Xms{initial}m -Xmx{heap}m"),
            format!("JAVA_TOOL_OPTIONS=-Xmx{heap}m java"),
            format!("java -XX:MaxRAMPercentage={}.0", (100 * heap).div_ceil(limit)),
            format!("node --max-old-space-size={heap}"),
            format!("GOMEMLIMIT={heap}MiB server"),
            "java".into(), "node".into(), "postgres".into(), "redis-server".into(), "cc1plus".into(), "python".into(),
        ][runtime].clone();
        let cgroup = [&*container(), &*pod(), UNIT, JOB, "/app"][owner].to_owned();
        let mut one = process(share(100 - shared) / processes, &command);
        (one.facts.age_ms, one.facts.shmem_rss_bytes) = (age_ms, Some(share(shared) * MIB));
        one.facts.cgroup = is_below.then(|| format!("{cgroup}/inner"));
        let mut incident = kill_in(&cgroup, (0..processes).map(|_| one.clone()).collect());
        incident.kind = [
            Kind::Kill(KillerKind::Kernel),
            Kind::NearLimit,
            Kind::Stalled(Stall::Throttled),
            Kind::Stalled(Stall::Thrashing),
        ][kind].clone();
        let usage = earlier_limit.map_or(limit, |_| share(usage).max(limit)) * MIB;
        let scope = &mut incident.scope;
        (scope.limit_bytes, scope.usage_bytes) = (Some(limit * MIB), Some(usage));
        scope.high_bytes = (high < 100).then(|| share(high) * MIB);
        scope.node_total_bytes = Some(256 * GIB);
        incident.timeline = vec![Point::at_kill(usage)];
        incident.background.higher_limit = earlier_limit.map(|percent| HigherLimit {
            bytes: share(100 + percent) * MIB,
            ago: Duration::ZERO,
        });
        let cap = match runtime {
            2 => share((100 * heap).div_ceil(limit)) + 1,
            0..=4 => heap,
            6 => (limit / 2).clamp(256, 2048),
            _ => u64::MAX / MIB,
        };
        (incident, cap * MIB)
    }
}

proptest! {
    #![proptest_config(crate::testing::seeded())]

    #[test]
    fn a_suggested_limit_is_above_the_present_one((incident, _) in any_incident()) {
        let scope = incident.scope.clone();
        let found = diagnosed(incident);
        for bytes in found.advice.iter().filter_map(|advice| advice.suggested_bytes) {
            prop_assert!(Some(bytes) > scope.limit_bytes);
            prop_assert!(found.cause != Cause::LimitLowered || Some(bytes) > scope.usage_bytes);
        }
    }

    #[test]
    fn a_stall_under_the_limit_is_put_down_to_memory_high((incident, _) in any_incident()) {
        let is_throttled = matches!(incident.kind, Kind::Stalled(_)) && incident.scope.high_bytes.is_some();
        let found = diagnosed(incident);
        let first_size = found.advice.iter().find(|advice| advice.kind.starts_with("raise_"));
        prop_assert_eq!(first_size.unwrap().text.contains("memory.high"), is_throttled);
    }

    #[test]
    fn no_heap_is_raised_or_given_as_a_percentage((incident, cap) in any_incident()) {
        let (limit, had_initial) = (incident.scope.limit_bytes, incident.victims[0].arguments().find_map(|word| word.strip_prefix("-Xms")).map(|size| parse_size(size).unwrap()));
        for advice in diagnosed(incident).advice {
            prop_assert!(advice.settings.iter().all(|setting| !setting.name.contains("Percentage")));
            let node = setting(&advice, "--max-old-space-size=").map(|size| size + "m");
            for size in [setting(&advice, "-Xmx"), setting(&advice, "GOMEMLIMIT"), node].into_iter().flatten() {
                let bytes = parse_size(&size).unwrap();
                prop_assert!(bytes <= cap && Some(bytes) < limit, "{:?}", advice);
                // Or the JVM would refuse to start.
                prop_assert!(had_initial <= Some(bytes) || setting(&advice, "-Xms") == Some(size));
            }
        }
    }

    #[test]
    fn postgres_is_never_told_to_delete_files((incident, _) in any_incident()) {
        let is_postgres = incident.victims[0].runs(&POSTGRES);
        let found = format!("{:?}", diagnosed(incident));
        prop_assert!(!is_postgres || !found.contains("outlive"));
    }

    #[test]
    fn small_workers_of_a_large_parent_are_not_blamed(workers in 1..16usize, at_fork in 0..900u64, percent in 0..20u64) {
        let own = 1024 * percent / 100 / workers as u64;
        let parent = 1024 - own * workers as u64;
        let found = diagnosed(training(parent, at_fork.min(parent), workers, own));
        let text = format!("{found:?}");
        prop_assert!(!text.contains("num_workers"), "{}", text);
    }
}

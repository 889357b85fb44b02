//! `recorded/` has kills as the agent printed them in a guest whose clock skipped idle time.

use proptest::prelude::*;

use super::*;
use crate::event::{Body, Cause, Event};
use crate::incident::{Observed, Pace};

fn recorded(line: &str) -> Incident {
    let Body::Kill(kill) = serde_json::from_str::<Event>(line).unwrap().body else {
        panic!()
    };
    let processes = |all: Vec<event::Process>| all.into_iter().map(Process::from).collect();
    Incident {
        victims: processes(kill.victims),
        consumers: processes(kill.situation.top_consumers),
        scope: kill.situation.scope,
        memory: kill.situation.memory,
        timeline: kill.situation.timeline,
        ..Incident::new(Kind::Kill(KillerKind::Kernel), Source::Ebpf)
    }
}

/// Asserts the rate that the evidence gives in `unit`, against the program's own.
#[track_caller]
fn assert_rate(found: &Diagnosis, unit: &str, truth: f64, tolerance: f64) {
    let text = found.on("growth");
    let rate: f64 = text
        .split_once('(')
        .unwrap()
        .1
        .split_once(unit)
        .unwrap()
        .0
        .parse()
        .unwrap();
    assert!((rate / truth - 1.0).abs() <= tolerance, "{text}");
}

/// 32 MiB at once, and then 16 KiB a second.
#[test]
fn growth_over_hours() {
    let found = diagnosed(recorded(include_str!("recorded/hours.json")));
    assert_eq!(found.cause, Cause::SteadyGrowth);
    assert_rate(&found, " MiB/h", 56.25, 0.05);
    assert_eq!(found.advice[0].kind, "find_leak");
    found.assert_says("raise_limit", "Try a limit of 256M");
    found.assert_says("raise_limit", "if it is a leak, that lasts 99 min longer");
}

/// Node keeps 160 KiB a second, and collects 50 MiB of garbage every 25 s.
#[test]
fn a_collectors_sawtooth_grows_by_its_troughs() {
    let found = diagnosed(recorded(include_str!("recorded/sawtooth.json")));
    assert_eq!(found.cause, Cause::SteadyGrowth);
    found.assert_says("growth", "the troughs rose");
    assert_rate(&found, " KiB/s", 160.0, 0.15);
}

/// 16 MiB at once, 32 KiB a second for 25 min, and then all that it can get.
#[test]
fn a_leak_that_ends_in_a_spike() {
    let found = diagnosed(recorded(include_str!("recorded/leak-then-spike.json")));
    assert_eq!(found.cause, Cause::Spike);
    found.assert_says("spike", "from 65 MiB");
    found.assert_says("growth", "a leak, or rising load");
    assert_rate(&found, " KiB/s", 32.0, 0.05);
}

/// After a long calm at 640 MiB, the rest of the limit goes in 6 s.
#[test]
fn only_the_waiting_of_the_process_that_grew_makes_a_rise_a_leak() {
    let cause = |(since, now), other: Option<u64>| {
        let mut waiting = process(now, "server");
        let pace = Some(Pace {
            since_bytes: since * MIB,
            is_busy: false,
        });
        waiting.observed = Some(
            Observed {
                pace,
                ..Observed::default()
            }
            .into(),
        );
        waiting.facts.age_ms = Some(600_000);
        let other = other.map(|age_ms| {
            let mut other = process(384, "helper");
            other.facts.age_ms = Some(age_ms);
            other
        });
        let mut incident = kill([waiting].into_iter().chain(other).collect());
        let point = |second: u64| Point {
            offset_ms: -1000 * second.cast_signed(),
            ..Point::at_kill(GIB - second.min(6) * 64 * MIB)
        };
        incident.timeline = (0..120).rev().map(point).collect();
        diagnosed(incident).cause
    };
    assert_eq!(cause((960, 1024), None), Cause::SteadyGrowth);
    assert_eq!(cause((640, 640), Some(600_000)), Cause::Spike);
    assert_eq!(cause((600, 640), Some(6000)), Cause::Spike);
}

fn with_timeline(points: impl Iterator<Item = (i64, u64, u64)>) -> Diagnosis {
    let mut incident = kill(vec![process(900, "app")]);
    let points = points.map(|(second, usage, working_set)| Point {
        offset_ms: 1000 * second,
        usage_bytes: usage * MIB,
        working_set_bytes: Some(working_set * MIB),
    });
    incident.timeline = points.collect();
    diagnosed(incident)
}

#[test]
fn cache_and_level_teeth_are_no_growth() {
    let caching = (0..=100).map(|second: u64| (second.cast_signed() - 100, 500 + 5 * second, 500));
    assert_eq!(with_timeline(caching).cause, Cause::Unknown);
    let teeth = (0..100).map(|second: u64| {
        (
            second.cast_signed() - 99,
            800 + second % 10 * 24,
            800 + second % 10 * 24,
        )
    });
    with_timeline(teeth).assert_says("timeline", "the troughs did not keep rising");
}

#[test]
fn one_point_is_too_little() {
    assert_eq!(
        diagnosed(kill(vec![process(900, "app")])).cause,
        Cause::Unknown
    );
}

proptest! {
    #![proptest_config(crate::testing::seeded())]

    /// A log can claim any figure.
    #[test]
    fn no_figures_panic_or_lower_the_limit(
        sizes in prop::collection::vec((any::<u64>(), 0..64u32).prop_map(|(bits, shift)| bits >> shift), 16),
        offsets in prop::collection::vec(-10_000_000..0i64, 8),
    ) {
        let mut incident = kill(vec![process(1, "java"); 4]);
        let mut size = sizes.into_iter();
        (incident.scope.limit_bytes, incident.scope.usage_bytes) = (size.next(), size.next());
        (incident.scope.node_total_bytes, incident.threshold_bytes) = (size.next(), size.next());
        incident.consumers.iter_mut().for_each(|process| process.facts.anon_rss_bytes = size.next());
        let points = offsets.into_iter().zip(size);
        incident.timeline = points.map(|(offset_ms, bytes)| Point { offset_ms, ..Point::at_kill(bytes) }).collect();
        incident.timeline.sort_by_key(|point| point.offset_ms);
        let scope = incident.scope.clone();
        for suggested in diagnosed(incident).advice.iter().filter_map(|advice| advice.suggested_bytes) {
            prop_assert!(Some(suggested) > scope.limit_bytes && Some(suggested) < scope.node_total_bytes);
        }
    }
}

#[test]
fn a_spike_that_gathers_speed_after_a_pause_is_no_start() {
    let mut young = process(1000, "app");
    young.facts.age_ms = Some(8200);
    let mut incident = kill(vec![young]);
    let calm = [(-8100, 28), (-8050, 384), (-490, 384), (-60, 416)];
    let side = (0..=18).map(|step: u64| (step.cast_signed() - 18, 448 + 32 * step));
    let point = |(offset_ms, mebibytes): (i64, u64)| Point {
        offset_ms,
        ..Point::at_kill(mebibytes * MIB)
    };
    incident.timeline = calm.into_iter().chain(side).map(point).collect();
    assert_eq!(diagnosed(incident).cause, Cause::Spike);
}

proptest! {
    #![proptest_config(crate::testing::seeded())]

    /// As on a busy machine, where a process waits for a CPU in the middle of one allocation.
    #[test]
    fn a_spike_that_falters_after_a_pause_is_no_start(
        wait_ms in 0..4000i64,
        steps_before_the_wait in 1..17i64,
        step_ms in 1..30i64,
    ) {
        let foot_ms = -20 * step_ms - wait_ms;
        let calm = [(-20_100, 12), (-20_000, 384), (-10_000, 384), (-600, 384)];
        let calm = calm.map(|(offset_ms, mebibytes)| (foot_ms + offset_ms, mebibytes));
        let side = (1..=20).map(|step| {
            let waited = if step > steps_before_the_wait { wait_ms } else { 0 };
            (foot_ms + step * step_ms + waited, 384 + 32 * step.cast_unsigned())
        });
        let point = |(offset_ms, mebibytes): (i64, u64)| Point {
            offset_ms,
            ..Point::at_kill(mebibytes * MIB)
        };
        let mut young = process(1000, "app");
        young.facts.age_ms = Some((20_200 - foot_ms).cast_unsigned());
        let mut incident = kill(vec![young]);
        incident.timeline = calm.into_iter().chain(side).map(point).collect();
        prop_assert_eq!(diagnosed(incident).cause, Cause::Spike);
    }
}

//! Orders and losses of records that a real kernel won't produce on demand.

use bytemuck::{Zeroable, bytes_of};
use proptest::prelude::*;

use super::*;

const PAGE: u64 = 4096;
const START: Duration = Duration::from_secs(100);

fn id(pid: u64) -> ProcessId {
    ProcessId {
        start_boot_ns: 1,
        pid,
    }
}

fn decision() -> Vec<u8> {
    let mut record = raw::Decision::zeroed();
    record.tag = Tag::DECISION;
    record.constraint = 3;
    record.boot_ns = 100_000_000_000;
    record.cgroup.id = 7;
    record.memory.usage = 100;
    [bytes_of(&record), b"inner\0outer\0"].concat()
}

fn victim(pid: u64) -> Vec<u8> {
    let mut record = raw::Process::zeroed();
    (record.tag, record.id, record.mm) = (Tag::VICTIM, id(pid), pid);
    bytes_of(&record).to_vec()
}

fn verdict() -> Vec<u8> {
    bytes_of(&Tag::VERDICT).to_vec()
}

fn text(tag: Tag, pid: u64, offset: u32, whole_len: u64, bytes: &[u8]) -> Vec<u8> {
    let process = id(pid);
    [
        bytes_of(&raw::Text {
            tag,
            offset,
            whole_len,
            process,
        }),
        bytes,
    ]
    .concat()
}

fn arguments(pid: u64) -> Vec<u8> {
    text(Tag::ARGUMENTS, pid, 0, 4, b"app\0")
}

fn assembled(records: &[Vec<u8>]) -> Assembler {
    let mut assembler = Assembler::new(PAGE);
    for record in records {
        assembler.push(record, START);
    }
    assembler
}

#[test]
fn last_words_may_come_before_their_victim() {
    let mut assembler = assembled(&[decision(), arguments(5), victim(5), victim(5), verdict()]);
    let incident = assembler.pop(START).unwrap();
    assert_eq!(incident.scope.cgroup.as_deref(), Some("/outer/inner"));
    assert_eq!(incident.victims.len(), 1);
    assert_eq!(incident.victims[0].arguments(), ["app"]);
    assert!(assembler.last_words.is_empty());
}

#[test]
fn a_victim_that_never_runs_is_waited_for_one_second() {
    let mut assembler = assembled(&[decision(), victim(5), verdict()]);
    assert_eq!(assembler.deadline(), Some(START + VICTIM_WAIT));
    assert_eq!(assembler.pop(START), None);
    let incident = assembler.pop(START + VICTIM_WAIT).unwrap();
    assert_eq!(incident.victims[0].command_line, None);
}

#[test]
fn victims_that_queue_for_a_cpu_are_waited_for() {
    let mut assembler = assembled(&[decision(), victim(5), victim(6), verdict()]);
    assembler.push(&arguments(5), START + VICTIM_WAIT);
    assert_eq!(assembler.deadline(), Some(START + VICTIM_WAIT + QUEUE_WAIT));
}

#[test]
fn a_decision_without_a_signal_is_no_kill() {
    let records = [
        decision(),
        verdict(),
        decision(),
        victim(5),
        verdict(),
        arguments(5),
    ];
    let mut assembler = assembled(&records);
    assert_eq!(assembler.pop(START).unwrap().victims.len(), 1);
    assert_eq!(assembler.deadline(), None);
}

#[test]
fn the_next_decision_stands_in_for_a_lost_verdict() {
    let mut assembler = assembled(&[decision(), victim(5), arguments(5), decision(), victim(6)]);
    assert_eq!(assembler.pop(START).unwrap().victims.len(), 1);
    assert_eq!(assembler.pop(START + VICTIM_WAIT), None);
    assert_eq!(
        assembler.pop(START + VERDICT_WAIT).unwrap().victims[0]
            .facts
            .pid,
        Some(6)
    );
}

#[test]
fn an_environment_counts_only_when_whole() {
    let pieces = [
        text(Tag::ENVIRONMENT, 5, 0, 13, b"GOMEM"),
        text(Tag::ENVIRONMENT, 5, 5, 13, b"LIMIT=1\0"),
    ];
    for (pieces, expected) in [(&pieces[..], Some("1")), (&pieces[..1], None)] {
        let records = [&[decision(), victim(5), verdict()], pieces, &[arguments(5)]].concat();
        let incident = assembled(&records).pop(START).unwrap();
        assert_eq!(incident.victims[0].variable("GOMEMLIMIT"), expected);
        assert_eq!(
            incident.victims[0].environment.is_some(),
            expected.is_some()
        );
    }
}

#[test]
fn a_trail_that_has_wrapped_reads_oldest_first() {
    let mut trail = raw::Trail::zeroed();
    (trail.tag, trail.written, trail.latest_boot_ns) = (Tag::TRAIL, 70, 99_995_000_000);
    for pages in 0..70 {
        trail.points[pages as usize % raw::TRAIL_POINTS] = raw::TrailPoint { gap_ms: 10, pages };
    }
    let records = [
        decision(),
        bytes_of(&trail).to_vec(),
        victim(5),
        verdict(),
        arguments(5),
    ];
    let timeline = assembled(&records).pop(START).unwrap().timeline;
    let points: Vec<_> = timeline
        .iter()
        .map(|it| (it.offset_ms, it.usage_bytes / PAGE))
        .collect();
    assert_eq!(points[0], (-635, 6));
    assert_eq!(points[63..], [(-5, 69), (0, 100)]);
}

proptest! {
    #![proptest_config(crate::testing::seeded())]

    #[test]
    fn garbage_leaves_nothing_behind(
        records in prop::collection::vec((0u32..13, prop::collection::vec(any::<u8>(), 0..600)), 0..8)
    ) {
        let records = records.iter().map(|(tag, rest)| [bytes_of(tag), rest].concat());
        let mut assembler = assembled(&records.collect::<Vec<_>>());
        while assembler.pop(Duration::MAX).is_some() {}
        prop_assert!(assembler.pending.is_empty() && assembler.last_words.is_empty());
    }
}

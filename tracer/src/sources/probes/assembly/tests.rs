//! Orders and losses of records that a real kernel won't produce on demand.

use bytemuck::{Zeroable, bytes_of};
use proptest::prelude::*;

use oomwhy_common::{ProcessId, SenderKind};

use super::decision::{QUEUE_WAIT, VERDICT_WAIT, VICTIM_WAIT};
use super::*;
use crate::incident::{Kind, MAX_VICTIMS};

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
    let mut assembler = Assembler::new(Decoder::new(PAGE));
    for record in records {
        assembler.push(record, START);
    }
    assembler
}

#[test]
fn texts_may_come_before_their_victim() {
    let mut assembler = assembled(&[decision(), arguments(5), victim(5), victim(5), verdict()]);
    let incident = assembler.pop(START).unwrap();
    assert_eq!(incident.scope.cgroup.as_deref(), Some("/outer/inner"));
    assert_eq!(incident.victims.len(), 1);
    assert!(incident.victims[0].arguments().eq(["app"]));
    assert!(assembler.texts.is_empty());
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
        .map(|point| (point.offset_ms, point.usage_bytes / PAGE))
        .collect();
    assert_eq!(points[0], (-635, 6));
    assert_eq!(points[63..], [(-5, 69), (0, 100)]);
}

/// Pushes as the feed does while it reads a backlog, and returns what came out meanwhile.
fn push_backlog(assembler: &mut Assembler, records: &[Vec<u8>]) -> Vec<Incident> {
    let push = |record: &Vec<u8>| {
        assembler.push(record, START);
        assembler.pop(Duration::ZERO)
    };
    records.iter().filter_map(push).collect()
}

#[test]
fn a_huge_group_with_long_command_lines_is_bounded_and_counted() {
    const VICTIMS: u64 = 5000;
    let long = b"a\0".repeat(2000);
    let mut assembler = assembled(&[decision()]);
    for pid in 1..=VICTIMS {
        assembler.push(&victim(pid), START);
        assembler.push(&text(Tag::ARGUMENTS, pid, 0, 4000, &long), START);
    }
    let kill = assembler.pop(Duration::MAX).unwrap();
    assert_eq!(
        (kill.victims.len(), kill.victims_omitted),
        (MAX_VICTIMS, VICTIMS - MAX_VICTIMS as u64)
    );
    assert_eq!(kill.victims[0].arguments().count(), 2000);
    assert!(
        kill.victims
            .iter()
            .all(|victim| victim.command_line.is_some())
    );
    assert!(kill.bytes() < 10 << 20, "{} bytes", kill.bytes());
    assert!(matches!(assembler.take_losses(), [_, (Lost::Details, 1..)]));
}

#[test]
fn a_backlog_behind_a_victim_that_never_runs_is_bounded() {
    let mut assembler = assembled(&[decision(), victim(1), verdict()]);
    let kill = |pid| [decision(), victim(pid), verdict(), arguments(pid)];
    let backlog: Vec<_> = (2..3000).flat_map(kill).collect();
    let passed_on = push_backlog(&mut assembler, &backlog);
    assert_eq!(passed_on[0].victims[0].facts.pid, Some(1));
}

/// The two records of a SIGKILL from a sender in `/NAME`.
fn signal(sender_kind: SenderKind, name: &str, sender: u64, victim_pid: u64) -> [Vec<u8>; 2] {
    let mut head = raw::Signal::zeroed();
    (head.tag, head.is_sigkill, head.boot_ns) = (Tag::SIGNAL, 1, 100_000_000_000);
    (head.sender_kind, head.sender) = (sender_kind, id(sender));
    let mut process = raw::Process::zeroed();
    (process.tag, process.id) = (Tag::SENDER, id(sender));
    process.cgroup.names_len = u32::try_from(name.len()).unwrap() + 1;
    [
        [bytes_of(&head), bytes_of(&process), name.as_bytes(), b"\0"].concat(),
        [bytes_of(&head), &victim(victim_pid)].concat(),
    ]
}

#[test]
fn no_flood_of_signals_takes_a_killers_room() {
    const FLOOD: u64 = 5000;
    let mut assembler = Assembler::new(Decoder::new(PAGE));
    for (sender, kind) in [(1, SenderKind::ANYONE), (2, SenderKind::NAMED_KILLER)] {
        for pid in 0..FLOOD {
            push_backlog(
                &mut assembler,
                &signal(kind, "tenant", sender, sender * 10_000 + pid),
            );
        }
    }
    push_backlog(
        &mut assembler,
        &signal(SenderKind::NAMED_KILLER, "ray", 3, 7),
    );
    push_backlog(
        &mut assembler,
        &signal(SenderKind::KILLER_UNIT, "earlyoom", 4, 8),
    );
    let bursts: Vec<_> = std::iter::from_fn(|| assembler.pop(Duration::MAX)).collect();
    let [plain, named, ray, earlyoom] = &bursts[..] else {
        panic!("{} bursts", bursts.len())
    };
    assert_eq!(ray.kind, Kind::SIGKILL);
    assert_eq!(
        [ray, earlyoom].map(|burst| burst.victims[0].facts.pid),
        [Some(7), Some(8)]
    );
    let [(_, dropped), _] = assembler.take_losses();
    assert_eq!(
        (plain.victims.len() + named.victims.len()) as u64 + dropped,
        2 * FLOOD
    );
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
        prop_assert!(assembler.pending.is_empty() && assembler.texts.is_empty());
    }
}

#[test]
fn what_rests_on_a_missing_field_is_left_out() {
    let kill = |missing: &[raw::Field]| {
        let gaps = missing.iter().copied().collect();
        let mut assembler = Assembler::new(Decoder::new(PAGE).with_gaps(gaps));
        for record in [decision(), victim(5), arguments(5), verdict()] {
            assembler.push(&record, START);
        }
        assembler.pop(START).unwrap()
    };
    let without_users = kill(&[raw::Field::CredUid]);
    let mut expected = kill(&[]);
    assert_eq!(expected.victims[0].facts.uid.take(), Some(0));
    assert_eq!(without_users, expected);

    let bare = kill(raw::Field::ALL);
    assert_eq!(bare.scope, crate::event::Scope::default());
    assert_eq!((bare.cgroup_id, bare.victims[0].started), (None, None));
    let facts = serde_json::to_value(&bare.victims[0].facts).unwrap();
    let expected = serde_json::json!({ "pid": 5, "tid": 0, "shared_mm": false });
    assert_eq!(facts, expected);
}

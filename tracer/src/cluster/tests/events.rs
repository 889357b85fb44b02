use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::*;
use crate::cluster::PodEvents;
use crate::cluster::ledger::Ledger;
use crate::cluster::notice::{Notice, notices};
use crate::incident::Stall;

fn notice() -> Notice {
    notices(&kill_in(store_with(pod())), PodEvents::Default)
        .unwrap()
        .remove(0)
}

#[test]
fn the_flag_and_the_annotation_choose_what_becomes_an_event() {
    let (kill, stall) = (
        Kind::Kill(KillerKind::Kernel),
        Kind::Stalled(Stall::Thrashing),
    );
    let forecast = Kind::Forecast {
        time_to_limit: Duration::from_mins(9),
    };
    for (kind, flag, annotation, reason) in [
        (
            &kill,
            PodEvents::Default,
            "misspelt",
            Some("ProcessOOMKilled"),
        ),
        (&kill, PodEvents::All, "false", None),
        (&kill, PodEvents::None, "all", None),
        (&stall, PodEvents::Default, "", Some("MemoryStalled")),
        (&forecast, PodEvents::Default, "", None),
        (&forecast, PodEvents::All, "", Some("MemoryLimitForecast")),
        (
            &forecast,
            PodEvents::Default,
            "All",
            Some("MemoryLimitForecast"),
        ),
    ] {
        let mut pod = pod();
        pod["metadata"]["annotations"] = json!({ "oomwhy/events": annotation });
        let mut incident = Incident {
            kind: kind.clone(),
            ..raw_kill()
        };
        incident.victims.truncate(incident.is_kill().into());
        let incident = explained(incident, &without_files(store_with(pod)));
        let found = notices(&incident, flag).map(|it| it[0].reason);
        assert_eq!(found, reason, "{kind:?} {flag:?} {annotation}");
    }
}

#[test]
fn a_note_fits_the_api_whatever_the_names() {
    let mut pod = pod();
    pod["metadata"]["name"] = json!("n".repeat(253));
    pod["metadata"]["ownerReferences"] = owned_by("example.com/v1", "Thing", &"é".repeat(400));
    let mut kill = raw_kill();
    kill.victims[0].facts.comm = Some("\x1b[2J\n".repeat(3));
    let all = notices(
        &explained(kill, &without_files(store_with(pod))),
        PodEvents::Default,
    )
    .unwrap();
    assert_eq!(all.len(), 2);
    for Notice { note, .. } in all {
        assert!(
            note.len() <= 1024 && !note.contains(char::is_control),
            "{note}"
        );
        assert!(note.contains("320 MiB"), "{note}");
    }
}

#[test]
fn a_storm_of_repeats_takes_two_writes() {
    let (mut ledger, now, notice) = (Ledger::default(), Instant::now(), notice());
    ledger.add(notice.clone(), Timestamp::UNIX_EPOCH, now);
    let first = ledger.next(now).unwrap();
    for _ in 0..999 {
        ledger.add(notice.clone(), Timestamp::UNIX_EPOCH, now);
    }
    ledger.settle(&first, true, now);
    assert!(ledger.next(now + Duration::from_secs(29)).is_none());
    let second = ledger.next(now + Duration::from_secs(30)).unwrap();
    assert_eq!((&second.name, second.count), (&first.name, 1000));
    ledger.settle(&second, true, now);
    assert_eq!((ledger.owed(), ledger.take_dropped()), (0, 0));
}

#[test]
fn what_the_ledger_has_no_room_for_is_counted() {
    let (mut ledger, mut notice) = (Ledger::default(), notice());
    for pod in 0..600 {
        notice.regarding.uid = pod.to_string();
        ledger.add(notice.clone(), Timestamp::UNIX_EPOCH, Instant::now());
    }
    assert_eq!((ledger.owed(), ledger.take_dropped()), (512, 88));
}

#[test]
fn an_event_that_keeps_failing_lets_the_others_by() {
    let (mut ledger, now, mut notice) = (Ledger::default(), Instant::now(), notice());
    for pod in ["failing", "other"] {
        notice.regarding.uid = pod.into();
        ledger.add(notice.clone(), Timestamp::UNIX_EPOCH, now);
    }
    let (first, later) = (ledger.next(now).unwrap(), now + Duration::from_secs(1));
    ledger.postpone(&first, later);
    assert_eq!(ledger.next(later).unwrap().notice.regarding.uid, "other");
}

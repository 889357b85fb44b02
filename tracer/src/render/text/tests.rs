use jiff::tz::TimeZone;

use super::*;
use crate::event::Process;

fn text(color: bool) -> Text {
    Text {
        color,
        width: 80,
        zone: TimeZone::UTC,
        with_date_and_node: false,
    }
}

fn recorded() -> Event {
    serde_json::from_str(include_str!("../../diagnosis/tests/recorded/hours.json")).unwrap()
}

fn with_victim(change: impl FnOnce(&mut Process)) -> Event {
    let mut event = recorded();
    let Body::Kill(kill) = &mut event.body else {
        panic!()
    };
    change(&mut kill.victims[0]);
    event
}

#[test]
fn a_kill() {
    insta::assert_snapshot!(text(false).render(&recorded()));
}

#[test]
fn long_names_stay_within_the_width() {
    let event = with_victim(|victim| {
        victim.cgroup = Some("/long".repeat(60));
        victim.cmdline = Some(["界".repeat(90), "x".repeat(300)].iter().collect());
    });
    for line in text(false).render(&event).lines() {
        assert!(textwrap::core::display_width(line) <= 80, "{line}");
    }
}

#[test]
fn the_only_escapes_are_its_own_colours() {
    let event = with_victim(|victim| victim.comm = Some("\x1b[2J\rgone".into()));
    assert!(!text(false).render(&event).contains(['\x1b', '\r']));
    let coloured = text(true).render(&event);
    assert!(coloured.contains("\x1b[31mOOM kill") && !coloured.contains("\x1b[2J"));
}

#[test]
fn a_figure_keeps_its_unit() {
    let paragraph = text(false).paragraph(&format!("{} 34 MiB.", "x".repeat(76)));
    assert!(paragraph.ends_with("x\n34 MiB.\n"), "{paragraph}");
}

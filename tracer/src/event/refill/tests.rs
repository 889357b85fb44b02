use std::fs;
use std::sync::LazyLock;

use proptest::prelude::*;
use proptest::sample::{Index, select};

use super::*;
use crate::history::find_files;
use crate::testing::seeded;

/// No stored history has every kind of field.
const POD: &str = r#"{"schema":1,"id":"1","time":"2026-03-14T09:30:00Z","node":"né","source":"sampler","type":"usage","workload":{"kubernetes":{"pod_uid":"u","namespace":"a\"b","owner":{"kind":"Job","name":"j"},"restart_count":4294967295},"container":{"id":"c","image":"i:1"}},"growing":true,"runtimes":["jvm"],"ending":"failed","manifest":{"requests":{"cpu":"1"}}}"#;
const INSERTIONS: &[&str] = &[
    "",
    " ",
    "\t",
    "\"",
    "\\",
    "\\u00e9",
    ",",
    ":",
    "{",
    "}",
    "[",
    "0",
    "9",
    "-",
    ".5",
    "e1",
    "é",
    "null",
    "99999999999999999999",
    r#""id":"2","#,
    r#""type":"kill","#,
    r#""new":1,"#,
];

/// Lines as past releases wrote them.
static LINES: LazyLock<Vec<String>> = LazyLock::new(|| {
    let files = find_files("tests/releases".as_ref(), &mut |_, error| panic!("{error}"));
    let text: String = files.iter().flat_map(fs::read_to_string).collect();
    let types = ["usage", "heartbeat", "kill", "warning"].map(|it| format!(r#""type":"{it}""#));
    let lines = text
        .lines()
        .filter(|it| types.iter().any(|kind| it.contains(kind)));
    lines.chain([POD; 10]).map(String::from).collect()
});

fn refilled(old: &str, text: &str) -> Option<(Event, usize)> {
    let mut event: Event = serde_json::from_str(old).unwrap();
    event.refill_from(text).map(|length| (event, length))
}

#[test]
fn what_the_agent_writes_is_read_whatever_was_there_before() {
    assert!(LINES.len() > 30);
    for line in LINES.iter() {
        let event: Event = serde_json::from_str(line).unwrap();
        for old in LINES.iter() {
            assert_eq!(refilled(old, line), Some((event.clone(), line.len())));
        }
    }
}

#[test]
fn keys_may_be_spaced_and_in_another_order() {
    let text = r#"{"id": "1", "type": "usage", "peak_bytes": 2, "source": "x", "scope": {"limit_bytes": 3, "level": "pod"}, "schema": 1}"#;
    let event = serde_json::from_str(text).unwrap();
    assert_eq!(refilled(POD, text), Some((event, text.len())));
}

proptest! {
    #![proptest_config(proptest::test_runner::Config { cases: 8000, ..seeded() })]

    #[test]
    fn whatever_it_accepts_serde_reads_alike(
        (old, line, at) in any::<(Index, Index, Index)>(),
        cut in select(&[0, 0, 1, 1, 2, 9, 40][..]),
        insertion in select(INSERTIONS),
    ) {
        let mut text = line.get(&LINES).clone();
        let at = text.floor_char_boundary(at.index(text.len()));
        text.replace_range(at..text.ceil_char_boundary(at + cut), insertion);
        if let Some((event, length)) = refilled(old.get::<String>(&LINES), &text) {
            prop_assert_eq!(serde_json::from_str(&text[..length]).ok(), Some(event));
        }
    }
}

use std::fs;
use std::io::{Cursor, Write};
use std::path::Path;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

use super::reader::Tally;
use super::*;
use crate::event::{Body, Event, Loss, Lost, Origin, Source};
use crate::input::Input;

const RETENTION: Retention = Retention {
    max_bytes: 1 << 20,
    max_age: Duration::from_hours(72),
    others_max_age: None,
};

fn numbered(count: u64) -> Event {
    let what = Lost::Details;
    Event::new(
        Origin::default(),
        Source::Ebpf,
        Body::Loss(Loss { what, count }),
    )
}

fn day(number: i64) -> Timestamp {
    "2026-03-01T12:00Z".parse::<Timestamp>().unwrap() + SignedDuration::from_hours(24 * number)
}

fn write(writer: &mut Writer, now: Timestamp, number: u64) {
    writer.turn_to(now, || None).unwrap();
    writer.append(&numbered(number)).unwrap();
}

fn read_text(text: &str) -> (Vec<Event>, Tally) {
    let mut events = Vec::new();
    let input = Input::new(Cursor::new(text.to_owned())).unwrap();
    let tally = read_events(input, |event, text| {
        assert_eq!(serde_json::from_str::<Event>(text).unwrap(), *event);
        events.push(event.clone());
        Ok(())
    });
    (events, tally.unwrap())
}

fn names(folder: &Path) -> Vec<String> {
    let files = find_files(folder, &mut |_, error| panic!("{error}"));
    files
        .iter()
        .map(|path| path.file_name().unwrap().to_str().unwrap().into())
        .collect()
}

fn read(folder: &Path) -> Vec<Event> {
    let texts = names(folder)
        .into_iter()
        .map(|name| fs::read_to_string(folder.join(name)).unwrap());
    texts.flat_map(|text| read_text(&text).0).collect()
}

#[test]
fn a_torn_line_costs_only_itself() {
    let folder = tempfile::tempdir().unwrap();
    write(&mut Writer::new(folder.path(), "n1", RETENTION), day(0), 1);
    let path = folder.path().join("2026-03-01.n1.jsonl");
    let mut file = fs::File::options().append(true).open(&path).unwrap();
    file.write_all(b"{\"schema\":1,\"id\":\"12").unwrap();
    write(&mut Writer::new(folder.path(), "n1", RETENTION), day(0), 2);
    let text = fs::read_to_string(path).unwrap();
    assert_eq!(
        text.lines().last(),
        serde_json::to_string(&numbered(2)).ok().as_deref()
    );
    let (events, tally) = read_text(&text);
    assert_eq!((events, tally.damaged), (vec![numbered(1), numbered(2)], 1));
}

#[test]
fn damage_is_named_by_line_and_cause() {
    let whole = serde_json::to_string(&numbered(1)).unwrap();
    for (damaged, cause) in [
        (
            whole.replace(":1,", ":1.0,"),
            "line 2: invalid type: floating point `1.0`",
        ),
        (
            whole.replace(":1,", ":\"1\","),
            "line 2: invalid type: string",
        ),
        (whole.replace('}', ",}"), "line 2: trailing comma"),
        (whole[..40].into(), "line 2: it is cut short"),
    ] {
        let (events, tally) = read_text(&format!("{whole}\r\n{damaged}\r\n{whole}"));
        assert_eq!(events.len(), 2);
        assert!(
            tally.first_damage.as_ref().unwrap().starts_with(cause),
            "{tally:?}"
        );
    }
    let (_, tally) = read_text(r#"{"schema":1,"type":"kill","vic"#);
    assert_eq!(tally.damaged_kills, [Origin::default()]);
}

#[test]
fn two_writers_never_share_a_file() {
    let folder = tempfile::tempdir().unwrap();
    let mut writers = [(); 2].map(|()| Writer::new(folder.path(), "../n1", RETENTION));
    for writer in &mut writers {
        write(writer, day(0), 1);
    }
    let names = names(folder.path());
    assert_eq!(
        names,
        ["2026-03-01...%2Fn1.jsonl", "2026-03-01...%2Fn1~2.jsonl"]
    );
    assert!(is_being_written(&folder.path().join(&names[0])));
}

#[test]
fn old_days_go_and_other_nodes_files_stay() {
    let folder = tempfile::tempdir().unwrap();
    write(
        &mut Writer::new(folder.path(), "n1.other", RETENTION),
        day(0),
        0,
    );
    let mut writer = Writer::new(folder.path(), "n1", RETENTION);
    for number in [0, 1, 2, 5] {
        write(&mut writer, day(number), 0);
    }
    assert_eq!(
        names(folder.path()),
        [
            "2026-03-01.n1.other.jsonl",
            "2026-03-03.n1.jsonl",
            "2026-03-06.n1.jsonl"
        ]
    );
}

#[test]
fn a_leap_of_the_clock_does_not_empty_the_history_at_once() {
    let folder = tempfile::tempdir().unwrap();
    let mut writer = Writer::new(folder.path(), "n1", RETENTION);
    for number in [0, 1, 900] {
        write(&mut writer, day(number), 0);
    }
    assert_eq!(names(folder.path()).len(), 3);
    write(&mut writer, day(901), 0);
    assert_eq!(names(folder.path()).len(), 2);
}

#[test]
fn one_busy_day_stays_within_the_size_and_keeps_its_newest() {
    let folder = tempfile::tempdir().unwrap();
    let max_bytes = 16_000;
    let mut writer = Writer::new(
        folder.path(),
        "n1",
        Retention {
            max_bytes,
            ..RETENTION
        },
    );
    for number in 0..1000 {
        write(&mut writer, day(0), number);
    }
    let sizes = fs::read_dir(folder.path())
        .unwrap()
        .map(|entry| entry.unwrap().metadata().unwrap().len());
    assert!((max_bytes / 2..=max_bytes).contains(&sizes.sum()));
    let events = read(folder.path());
    assert!((950..1000).all(|number| events.contains(&numbered(number))));
}

#[test]
fn a_folder_that_was_removed_is_made_again() {
    let root = tempfile::tempdir().unwrap();
    let folder = root.path().join("history");
    let mut writer = Writer::new(&folder, "n1", RETENTION);
    write(&mut writer, day(0), 1);
    fs::remove_dir_all(&folder).unwrap();
    write(&mut writer, day(0), 2);
    assert_eq!(read(&folder), [numbered(2)]);
}

#[test]
fn a_link_in_place_of_a_file_is_not_followed() {
    let folder = tempfile::tempdir().unwrap();
    let target = folder.path().join("target");
    std::os::unix::fs::symlink(&target, folder.path().join("2026-03-01.n1.jsonl")).unwrap();
    assert!(
        Writer::new(folder.path(), "n1", RETENTION)
            .turn_to(day(0), || None)
            .is_err()
    );
    assert!(!target.exists());
}

#[test]
fn events_are_found_among_prefixes_and_strays() {
    let [one, two] = [1, 2].map(numbered);
    let [a, b] = [&one, &two].map(|event| serde_json::to_string(event).unwrap());
    let pretty = |event| serde_json::to_string_pretty(event).unwrap();
    for text in [
        format!("[pod/oomwhy-x/agent] {a}\nINFO {{started}}\n2026-03-01T12:00:00Z stdout F {b}"),
        format!("{a}\r\n\r\n\0\0\0{b}\r\n"),
        format!("{}{a}{b}", &a[..30]),
        format!("[{a},{b}]"),
        format!("{{\n{}\n{}\n", pretty(&one), pretty(&two)),
        serde_json::to_string_pretty(&[&one, &two]).unwrap(),
    ] {
        assert_eq!(read_text(&text).0, [one.clone(), two.clone()], "{text}");
    }
}

#[test]
fn the_files_of_other_nodes_age_out_only_on_request() {
    let folder = tempfile::tempdir().unwrap();
    let (now, month) = (Timestamp::now(), Duration::from_hours(30 * 24));
    let yesterday = format!("{}.n1.jsonl", files::day_of(now).yesterday().unwrap());
    let [old, restored, foreign] = [
        "2020-01-01.gone~2.jsonl",
        "2020-01-02.gone.jsonl",
        "notes.jsonl",
    ];
    for name in [old, restored, foreign, &yesterday] {
        let file = fs::File::create(folder.path().join(name)).unwrap();
        if name != restored {
            file.set_modified((now - 2 * month).into()).unwrap();
        }
    }
    for (others_max_age, left) in [(None, 5), (Some(month), 4)] {
        let retention = Retention {
            others_max_age,
            ..RETENTION
        };
        Writer::new(folder.path(), "n1", retention)
            .turn_to(now, || None)
            .unwrap();
        assert_eq!(fs::read_dir(&folder).unwrap().count(), left);
    }
    assert!(!folder.path().join(old).exists());
}

/// Everything that a command would learn, in order.
#[derive(Default, Debug, PartialEq)]
struct Transcript(Vec<String>);

impl Consumer for Transcript {
    fn take(&mut self, event: &Event, text: &str) -> anyhow::Result<()> {
        self.0.push(format!("{event:?} {text}"));
        Ok(())
    }

    fn end_input(&mut self, tally: Option<&Tally>, _: bool) {
        self.0.push(format!("{tally:?}"));
    }
}

#[test]
fn parsing_ahead_changes_nothing() {
    let usage = |number: usize| {
        let scope = ["", r#","scope":{"limit_bytes":1}"#][number % 2];
        let padding = "x".repeat(number % 900);
        format!(
            r#"{{"schema":1,"id":"{number}{padding}","source":"sampler","type":"usage"{scope}}}"#
        )
    };
    let line = |number: usize| match (number % 101, usage(number)) {
        (0, usage) => usage.as_bytes()[..50].to_vec(),
        (1, usage) => format!("{usage} {usage}\r").into(),
        (2, usage) => format!("{{\n  \"schema\": 1,\n{usage}\n}}").into(),
        (3, usage) => format!("node1: {usage}").into(),
        _ if number == 1500 => vec![0xff],
        _ if number == 5000 => vec![b'x'; 1 << 21],
        (_, usage) => usage.into(),
    };
    let (folder, mut one_by_one) = (tempfile::tempdir().unwrap(), Transcript::default());
    for (name, numbers) in [
        ("a", 0..3000),
        ("b", 4..5),
        ("c", 0..0),
        ("d", 3000..6000),
        ("e", 0..3000),
    ] {
        let path = folder.path().join(format!("{name}.jsonl"));
        fs::write(&path, numbers.map(line).collect::<Vec<_>>().join(&b'\n')).unwrap();
        let take = |event: &Event, text: &str| one_by_one.take(event, text);
        let tally = read_events(Input::open(&path).unwrap(), take).unwrap();
        one_by_one.end_input(Some(&tally), false);
    }
    let mut together = Transcript::default();
    let inputs = Inputs::list(vec![folder.path().into()], None).unwrap();
    assert!(inputs.read(&mut together).unwrap());
    assert!(together.0.len() > 9000 && together == one_by_one);
}

#[test]
fn earlier_days_are_left_out_but_not_the_last_sign_of_a_node() {
    let kept = |since: &str| {
        let names = "2026-03-01.gone.jsonl 2026-03-02.gone.jsonl 2026-03-02.n.jsonl.gz 2026-03-03.n~2.jsonl \
            2026-03-04.n.jsonl 2026-03-01.jsonl";
        let mut paths = names.split(' ').map(Into::into).collect();
        leave_out_before(&mut paths, since.parse().ok());
        let names: Vec<_> = paths.iter().map(|it| &it.to_str().unwrap()[8..]).collect();
        names.join(" ")
    };
    assert_eq!(
        kept("2026-03-04T09:00Z"),
        "02.gone.jsonl 04.n.jsonl 01.jsonl"
    );
    assert_eq!(
        kept("2026-03-04T00:00Z"),
        "02.gone.jsonl 03.n~2.jsonl 04.n.jsonl 01.jsonl"
    );
    assert_eq!(kept("").split(' ').count(), 6);
}

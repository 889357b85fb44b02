use std::sync::Arc;
use std::time::Duration;

use ratatui_core::backend::TestBackend;
use ratatui_core::terminal::Terminal;
use serde_json::{Value, from_value, json};
use termion::event::Key;

use super::details::{Code, Details};
use super::row::{Row, RowIdentity, Snapshot, name};
use super::state::{Action, ScreenState};
use super::{once, screen};
use crate::event::{Level, Workload};
use crate::format::{GIB, MIB};
use crate::host::{Cgroup, Limits};

/// Sizes are in MiB, and a limit of 0 is none.
fn row(id: u64, level: Level, workload: Value, used: u64, limit: u64) -> Row {
    let workload: Workload = from_value(workload).unwrap();
    let identity = RowIdentity {
        cgroup: Cgroup {
            folder: "/".into(),
            id,
            is_v1: false,
        },
        path: None,
        name: name(Some(&workload), &level, "/"),
        level,
        workload: Some(Box::new(workload)),
    };
    Row {
        has_ended: false,
        identity: Arc::new(identity),
        limits: Limits {
            max: Some(limit * MIB).filter(|_| limit > 0),
            high: None,
        },
        usage: used * MIB,
        working_set: used * MIB,
        growth: None,
        time_left: None,
        heap: None,
        sparkline: ['▁'; 6],
        pressure: Some(0.0),
        kills: Some(0),
    }
}

fn state() -> ScreenState {
    let unit = |name| json!({ "systemd": { "unit": name } });
    let pod = json!({ "kubernetes": {
        "pod_uid": "u", "namespace": "shop", "pod": "checkout-7d9f8b6c5-9w5p5", "container": "app",
    } });
    let job = json!({ "slurm": { "job_id": 42, "job_name": "al\x1b[2Jign", "user": "ana" } });
    let rows = vec![
        row(1, Level::Unit, unit("sshd.service"), 6, 0),
        row(2, Level::SlurmJob, job, 3000, 16_384),
        Row {
            pressure: Some(12.3),
            ..row(3, Level::Unit, unit("postgresql.service"), 3900, 4096)
        },
        Row {
            growth: Some(1.5 * MIB as f64),
            time_left: Some(Duration::from_secs(282)),
            sparkline: ['▁', '▂', '▄', '▅', '▇', '█'],
            kills: Some(2),
            ..row(4, Level::Container, pod, 600, 1024)
        },
    ];
    let mut state = ScreenState::default();
    state.update(Snapshot {
        node: "node1".into(),
        memory: Some((64 * GIB, 41 * GIB)),
        rows,
    });
    state
}

fn after(keys: &str) -> ScreenState {
    let mut state = state();
    for key in keys.chars() {
        assert_eq!(state.press(Key::Char(key)), None);
    }
    state
}

fn drawn(state: &ScreenState, width: u16, height: u16) -> String {
    let mut terminal = Terminal::new(TestBackend::new(width, height)).unwrap();
    terminal
        .draw(|frame| screen::draw(frame, state, true))
        .unwrap();
    terminal.backend().to_string()
}

fn opened() -> ScreenState {
    let mut state = after("\n");
    let python = |function, line| json!({ "function": function, "file": "serve.py", "line": line, "language": "python" });
    let situation = json!({
        "memory": { "anon_bytes": 590 * MIB, "kernel_bytes": 10 * MIB, "file_bytes": 80 * MIB },
        "top_consumers": [
            { "pid": 48211, "anon_rss_bytes": 570 * MIB, "cmdline": ["python3", "serve.py\n"] },
            { "pid": 48190, "anon_rss_bytes": 20 * MIB, "comm": "tini" },
        ],
        "allocations": { "sampled_bytes": 40 * MIB, "sites": [
            { "bytes": 30 * MIB, "frames": [python("load", 88), python("serve", 41)] },
            { "bytes": 10 * MIB, "frames": [python("ca\x1b[2Jche", 12)] },
        ] },
    });
    state.opened.as_mut().unwrap().details = Some(Details {
        situation: from_value(situation).unwrap(),
        code: Code::Sampled,
    });
    state
}

#[test]
fn the_screens_at_80_by_24() {
    insta::assert_snapshot!("table", drawn(&state(), 80, 24));
    insta::assert_snapshot!("filtered", drawn(&after("/SERV\n"), 80, 24));
    insta::assert_snapshot!("details", drawn(&opened(), 80, 24));
    insta::assert_snapshot!("help", drawn(&after("?"), 80, 24));
}

#[test]
fn the_plain_table() {
    let mut table = Vec::new();
    once::write_table(&mut table, &state().snapshot).unwrap();
    insta::assert_snapshot!(String::from_utf8(table).unwrap());
}

#[test]
fn every_screen_can_be_drawn_at_any_size() {
    for state in [after("G"), opened(), after("?"), after("/none\n\nj")] {
        for (width, height) in [(1, 0), (1, 1), (10, 3), (53, 4), (300, 90)] {
            assert!(!drawn(&state, width, height).contains('\x1b'));
        }
    }
}

#[test]
fn the_cursor_stays_on_its_workload_when_the_order_changes() {
    let mut state = after("j");
    let mut snapshot = state.snapshot.clone();
    snapshot.rows[3].time_left = Some(Duration::ZERO);
    state.update(snapshot);
    state.press(Key::Char('\n'));
    assert_eq!(state.opened_id(), Some(3));
}

#[test]
fn each_order_has_its_own_first_row() {
    let first = |keys| after(keys).shown().0[0].identity.cgroup.id;
    assert_eq!(
        ["", "s", "sss", "ssss", "ssssss"].map(first),
        [4, 3, 4, 3, 2]
    );
}

#[test]
fn q_quits_unless_it_is_typed_into_the_filter() {
    assert_eq!(after("/q").filter, "q");
    assert_eq!(after("\n").press(Key::Char('q')), Some(Action::Quit));
    assert_eq!(after("/").press(Key::Ctrl('c')), Some(Action::Quit));
}

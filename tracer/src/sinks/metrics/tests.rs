use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::{Value, json};

use super::registry::{MAX_SERIES, Registry};
use super::*;
use crate::event::Event;

fn event(mut fields: Value) -> Event {
    (fields["schema"], fields["id"], fields["source"]) = (json!(1), json!("1"), json!("ebpf"));
    serde_json::from_value(fields).unwrap()
}

fn kill(unit: &str, time: &str) -> Event {
    let victim = json!({ "workload": { "systemd": { "unit": unit } } });
    event(
        json!({ "type": "kill", "time": time, "killer": { "kind": "kernel" }, "victims": [victim] }),
    )
}

fn series(registry: &Registry) -> Vec<String> {
    let page = registry.render(None);
    let lines = page
        .lines()
        .filter(|line| line.starts_with("oomwhy_kills_total"));
    lines.map(Into::into).collect()
}

#[test]
fn series_are_bounded_and_idle_ones_give_way() {
    let mut registry = Registry::default();
    for unit in 0..MAX_SERIES + 70 {
        registry.count(&kill(&unit.to_string(), "2026-03-14T10:00:00Z"));
    }
    let full = series(&registry);
    assert_eq!(full.len(), MAX_SERIES + 1);
    assert!(
        full.iter()
            .any(|line| line.contains("\"overflow\"") && line.ends_with(" 70"))
    );
    registry.count(&kill("new", "2026-03-14T11:00:00Z"));
    assert_eq!(series(&registry).len(), 1);
}

#[test]
fn an_older_kill_does_not_end_an_alert() {
    let mut registry = Registry::default();
    for time in ["1970-01-01T00:01:00Z", "1970-01-01T00:00:07Z"] {
        registry.count(&kill("app", time));
    }
    assert!(registry.render(None).contains("cause=\"unknown\"} 60\n"));
}

#[test]
fn a_hostile_name_stays_in_its_label() {
    let mut registry = Registry::default();
    registry.count(&kill("a\"} 9\nb\\", "2026-03-14T10:00:00Z"));
    let expected = r#"oomwhy_kills_total{namespace="",workload_kind="unit",workload="a\"} 9\\nb\\",container="",killer="kernel",cause="unknown"} 1"#;
    assert_eq!(series(&registry), [expected]);
}

#[test]
fn it_is_ready_once_it_traces_however_many_clients_idle() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let mut metrics = Metrics::serve(listener).unwrap();
    let _idle: Vec<_> = (0..50)
        .map(|_| TcpStream::connect(address).unwrap())
        .collect();
    let statuses = || {
        ["/healthz", "/readyz", "/metrics", "/"].map(|path| {
            let (mut stream, mut answer) = (TcpStream::connect(address).unwrap(), String::new());
            write!(stream, "GET {path} HTTP/1.1\r\n\r\n").unwrap();
            stream.read_to_string(&mut answer).unwrap();
            answer[9..12].to_owned()
        })
    };
    assert_eq!(statuses(), ["200", "503", "200", "404"]);
    metrics.send(&Outgoing::new(event(
        json!({ "type": "start", "version": "1", "kernel": "6", "step": "fentry" }),
    )));
    assert_eq!(statuses(), ["200", "200", "200", "404"]);
}

#[test]
fn stalls_name_their_workload_and_share_the_bound_with_kills() {
    let mut registry = Registry::default();
    for unit in (0..MAX_SERIES).map(|it| it.to_string()) {
        let workload = json!({ "systemd": { "unit": unit } });
        let stall = json!({ "type": "warning", "kind": "stalled", "workload": workload });
        registry.count(&event(stall));
        registry.count(&kill(&unit, "1970-01-01T00:00:00Z"));
    }
    let page = registry.render(None);
    assert!(page.contains(r#"workload="7",container="",kind="stalled"} 0"#));
    assert_eq!(page.matches("_timestamp_seconds{").count(), MAX_SERIES + 1);
}

//! `report` reads a history in bounded memory, whatever one of its lines holds.

use std::fs;
use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::process::{Resource, Rlimit, setrlimit};

const MAX_HEAP: u64 = 64 << 20;
const LINE_BYTES: usize = 12_000_000;

fn kill(id: u32, fields: &str) -> String {
    format!(
        r#"{{"schema":1,"id":"{id}","source":"ebpf","type":"kill","killer":{{"kind":"kernel"}},{fields}}}"#
    )
}

/// Standard output and standard error, for a history with `line` between two ordinary kills.
fn report(line: &[u8], format: &str) -> (String, String) {
    let folder = tempfile::tempdir().expect("a folder");
    let [first, last] = [1, 3].map(|id| kill(id, r#""victims":[{"comm":"app"}]"#));
    let history = [first.as_bytes(), line, last.as_bytes(), b""].join(&b'\n');
    fs::write(folder.path().join("a.jsonl"), history).expect("a file");
    let limit = Rlimit {
        current: Some(MAX_HEAP),
        maximum: Some(MAX_HEAP),
    };
    let mut command = Command::new(env!("CARGO_BIN_EXE_oomwhy"));
    command.args(["report", "-o", format]).arg(folder.path());
    // SAFETY: the closure makes one system call, and allocates nothing.
    unsafe { command.pre_exec(move || Ok(setrlimit(Resource::Data, limit)?)) };
    let output = command.output().expect("oomwhy runs");
    let [stdout, stderr] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    assert!(output.status.success(), "{stderr}");
    (stdout, stderr)
}

fn list_of(item: &str) -> String {
    format!(
        "[{}{item}]",
        format!("{item},").repeat(LINE_BYTES / (item.len() + 1))
    )
}

#[test]
fn a_line_that_no_agent_wrote_is_skipped_and_named() {
    let text = "x".repeat(LINE_BYTES);
    let events = [
        format!(r#""victims":{}"#, list_of("{}")),
        format!(r#""victims":[{{"cmdline":{}}}]"#, list_of(r#""a""#)),
        format!(r#""victims":[],"top_consumers":{}"#, list_of("{}")),
        format!(r#""victims":[],"unknown":{}"#, list_of("0")),
        format!(r#""victims":[{{"pid":"{text}"}}]"#),
        format!(r#""victims":[{{"comm":"{text}{text}{text}"}}]"#),
    ];
    let events = events.map(|fields| kill(2, &fields).into_bytes());
    for line in events
        .into_iter()
        .chain([text.into_bytes(), vec![0xff; LINE_BYTES]])
    {
        let (stdout, stderr) = report(&line, "text");
        assert!(stdout.ends_with("\n2 kills.\n"), "{stdout}");
        assert!(
            stderr.contains("a.jsonl; the first is on line 2: "),
            "{stderr}"
        );
    }
}

#[test]
fn the_largest_group_kills_are_read_whole() {
    let (cgroup, arguments) = ("/n".repeat(1200), r#""a","#.repeat(127));
    let victim = format!(r#"{{"comm":"app","cgroup":"{cgroup}","cmdline":[{arguments}"a"]}}"#);
    let line = kill(
        2,
        &format!(r#""victims":[{}]"#, vec![victim; 4096].join(",")),
    );
    assert!(line.len() > LINE_BYTES);
    let (stdout, stderr) = report(line.as_bytes(), "json");
    assert!(
        stdout.lines().nth(1) == Some(&line) && stderr.is_empty(),
        "{stderr}"
    );
}

//! `explain` and `report`, which need no guest.

use std::io::{Seek, Write};
use std::process::Command;

const LOG: &str = include_str!("../src/kernel_log/fixtures/7.3-two-kills.log");

struct Outcome {
    code: Option<i32>,
    stdout: String,
    stderr: String,
}

fn oomwhy(arguments: &[&str], stdin: &str) -> Outcome {
    let run = || {
        let mut file = tempfile::tempfile()?;
        file.write_all(stdin.as_bytes())?;
        file.rewind()?;
        let mut command = Command::new(env!("CARGO_BIN_EXE_oomwhy"));
        command
            .args(arguments)
            .env("TZ", "UTC")
            .stdin(file)
            .output()
    };
    let output = run().expect("oomwhy runs");
    Outcome {
        code: output.status.code(),
        stdout: String::from_utf8_lossy(&output.stdout).into(),
        stderr: String::from_utf8_lossy(&output.stderr).into(),
    }
}

#[test]
fn a_log_goes_through_explain_and_report_unchanged() {
    let events = oomwhy(&["explain", "-o", "json"], LOG).stdout;
    assert_eq!(events.lines().count(), 2);
    assert_eq!(
        oomwhy(&["explain", "-o", "json"], &LOG.repeat(2)).stdout,
        events
    );

    let later = events.replace("\"source\"", "\"from_a_later_release\":1,\"source\"");
    let lines = later
        .lines()
        .map(|line| format!("[pod/oomwhy-1/agent] {line}\nstray\n"));
    let piped = lines.collect::<Vec<_>>().concat().repeat(2);
    assert_eq!(oomwhy(&["report", "-o", "json"], &piped).stdout, later);
    assert!(oomwhy(&["report"], &piped).stdout.ends_with("2 kills.\n"));
}

#[test]
fn a_bad_input_does_not_stop_the_others() {
    let outcome = oomwhy(
        &["explain", "/no/such/log", env!("CARGO_BIN_EXE_oomwhy"), "-"],
        LOG,
    );
    assert_eq!(
        (outcome.code, outcome.stdout.matches("OOM kill").count()),
        (Some(1), 2)
    );
    assert!(
        outcome.stderr.contains("/no/such/log: No such file"),
        "{}",
        outcome.stderr
    );
    assert!(
        outcome.stderr.contains("it is a binary file"),
        "{}",
        outcome.stderr
    );
}

#[test]
fn finding_no_kill_is_an_answer() {
    let cut = &LOG[..LOG.find("Tasks state").unwrap()];
    for (input, answer) in [
        ("", "The input is empty"),
        ("[ 1.000000] eth0: link is up\n", "No OOM kill in this log"),
        (cut, "report but no kill"),
    ] {
        let text = oomwhy(&["explain"], input);
        assert!(
            text.code == Some(0) && text.stdout.contains(answer),
            "{}",
            text.stdout
        );
        let json = oomwhy(&["explain", "-o", "json"], input);
        assert!(
            json.stdout.is_empty() && json.stderr.contains(answer),
            "{}",
            json.stderr
        );
    }
}

#[test]
fn report_sends_a_kernel_log_to_explain() {
    let outcome = oomwhy(&["report"], LOG);
    assert_eq!((outcome.code, outcome.stdout.as_str()), (Some(1), ""));
    assert!(outcome.stderr.contains("use explain"), "{}", outcome.stderr);
}

#[test]
fn a_filter_on_time_says_what_it_could_not_place() {
    let events = oomwhy(&["explain", "-o", "json"], LOG).stdout;
    let outcome = oomwhy(&["report", "--since", "1h"], &events);
    assert!(outcome.stdout.starts_with("Unknown"), "{}", outcome.stdout);
    assert!(
        outcome.stderr.contains("left out 2 events with no time"),
        "{}",
        outcome.stderr
    );
}

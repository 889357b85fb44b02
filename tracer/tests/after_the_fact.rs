//! `explain` and `report`, which need no guest.

use std::io::{Seek, Write};
use std::process::Command;

const LOG: &str = include_str!("../src/sources/kernel_log/fixtures/7.3-two-kills.log");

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
fn finding_nothing_is_an_answer() {
    let cut = &LOG[..LOG.find("Tasks state").unwrap()];
    for (input, answer) in [
        ("", "The input is empty"),
        (
            "[ 1.000000] eth0: link is up\n",
            "Found nothing that oomwhy knows",
        ),
        (cut, "report that names no victim"),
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

#[test]
fn the_same_words_in_two_jobs_output_are_two_kills() {
    let folder = tempfile::tempdir().unwrap();
    let kills_in_two_files = |text: &str| {
        let [one, two] = ["1.out", "2.out"].map(|name| {
            let path = folder.path().join(name);
            std::fs::write(&path, text).unwrap();
            path.display().to_string()
        });
        oomwhy(&["explain", "-o", "json", &one, &two], "")
            .stdout
            .lines()
            .count()
    };
    assert_eq!(
        kills_in_two_files("slurmstepd: error: Exceeded job memory limit"),
        2
    );
    assert_eq!(
        kills_in_two_files("Detected 1 oom_kill event in StepId=2.0."),
        1
    );
}

#[test]
fn a_victim_far_down_in_rays_table_is_found() {
    let log = format!(
        "Killing 1 worker(s), kill details: Memory on the node (IP: 192.0.2.1, ID: ab) was 1GB / 1GB (1)\n\
         {}Selected to kill: (Task: task name=late, pid=9, worker ID=cc)\n{}",
        "(Task: task name=load, pid=8, worker ID=bb)\n".repeat(200),
        "other output\n".repeat(200)
    );
    assert!(
        oomwhy(&["explain", "-o", "json"], &log)
            .stdout
            .contains(r#""task":"late""#)
    );
}

#[test]
fn an_empty_pipe_is_not_mistaken_for_the_history() {
    assert!(oomwhy(&["report"], "").stderr.contains("name its folder"));
    assert!(
        !oomwhy(&["report", "-"], "")
            .stderr
            .contains("name its folder")
    );
}

#[test]
fn a_torn_kill_spoils_only_the_answers_that_it_could_change() {
    let torn = r#"{"schema":1,"id":"1","time":"2026-03-14T09:00:00Z","node":"n1","source":"ebpf","type":"kill","kil"#;
    for (filter, is_spoilt) in [
        ("--node=n1", true),
        ("--since=2026-03-14", true),
        ("--node=n2", false),
        ("--since=2026-03-15", false),
    ] {
        let answer = oomwhy(&["report", filter], torn).stdout;
        assert_eq!(
            answer.contains("not everything could be read"),
            is_spoilt,
            "{filter}: {answer}"
        );
    }
}

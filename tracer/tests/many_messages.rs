//! `explain` reads a text in bounded memory, however many messages it holds.

use std::fs;
use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::process::{Resource, Rlimit, setrlimit};

const MAX_HEAP: u64 = 48 << 20;

#[test]
fn nothing_but_the_shortest_message() {
    fits(&"Killed\n".repeat(16_000));
}

#[test]
fn nothing_but_long_lines_of_messages() {
    fits(&("exit code 137 ".repeat(4600) + "\n").repeat(2));
}

fn fits(text: &str) {
    let file = tempfile::NamedTempFile::new().expect("a file");
    fs::write(&file, text).expect("its text");
    let limit = Rlimit {
        current: Some(MAX_HEAP),
        maximum: Some(MAX_HEAP),
    };
    let mut command = Command::new(env!("CARGO_BIN_EXE_oomwhy"));
    command.args(["explain", "-o", "json"]).arg(file.path());
    // SAFETY: the closure makes one system call, and allocates nothing.
    unsafe { command.pre_exec(move || Ok(setrlimit(Resource::Data, limit)?)) };
    let output = command.output().expect("oomwhy runs");
    let [stdout, stderr] =
        [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(output.status.success(), "{stderr}");
    assert!(stdout.contains(r#""may_be_for_memory":true"#), "{stdout}");
}

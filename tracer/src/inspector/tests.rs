//! Real inspector processes, asked to do what a hostile file could make them do.

use std::fs::{self, File};
use std::net::UdpSocket;
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Mutex, mpsc};
use std::time::Duration;

use rustix::process::Signal;
use serde::{Deserialize, Serialize};

use super::pool::Pool;
use super::*;
use crate::host::{self, Procfs};
use crate::incident::QuotaKey;

const PATIENCE: Duration = Duration::from_mins(1);

#[derive(Serialize, Deserialize)]
pub enum Misbehave {
    Not,
    /// After one answer.
    Hang,
    TakeMemory,
    Panic,
    AnswerWithoutEnd,
    /// Says which of several forbidden things worked, with the file at this path.
    Escape(PathBuf),
    TellOfItself,
}

impl Question for Misbehave {
    type Answer = String;

    const TIME_LIMIT: Duration = Duration::from_secs(3);

    fn answer(self, reply: &mut Reply<String>) -> Option<()> {
        match self {
            Self::Not => reply.send(&"well".into()),
            Self::Hang => {
                reply.send(&"first".into());
                let lock = Mutex::new(());
                let _twice = [lock.lock(), lock.lock()];
                None
            }
            Self::TakeMemory => reply.send(&vec![1u8; 32 << 20].len().to_string()),
            Self::Panic => panic!("on purpose"),
            Self::AnswerWithoutEnd => reply.send_all(std::iter::repeat("x".repeat(1000))),
            Self::Escape(path) => {
                let own = rustix::process::Pid::from_raw(
                    fs::read_link("/proc/self").ok()?.to_str()?.parse().ok()?,
                )?;
                let attempts = [
                    ("read", fs::read(&path).is_ok()),
                    ("write", File::options().write(true).open(&path).is_ok()),
                    (
                        "create",
                        File::create_new(path.with_extension("new")).is_ok(),
                    ),
                    ("remove", fs::remove_file(&path).is_ok()),
                    ("exec", Command::new("true").status().is_ok()),
                    ("socket", UdpSocket::bind("127.0.0.1:0").is_ok()),
                    (
                        "signal",
                        rustix::process::kill_process(own, Signal::CONT).is_ok(),
                    ),
                ];
                reply.send_all(
                    attempts
                        .iter()
                        .filter(|(_, worked)| *worked)
                        .map(|(name, _)| (*name).into()),
                )
            }
            Self::TellOfItself => {
                reply.send(&fs::read_to_string("/proc/self/status").ok()?);
                reply.send(&std::env::vars_os().count().to_string());
                reply.send(&fs::read_dir("/proc/self/fd").ok()?.count().to_string())
            }
        }
    }
}

fn answers(pool: &Pool, workload: &str, question: Misbehave) -> Vec<String> {
    pool.gather(PATIENCE, [(QuotaKey::of(&workload), question)])
}

#[test]
fn an_inspector_that_fails_is_replaced_and_only_its_workload_waits() {
    let pool = Pool::start();
    for (workload, question) in [
        ("large", Misbehave::TakeMemory),
        ("odd", Misbehave::Panic),
        ("odd too", Misbehave::Panic),
    ] {
        assert_eq!(answers(&pool, workload, question), [""; 0]);
        assert_eq!(answers(&pool, workload, Misbehave::Not), [""; 0]);
        assert_eq!(answers(&pool, "neighbour", Misbehave::Not), ["well"]);
    }
}

#[test]
fn an_inspector_that_runs_out_of_memory_dies() {
    let mut inspector = child::Inspector::start().unwrap();
    let (question, deadline) = (
        question::encode(&Misbehave::TakeMemory),
        host::uptime() + PATIENCE,
    );
    let outcome = inspector.ask(&question.unwrap(), None, &mut |_, _| Ok(()), || {
        host::uptime() < deadline
    });
    assert_eq!(outcome.unwrap_err().to_string(), "it died");
    inspector.kill().wait().unwrap();
}

#[test]
fn more_workloads_that_hang_than_there_are_inspectors_keep_no_other_out() {
    let (pool, (sender, firsts)) = (Pool::start(), mpsc::channel());
    let hang = |number| {
        let sender = sender.clone();
        pool.ask(
            QuotaKey::of(&number),
            &Misbehave::Hang,
            None,
            move |answer, _| sender.send(answer).unwrap(),
        )
    };
    let hanging = [1, 2, 3].map(hang);
    assert_eq!(answers(&pool, "neighbour", Misbehave::Not), ["well"]);
    for pending in hanging {
        assert!(!pending.wait_until(host::uptime() + PATIENCE) && !pending.is_open());
    }
    assert_eq!(firsts.try_iter().collect::<Vec<_>>(), ["first"; 3]);
}

#[test]
fn answers_are_bounded_in_bytes() {
    let bytes = answers(&Pool::start(), "wordy", Misbehave::AnswerWithoutEnd)
        .concat()
        .len();
    assert!((wire::MAX_ANSWER_BYTES / 2..wire::MAX_ANSWER_BYTES).contains(&bytes));
}

#[test]
fn an_inspector_can_only_read() {
    let (pool, file) = (Pool::start(), tempfile::NamedTempFile::new().unwrap());
    assert_eq!(
        answers(&pool, "a", Misbehave::Escape(file.path().into())),
        ["read"]
    );

    let [status, variables, descriptors] = &answers(&pool, "a", Misbehave::TellOfItself)[..] else {
        panic!("it did not tell of itself");
    };
    let row = |name| {
        status
            .lines()
            .find_map(|line| line.strip_prefix(name))
            .unwrap()
            .trim()
    };
    let for_reading = 1 << 2 | 1 << 19;
    assert_eq!(
        u64::from_str_radix(row("CapPrm:"), 16).unwrap() & !for_reading,
        0
    );
    // The descriptors are the socket, /dev/null twice, and that of the listing.
    assert_eq!(
        [row("NoNewPrivs:"), row("Seccomp:"), variables, descriptors],
        ["1", "2", "0", "4"]
    );
}

#[test]
fn a_reused_pid_lends_no_command_line() {
    let own = Procfs::own()
        .process(std::process::id(), Duration::ZERO)
        .unwrap();
    let mut earlier = own.clone();
    earlier.started = own.started.map(|started| started / 2);
    let read = |process| {
        gather(
            PATIENCE,
            [(QuotaKey::of(&"own"), ReadCommandLine::of(process).unwrap())],
        )
    };
    assert!(read(&earlier).is_empty());
    assert!(
        read(&own)[0]
            .command_line
            .arguments
            .iter()
            .eq(std::env::args())
    );
}

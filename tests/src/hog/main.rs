//! A process that uses memory as its arguments say, one step after another.
//!
//! | Step | Does |
//! |---|---|
//! | `in=PATH` | joins a memory cgroup |
//! | `take=SIZE[@RATE[,busy]]` | touches new memory, at RATE a second or at once; `busy` computes meanwhile; `all` never stops |
//! | `free=SIZE`, `map=FILE` | gives memory back; maps a file shared and touches it |
//! | `pipes=SIZE[@RATE]` | fills pipes, which are kernel memory |
//! | `reread=FILE` | faults a file's pages in, for ever |
//! | `sleep=SECONDS`, `hold`, `segv` | waits; waits for ever; crashes |
//! | `log-signals` | prints its pid, and then a line for each SIGTERM until SIGUSR1 comes |
//! | `note-stall=FILE` | waits until the whole guest has stood still for 1.5 s, and creates the file |
//! | `create=FILE` | creates a file: a FIFO waits for a reader, and a frozen filesystem blocks beyond any signal |
//! | `in-turn` | waits until no other hog is between this step and `ready` |
//! | `ready` | prints its pid and closes standard output |
//! | `name=COMM`, `title=TITLE` | renames itself; a title overwrites its arguments, as Ray's does |
//! | `adj=N`, `uid=N`, `bind=NODE` | sets its OOM score, its user, its NUMA policy |
//! | `fork=N`, `child` | goes on as N processes; in a child that it waits for |
//! | `unshare=pid\|cgroup` | goes on in a new namespace |
//! | `thread` | starts a thread that does nothing |
//! | `leader-exits`, `share-mm` | goes on in a second thread alone; starts a twin with its memory |
//! | `caps=NAME,…` | keeps only these capabilities for the command that it becomes |
//! | `mount=PATH`, `serve` | mounts a FUSE filesystem that has this program as `app`; is its server |
//! | `inspect=PID` | is `ready`, and has an inspector read that process until it has gone |
//! | `tally`, `stamp`, `time=LOOP` | measures; see `gauges` |
//! | `exec COMMAND…`, `-- ANYTHING…` | becomes a command; ignores the rest |

mod fuse;
mod gauges;
mod inspect;
mod memory;
mod process;

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Context, Result, bail};

fn main() -> Result<()> {
    run(std::env::args_os().skip(1).collect::<Vec<_>>().into_iter())
}

fn run(mut steps: std::vec::IntoIter<OsString>) -> Result<()> {
    let (mut heap, mut turn, mut device) = (memory::Heap::default(), None, None);
    while let Some(step) = steps.next() {
        let mut parts = step.as_encoded_bytes().splitn(2, |&byte| byte == b'=');
        let (name, bytes) = (
            parts.next().unwrap_or_default(),
            parts.next().unwrap_or_default(),
        );
        let value = String::from_utf8_lossy(bytes);
        match str::from_utf8(name)? {
            "in" => process::join(&value)?,
            "take" => heap.take(value.parse()?)?,
            "free" => heap.free(memory::size(&value)?),
            "map" => memory::map(&value, false)?,
            "reread" => memory::map(&value, true)?,
            "pipes" => memory::fill_pipes(value.parse()?)?,
            "bind" => memory::bind(value.parse()?)?,
            "sleep" => sleep(Duration::from_secs_f64(value.parse()?)),
            "create" => drop(fs::File::create(&*value)?),
            "hold" => thread::sleep(Duration::MAX),
            "log-signals" => process::log_signals()?,
            "note-stall" => note_stall(&value)?,
            "segv" => process::segfault(),
            "in-turn" => turn = Some(process::wait_for_turn()?),
            "ready" => {
                drop(turn.take());
                process::ready();
            }
            "name" => fs::write("/proc/self/comm", bytes)?,
            "title" => process::set_title(bytes)?,
            "adj" => fs::write("/proc/self/oom_score_adj", bytes)?,
            "uid" => process::become_user(value.parse()?)?,
            "fork" => process::multiply(value.parse()?)?,
            "child" => process::go_on_in_child()?,
            "unshare" => process::unshare(&value)?,
            "thread" => drop(thread::spawn(|| thread::sleep(Duration::MAX))),
            "share-mm" => process::share_memory()?,
            "leader-exits" => process::exit_leader(|| run(steps)),
            "caps" => process::keep_capabilities(&value)?,
            "mount" => device = Some(fuse::mount(&value)?),
            "serve" => fuse::serve(device.take().context("nothing is mounted")?)?,
            "inspect" => inspect::read_arguments_until_gone(&value)?,
            "tally" => gauges::tally()?,
            "stamp" => gauges::stamp()?,
            "time" => gauges::time(&value)?,
            "exec" => {
                let program = steps.next().context("exec needs a command")?;
                bail!(Command::new(program).args(steps).exec());
            }
            "--" => break,
            other => bail!("no step is named {other}"),
        }
    }
    Ok(())
}

fn note_stall(path: &str) -> Result<()> {
    loop {
        let before = Instant::now();
        thread::sleep(Duration::from_millis(100));
        if before.elapsed() > Duration::from_millis(1500) {
            return Ok(fs::write(path, "")?);
        }
    }
}

/// In steps, so that a stall of the whole guest can't use up the time that the agent has to look.
fn sleep(mut left: Duration) {
    while !left.is_zero() {
        let step = left.min(Duration::from_millis(250));
        thread::sleep(step);
        left -= step;
    }
}

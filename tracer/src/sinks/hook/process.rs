//! One run of a hook, in a process group of its own, so that what it starts ends with it.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustix::fs::{MemfdFlags, Mode, OFlags};
use rustix::io::Errno;
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process_group, waitid};

use super::program::{PATH, Program};
use crate::format::span;

const POLL: Duration = Duration::from_millis(20);
/// A hook that keeps failing in the same way is logged this often.
const COMPLAINT_INTERVAL: Duration = Duration::from_mins(10);

/// The hooks that are running.
#[derive(Clone, Default)]
pub struct Running(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    /// A group is listed only while its leader has not been reaped, so its id can't be another's.
    groups: Vec<Pid>,
    is_exiting: bool,
    last_complaint: Option<(String, Instant)>,
}

impl Running {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// An error completes the sentence "The hook …".
    pub fn run(&self, program: &Program, input: &[u8], limit: Duration) -> Result<()> {
        ensure!(!self.lock().is_exiting, "was not run");
        let mut child = spawn(program, input).context("can't be started")?;
        let group = Pid::from_child(&child);
        self.lock().groups.push(group);

        let deadline = Instant::now() + limit;
        while is_alive(group) && Instant::now() < deadline && !self.lock().is_exiting {
            thread::sleep(POLL);
        }
        let is_late = is_alive(group);
        end(group);
        self.lock().groups.retain(|other| *other != group);
        let status = child.wait()?;
        ensure!(!is_late, "was killed after {}", span(limit));
        ensure!(status.success(), "failed, with {status}");
        Ok(())
    }

    pub fn end_all(&self) {
        let mut state = self.lock();
        state.is_exiting = true;
        state.groups.iter().copied().for_each(end);
    }

    pub fn complain(&self, text: &str) {
        let mut state = self.lock();
        let is_repeat = (state.last_complaint.as_ref())
            .is_some_and(|(last, at)| last == text && at.elapsed() < COMPLAINT_INTERVAL);
        if !is_repeat && !state.is_exiting {
            state.last_complaint = Some((text.into(), Instant::now()));
            // Standard error may hang, and the agent's exit needs the lock.
            drop(state);
            log::warn!("{text}");
        }
    }
}

fn is_alive(pid: Pid) -> bool {
    let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    matches!(waitid(WaitId::Pid(pid), options), Ok(None))
}

fn end(group: Pid) {
    // It fails when none of them is left.
    let _ = kill_process_group(group, Signal::KILL);
}

fn spawn(program: &Program, input: &[u8]) -> io::Result<Child> {
    // A file, since writing to a pipe would wait for a hook that does not read.
    let mut stdin = File::from(rustix::fs::memfd_create("event", MemfdFlags::CLOEXEC)?);
    stdin.write_all(input)?;
    stdin.rewind()?;

    let mut command = Command::new(&program.path);
    command
        .args(&program.arguments)
        .env_clear()
        .env("PATH", PATH)
        .stdin(stdin)
        // The agent's standard output is for events alone.
        .stdout(io::stderr())
        .process_group(0);
    // SAFETY: `prepare` only makes system calls. It takes no lock and allocates nothing.
    unsafe { command.pre_exec(prepare) };
    command.spawn()
}

/// Undoes what the agent has set for itself. It runs in the child, before the hook does.
fn prepare() -> io::Result<()> {
    rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?;
    let _ = rustix::thread::disable_transparent_huge_pages(false);
    let flags = OFlags::WRONLY | OFlags::CLOEXEC;
    let score = rustix::fs::open(c"/proc/self/oom_score_adj", flags, Mode::empty())?;
    match rustix::io::write(score, b"0") {
        // Only lowering the score can be refused, and a higher one protects nothing.
        Ok(_) | Err(Errno::ACCESS) => Ok(()),
        Err(error) => Err(error.into()),
    }
}

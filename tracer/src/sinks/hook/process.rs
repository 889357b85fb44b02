//! One run of a hook, under a supervisor, so that what it starts ends with it.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use parking_lot::Mutex;
use rustix::fs::MemfdFlags;
use rustix::process::{Pid, Signal, kill_process};

use super::program::{PATH, Program};
use super::supervisor::{SUPERVISE_HOOK, is_alive, signal_at_parents_death};
use crate::format::span;

const POLL: Duration = Duration::from_millis(20);
/// A hook that keeps failing in the same way is logged this often.
const COMPLAINT_INTERVAL: Duration = Duration::from_mins(10);

/// The hooks that are running.
#[derive(Clone, Default)]
pub struct Running(Arc<Mutex<HookState>>);

#[derive(Default)]
struct HookState {
    /// One is listed only while it has not been reaped, so its pid can't be another's.
    supervisors: Vec<Pid>,
    is_exiting: bool,
    last_complaint: Option<(String, Instant)>,
}

impl Running {
    /// An error completes the sentence "The hook …".
    pub fn run(&self, program: &Program, input: &[u8], limit: Duration) -> Result<()> {
        ensure!(!self.0.lock().is_exiting, "was not run");
        let mut child = spawn(program, input).context("can't be started")?;
        let supervisor = Pid::from_child(&child);
        self.0.lock().supervisors.push(supervisor);

        let deadline = Instant::now() + limit;
        while is_alive(supervisor) && Instant::now() < deadline && !self.0.lock().is_exiting {
            thread::sleep(POLL);
        }
        let is_late = is_alive(supervisor);
        end(supervisor);
        self.0
            .lock()
            .supervisors
            .retain(|other| *other != supervisor);
        let status = child.wait()?;
        ensure!(!is_late, "was killed after {}", span(limit));
        ensure!(status.success(), "failed, with {status}");
        Ok(())
    }

    pub fn end_all(&self) {
        let mut state = self.0.lock();
        state.is_exiting = true;
        state.supervisors.iter().copied().for_each(end);
    }

    pub fn complain(&self, text: &str) {
        let mut state = self.0.lock();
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

fn end(supervisor: Pid) {
    // It is this process's own child, and has not been reaped.
    let _ = kill_process(supervisor, Signal::TERM);
}

fn spawn(program: &Program, input: &[u8]) -> io::Result<Child> {
    // A file, since writing to a pipe would wait for a hook that does not read.
    let mut stdin = File::from(rustix::fs::memfd_create("event", MemfdFlags::CLOEXEC)?);
    stdin.write_all(input)?;
    stdin.rewind()?;

    let mut command = Command::new("/proc/self/exe");
    command
        .arg0("oomwhy-hook")
        .args([SUPERVISE_HOOK, "--"])
        .arg(&program.path)
        .args(&program.arguments)
        .env_clear()
        .env("PATH", PATH)
        .stdin(stdin)
        // The agent's standard output is for events alone.
        .stdout(io::stderr())
        .process_group(0);
    signal_at_parents_death(&mut command, Signal::TERM);
    command.spawn()
}

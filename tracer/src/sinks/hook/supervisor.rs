//! The process that runs one hook, and ends all that the hook has started.
//!
//! A process can leave its group and its session, but not its ancestors. So this one adopts every
//! orphan below it, and kills them when the hook has exited, or at SIGTERM. The kernel sends that
//! signal too if the agent dies.

use std::ffi::OsString;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{self, Command, ExitCode};
use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Context, Result};
use rustix::io::Errno;
use rustix::process::{
    Pid, Signal, WaitId, WaitIdOptions, WaitOptions, kill_process, kill_process_group, wait, waitid,
};
use signal_hook::consts::{SIGCHLD, SIGTERM};
use signal_hook::iterator::Signals;

/// The hidden command that runs a supervisor.
pub const SUPERVISE_HOOK: &str = "supervise-hook";
/// A process that is stuck on a stalled mount does not die of SIGKILL, and is left after this long.
const DYING: Duration = Duration::from_secs(2);

/// Exits as a shell would for the hook.
pub fn supervise(program: &OsString, arguments: &[OsString]) -> Result<ExitCode> {
    let mut signals = Signals::new([SIGCHLD, SIGTERM])?;
    rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
    undo_the_agents_settings()?;
    let mut command = Command::new(program);
    command.args(arguments).process_group(0);
    signal_at_parents_death(&mut command, Signal::KILL);
    let mut hook = (command.spawn())
        .with_context(|| format!("the hook {} can't be started", program.display()))?;
    let pid = Pid::from_child(&hook);
    for signal in &mut signals {
        if signal == SIGTERM || !is_alive(pid) {
            break;
        }
    }
    // The hook has not been reaped, so the group is still its own.
    let _ = kill_process_group(pid, Signal::KILL);
    let status = hook.try_wait();
    end_descendants();
    let status = status?;
    let code =
        status.and_then(|status| status.code().or(status.signal().map(|signal| 128 + signal)));
    Ok(code
        .and_then(|code| u8::try_from(code).ok())
        .map_or(ExitCode::FAILURE, ExitCode::from))
}

fn undo_the_agents_settings() -> Result<()> {
    let _ = rustix::thread::disable_transparent_huge_pages(false);
    match fs::write("/proc/self/oom_score_adj", "0") {
        // Only lowering the score can be refused, and a higher one protects nothing.
        Err(error) if Errno::from_io_error(&error) != Some(Errno::ACCESS) => Err(error.into()),
        _ => Ok(()),
    }
}

/// The children of each one that dies become this process's own, for the next round.
fn end_descendants() {
    let list = format!("/proc/self/task/{}/children", process::id());
    let deadline = Instant::now() + DYING;
    while Instant::now() < deadline {
        while let Ok(Some(_)) = wait(WaitOptions::NOHANG) {}
        let children = fs::read_to_string(&list).unwrap_or_default();
        let children = children
            .split_whitespace()
            .filter_map(|pid| Pid::from_raw(pid.parse().ok()?));
        // Without CAP_KILL, one that has become another user is out of reach.
        if children
            .filter(|&child| kill_process(child, Signal::KILL).is_ok())
            .count()
            == 0
        {
            return;
        }
        thread::sleep(Duration::from_millis(1));
    }
}

/// Does not reap it.
pub fn is_alive(child: Pid) -> bool {
    let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    matches!(waitid(WaitId::Pid(child), options), Ok(None))
}

pub fn signal_at_parents_death(command: &mut Command, signal: Signal) {
    let ask_for_it = move || {
        Ok(rustix::process::set_parent_process_death_signal(Some(
            signal,
        ))?)
    };
    // SAFETY: it only makes a system call. It takes no lock and allocates nothing.
    unsafe { command.pre_exec(ask_for_it) };
}

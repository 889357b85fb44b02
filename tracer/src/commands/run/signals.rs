//! Passes signals on to the command.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::process::Child;

use libc::{SIGALRM, SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
use rustix::process::{Pid, Signal, kill_process};
use signal_hook::iterator::backend::SignalDelivery;
use signal_hook::iterator::exfiltrator::SignalOnly;

use super::process_group::ProcessGroup;

const PASSED_ON: &[i32] = &[SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM];

/// Readable when a signal has come, or the command has ended.
pub struct Signals {
    delivery: SignalDelivery<UnixStream, SignalOnly>,
    /// Without it, every signal is passed on: twice is better than never.
    group: Option<ProcessGroup>,
}

impl Signals {
    pub fn catch() -> io::Result<Self> {
        let group = ProcessGroup::watch()
            .inspect_err(|error| log::debug!("can't watch the process group: {error}"))
            .ok();
        // What is ignored, as under nohup, must stay so for the command: exec resets a handler.
        let caught = PASSED_ON
            .iter()
            .copied()
            .filter(|&signal| !is_ignored(signal))
            .chain([SIGCHLD]);
        let (read, write) = UnixStream::pair()?;
        let delivery = SignalDelivery::with_pipe(read, write, SignalOnly, caught)?;
        Ok(Self { delivery, group })
    }

    /// The command must not have been waited for, so that its pid is still its own.
    pub fn pass_on(&mut self, command: &Child) {
        let pid = Pid::from_child(command);
        for number in self.delivery.pending().filter(|&number| number != SIGCHLD) {
            // A terminal's keys, too, signal the whole group.
            let has_reached_command = self.was_sent_to_group(number) && is_in_own_group(pid);
            if let Some(signal) = Signal::from_named_raw(number)
                && !has_reached_command
            {
                let _ = kill_process(pid, signal);
            }
        }
    }

    fn was_sent_to_group(&mut self, signal: i32) -> bool {
        let answer = self.group.as_mut().map(|group| group.has_received(signal));
        if let Some(Err(error)) = &answer {
            log::debug!("can't watch the process group any more: {error}");
            self.group = None;
        }
        matches!(answer, Some(Ok(true)))
    }
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.delivery.get_read().as_fd()
    }
}

/// A command can leave the group, as `setsid` and `timeout` do.
fn is_in_own_group(process: Pid) -> bool {
    // SAFETY: neither call takes a pointer. Unlike rustix's, they allow the id 0, which a group
    // has if its leader is outside this pid namespace.
    unsafe { libc::getpgid(process.as_raw_pid()) == libc::getpgrp() }
}

fn is_ignored(signal: i32) -> bool {
    // SAFETY: zeros are a valid `sigaction`, and with a null new action the call only fills it in.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &raw mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}

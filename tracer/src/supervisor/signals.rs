//! Passes signals on to the command.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::process::Child;

use libc::{SIGALRM, SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
use rustix::process::{Pid, Signal};
use signal_hook::iterator::backend::SignalDelivery;
use signal_hook::iterator::exfiltrator::WithRawSiginfo;

const PASSED_ON: &[i32] = &[SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM];

/// Readable when a signal has come, or the command has ended.
pub struct Signals(SignalDelivery<UnixStream, WithRawSiginfo>);

impl Signals {
    pub fn catch() -> io::Result<Self> {
        // What is ignored, as under nohup, must stay so for the command: exec resets a handler.
        let caught = PASSED_ON
            .iter()
            .copied()
            .filter(|&it| !is_ignored(it))
            .chain([SIGCHLD]);
        let (read, write) = UnixStream::pair()?;
        SignalDelivery::with_pipe(read, write, WithRawSiginfo, caught).map(Self)
    }

    /// The command must not have been waited for, so that its pid is still its own.
    pub fn pass_on(&mut self, command: &Child) {
        for info in self.0.pending() {
            // A terminal's keys have reached the command already, as part of the same group.
            let is_from_keyboard =
                info.si_code == libc::SI_KERNEL && matches!(info.si_signo, SIGINT | SIGQUIT);
            if let Some(signal) = Signal::from_named_raw(info.si_signo)
                && signal != Signal::CHILD
                && !is_from_keyboard
            {
                let _ = rustix::process::kill_process(Pid::from_child(command), signal);
            }
        }
    }
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.get_read().as_fd()
    }
}

fn is_ignored(signal: i32) -> bool {
    // SAFETY: zeros are a valid `sigaction`, and with a null new action the call only fills it in.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &raw mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}

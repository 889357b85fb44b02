//! Tells whether a signal was sent to `run`'s whole process group, and so has reached the command.
//!
//! The kernel does not say. The command can't have a group of its own either, or it would lose the
//! terminal, and a SIGKILL to the group would miss it. So two idle processes with every signal
//! blocked stand by, one in the group and one outside it. Only a signal to the group is pending in
//! the first and not in the second: one that is sent by name or to a whole cgroup reaches both.

use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::Duration;
use std::{mem, ptr};

/// The hidden command that runs `answer_for_signals`.
pub const RECEIVE_SIGNALS: &str = "receive-signals-for-run";
const ANSWER_TIMEOUT: Duration = Duration::from_secs(5);

pub struct ProcessGroup {
    outside: Receiver,
    inside: Receiver,
}

impl ProcessGroup {
    pub fn watch() -> io::Result<Self> {
        // In this order, whoever signals processes one by one reaches `inside` first or last.
        Ok(Self {
            outside: Receiver::start(Command::new("/proc/self/exe").process_group(0))?,
            inside: Receiver::start(&mut Command::new("/proc/self/exe"))?,
        })
    }

    /// For a signal that this process has just received. The kernel signals a group's newest
    /// member first, so `inside` has it by now if it ever will.
    pub fn has_received(&mut self, signal: i32) -> io::Result<bool> {
        let (inside, outside) = (self.inside.take(signal)?, self.outside.take(signal)?);
        Ok(inside && !outside)
    }
}

struct Receiver {
    process: Child,
    socket: UnixStream,
}

impl Receiver {
    fn start(command: &mut Command) -> io::Result<Self> {
        let (socket, theirs) = UnixStream::pair()?;
        socket.set_read_timeout(Some(ANSWER_TIMEOUT))?;
        command
            .arg0("oomwhy")
            .arg(RECEIVE_SIGNALS)
            .stdin(OwnedFd::from(theirs.try_clone()?))
            .stdout(OwnedFd::from(theirs))
            .stderr(Stdio::null());
        let block_all = || {
            // SAFETY: zeros are a valid set, and both calls use only that set.
            unsafe {
                let mut all = mem::zeroed();
                libc::sigfillset(&raw mut all);
                libc::sigprocmask(libc::SIG_BLOCK, &raw const all, ptr::null_mut());
            }
            Ok(())
        };
        // SAFETY: the closure makes one system call, and allocates nothing.
        let process = unsafe { command.pre_exec(block_all) }.spawn()?;
        Ok(Self { process, socket })
    }

    /// Whether `signal` was pending there. It no longer is.
    fn take(&mut self, signal: i32) -> io::Result<bool> {
        let mut answer = [0];
        self.socket.write_all(&signal.to_ne_bytes())?;
        self.socket.read_exact(&mut answer)?;
        Ok(answer == [1])
    }
}

impl Drop for Receiver {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

/// The other side of `Receiver::take`, until `run` ends.
pub fn answer_for_signals() -> io::Result<()> {
    let mut signal = [0; size_of::<i32>()];
    while io::stdin().read_exact(&mut signal).is_ok() {
        // SAFETY: zeros are a valid set and a timeout of none, and the information may be null.
        let was_pending = unsafe {
            let (mut only, no_wait) = (mem::zeroed(), mem::zeroed());
            libc::sigaddset(&raw mut only, i32::from_ne_bytes(signal));
            libc::sigtimedwait(&raw const only, ptr::null_mut(), &raw const no_wait) > 0
        };
        io::stdout().write_all(&[was_pending.into()])?;
        io::stdout().flush()?;
    }
    Ok(())
}

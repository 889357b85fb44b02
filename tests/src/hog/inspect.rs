//! Stands in for an agent that asks its inspector at the worst moment, by asking all the time.

use std::io::{Read, Write};
use std::os::fd::{FromRawFd, OwnedFd};
use std::path::Path;
use std::process::Command;
use std::time::Duration;
use std::{fs, thread};

use anyhow::{Result, ensure};

use crate::process::{check, ready};

/// Has a real inspector read the arguments of `pid`, over and over until that process has gone.
pub fn read_arguments_until_gone(pid: &str) -> Result<()> {
    let mut ends = [0; 2];
    let kind = libc::SOCK_SEQPACKET | libc::SOCK_CLOEXEC;
    // SAFETY: the array has room for the two descriptors.
    check(unsafe { libc::socketpair(libc::AF_UNIX, kind, 0, ends.as_mut_ptr()) })?;
    // SAFETY: both descriptors are new, and nothing else owns them.
    let [ours, its] = ends.map(|end| unsafe { OwnedFd::from_raw_fd(end) });
    let mut inspector = Command::new("oomwhy");
    inspector.arg("inspect").stdin(its);
    inspector.stdout(fs::File::create("/dev/null")?).spawn()?;
    drop(inspector);

    let (mut socket, mut message) = (fs::File::from(ours), [0; 4096]);
    ensure!(socket.read(&mut message)? == 1, "it did not start");
    let question = format!(
        "Qoomwhy::inspector::command_lines::ReadCommandLine\n\
         {{\"pid\":{pid},\"started\":{{\"secs\":0,\"nanos\":0}}}}"
    );
    let mut ask = || {
        socket.write_all(question.as_bytes())?;
        ensure!(socket.read(&mut message)? == 1, "it did not end its answer");
        Ok(())
    };
    ask()?;
    ready();
    while Path::new("/proc").join(pid).exists() {
        thread::sleep(Duration::from_millis(20));
        ask()?;
    }
    Ok(())
}

//! The exit code of `run`, which is its command's unless that never ran.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitCode, ExitStatus};

// As with env, timeout and the shells.
pub const OWN_FAILURE: u8 = 125;
const NOT_EXECUTABLE: u8 = 126;
const NOT_FOUND: u8 = 127;
const SIGNALLED: i32 = 128;

pub fn not_started(error: &io::Error) -> ExitCode {
    match error.kind() {
        io::ErrorKind::NotFound => NOT_FOUND.into(),
        _ => NOT_EXECUTABLE.into(),
    }
}

pub fn pass_on(status: ExitStatus) -> ExitCode {
    // A shell only leaves its loop for a command that died of the interrupt itself.
    if status.signal() == Some(libc::SIGINT) {
        let _ = signal_hook::low_level::emulate_default_handler(libc::SIGINT);
    }
    let code = status
        .code()
        .or(status.signal().map(|signal| SIGNALLED + signal));
    code.and_then(|code| u8::try_from(code).ok())
        .unwrap_or(OWN_FAILURE)
        .into()
}

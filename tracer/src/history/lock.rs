//! A writer's lock on its file. Readers can see it without taking it, so it also tells them that
//! the agent is still running.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::path::Path;

/// False when someone else has it. A filesystem without locks does not stop the history.
pub fn try_lock(file: &File) -> bool {
    let error = request(file, libc::F_OFD_SETLK, libc::F_WRLCK).err();
    !matches!(
        error.and_then(|error| error.raw_os_error()),
        Some(libc::EAGAIN | libc::EACCES)
    )
}

/// Closing the file is not enough: a child process shares the lock until its `exec`.
pub fn unlock(file: &File) {
    let _ = request(file, libc::F_OFD_SETLK, libc::F_UNLCK);
}

pub fn is_being_written(path: &Path) -> bool {
    let holder = || request(&File::open(path)?, libc::F_OFD_GETLK, libc::F_RDLCK);
    path.is_file() && holder().is_ok_and(|kind| kind != libc::c_int::from(libc::F_UNLCK))
}

/// Asks about the whole file, and returns the kind of lock that the kernel answers with.
fn request(
    file: &File,
    command: libc::c_int,
    kind: impl Into<libc::c_int>,
) -> io::Result<libc::c_int> {
    // SAFETY: `flock` is integers only, and zeros mean the whole file.
    let mut lock: libc::flock = unsafe { std::mem::zeroed() };
    lock.l_type = kind.into().try_into().map_err(io::Error::other)?;
    // SAFETY: both commands take a pointer to a `flock`, which outlives the call.
    match unsafe { libc::fcntl(file.as_raw_fd(), command, &raw mut lock) } {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(lock.l_type.into()),
    }
}

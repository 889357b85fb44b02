//! A file in tmpfs counts against its workload's limit for as long as anyone has it open. So the
//! agent must not be the last to hold one: runc, for one, starts each container from such a copy of
//! itself.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;

/// The magic numbers of tmpfs, ramfs and hugetlbfs. A memfd is in one of them.
const FILESYSTEMS: [u32; 3] = [0x0102_1994, 0x8584_58f6, 0x9584_58f6];

/// It can block on a file that is not.
pub fn is_in_memory(file: &File) -> bool {
    rustix::fs::fstatfs(file).is_ok_and(|filesystem| {
        (FILESYSTEMS.iter()).any(|&magic| i128::from(filesystem.f_type) == i128::from(magic))
    })
}

pub fn is_deleted(file: &File) -> bool {
    file.metadata().is_ok_and(|metadata| metadata.nlink() == 0)
}

/// Lets go of the file, though other threads may be reading it. It reads as empty from then on.
pub fn release(file: &File) {
    if let Ok(empty) = File::open("/dev/null") {
        // SAFETY: both descriptors are open, and `file` goes on owning its number, which the kernel
        // replaces in one step.
        unsafe { libc::dup3(empty.as_raw_fd(), file.as_raw_fd(), libc::O_CLOEXEC) };
    }
}

//! A FUSE mount that programs run from, and whose server can stall.

use crate::lab::Lab;

/// `hog`, on the mount.
pub const APP: &str = "/run/remote/app";
/// Prints the pid of each inspector on the machine.
pub const INSPECTORS: &str = "grep -lx oomwhy-inspect /proc/[0-9]*/comm 2>/dev/null | cut -d/ -f3";

pub struct FileServer {
    pid: u64,
}

impl FileServer {
    pub fn start(lab: &mut Lab) -> Self {
        lab.sh("[ -e /dev/fuse ] || insmod /fuse.ko || modprobe fuse");
        let pid = lab.spawn("mount=/run/remote ready serve");
        // From now on its programs need no answer from it to run.
        lab.sh(&format!("cmp {APP} $(which hog)"));
        Self { pid }
    }

    /// No request is taken any more.
    pub fn stop(&self, lab: &mut Lab) {
        lab.sh(&format!("kill -STOP {}", self.pid));
    }

    /// From now on, whoever closes its file hangs beyond any signal.
    pub fn withhold_flushes(lab: &mut Lab) {
        lab.sh(": >/tmp/withhold-flushes");
    }

    /// All that waits for it gets an error.
    pub fn end(self, lab: &mut Lab) {
        lab.sh(&format!(
            "kill -9 {}; umount -l /run/remote; rm -f /tmp/withhold-flushes",
            self.pid
        ));
    }
}

//! What the probes could not do, for `-v`. Without it, the verifier removes all of this.

use aya_log_ebpf::warn;
use oomwhy_common::Dropped;

#[inline(never)]
pub fn no_room(what: Dropped) {
    match what {
        Dropped::Kills => warn!((), "the ring buffer has no room for a kill"),
        Dropped::Victims => warn!((), "the ring buffer has no room for some victims"),
        Dropped::Details => warn!((), "the ring buffer has no room for a detail"),
        Dropped::Signals => warn!((), "the ring buffer has no room for a signal"),
        Dropped::Exits => warn!((), "the ring buffer has no room for an exit"),
    }
}

#[inline(never)]
pub fn unreadable_text(pid: u64) {
    warn!(
        (),
        "can't read the arguments or the environment of pid {}: they are not in RAM", pid
    );
}

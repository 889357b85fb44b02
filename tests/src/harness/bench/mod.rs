//! The agent's figures in docs/performance.md. Each is printed, and fails if it misses its target.

mod commands;
mod footprint;
mod peers;
mod scale;

use std::fmt;

use crate::lab::Lab;
use crate::scenarios::Scenario;
use crate::systems::System;

/// For the small guests, on every kernel.
pub const ON_EVERY_KERNEL: &[Scenario] = footprint::ALL;

/// The Debian guest, with one CPU whose clock counts instructions: a nanosecond is one.
pub const SYSTEMS: &[System] = &[
    System {
        name: "bench-peers",
        set_up,
        begin: |lab| lab.forget(),
        scenarios: peers::ALL,
    },
    System {
        name: "bench-commands",
        set_up,
        begin: |lab| lab.forget(),
        scenarios: commands::ALL,
    },
    System {
        name: "bench-scale",
        set_up,
        begin: |lab| lab.forget(),
        scenarios: scale::ALL,
    },
];

fn set_up(lab: &mut Lab) {
    lab.wait_for("systemctl is-active multi-user.target");
    lab.sh(
        "systemctl stop systemd-journald.socket systemd-journald-dev-log.socket systemd-journald
        mountpoint -q /sys/kernel/tracing || mount -t tracefs tracefs /sys/kernel/tracing
        echo 0 >/proc/sys/vm/oom_dump_tasks",
    );
}

pub fn mebibytes(bytes: u64) -> f64 {
    bytes as f64 / crate::checks::MIB as f64
}

/// Of all the processes in a cgroup.
pub fn rss_anon(lab: &mut Lab, cgroup: &str) -> f64 {
    let statuses = format!("$(sed 's|.*|/proc/&/status|' $CG/{cgroup}/cgroup.procs)");
    mebibytes(
        1024 * lab.number(&format!(
            "awk '/^RssAnon/ {{ kib += $2 }} END {{ print kib }}' {statuses}"
        )),
    )
}

pub fn peak(lab: &mut Lab, cgroup: &str) -> f64 {
    let file = if lab.guest.is_v1() {
        "memory.max_usage_in_bytes"
    } else {
        "memory.peak"
    };
    mebibytes(lab.number(&format!("cat $CG/{cgroup}/{file}")))
}

/// RssAnon in MiB, after each round of churn.
#[derive(Default)]
pub struct Sizes(pub Vec<f64>);

impl Sizes {
    /// Over the second half of the rounds.
    pub fn is_flat(&self) -> bool {
        self.0.last() <= Some(&(1.05 * self.0[self.0.len() / 2]))
    }
}

impl fmt::Display for Sizes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "RssAnon by round: {:.1?} MiB", self.0)
    }
}

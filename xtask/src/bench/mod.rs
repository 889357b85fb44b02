//! The measurements behind docs/performance.md. Each fails if it misses its target.

mod logs;

use anyhow::Result;
use clap::ValueEnum;

use crate::guests;

#[derive(Clone, Copy, ValueEnum)]
pub enum Part {
    /// Overhead, start, delay and completeness, beside the oomkill of libbpf-tools and of bpftrace
    Peers,
    /// The memory of `trace` on every kernel
    Memory,
    /// 500 idle cgroups, and 5,000 with churn
    Scale,
    /// The DaemonSet beside 250 pods
    Pods,
    /// Time and memory of `explain` on a 1 GiB log, and of `report` on a million events
    Logs,
}

/// One miss does not hide the other figures.
pub fn run(parts: &[Part]) -> Result<()> {
    let parts = if parts.is_empty() {
        Part::value_variants()
    } else {
        parts
    };
    let in_debian = |name: &str| guests::real_systems(&[name.into()], None);
    let outcomes: Vec<_> = parts
        .iter()
        .map(|part| match part {
            Part::Peers => in_debian("bench-peers"),
            Part::Memory => guests::bench_every_kernel(),
            Part::Scale => in_debian("bench-scale"),
            Part::Pods => in_debian("kubernetes/bench"),
            Part::Logs => logs::run(),
        })
        .collect();
    outcomes.into_iter().collect()
}

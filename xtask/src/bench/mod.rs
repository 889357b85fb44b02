//! The measurements behind docs/performance.md. Each fails if it misses its target.

mod builds;
mod cluster;
mod contents;
mod logs;
mod measure;
mod queries;
mod sizes;
mod small;

use anyhow::Result;
use clap::ValueEnum;

use crate::{guests, runtimes};

#[derive(Clone, Copy, ValueEnum)]
pub enum Part {
    /// Overhead, start, delay and completeness, beside the oomkill of libbpf-tools and of bpftrace
    Peers,
    /// What sampling stacks costs real programs, beside memray, and the agent
    Stacks,
    /// What reading a heap costs
    Contents,
    /// The memory of `trace` on every kernel
    Memory,
    /// 500 idle cgroups, 5,000 with churn and in `top`, and the history of 250 pods
    Scale,
    /// The DaemonSet beside 250 pods
    Pods,
    /// Time and memory of `explain` on a 1 GiB log, and of `report` on a million events
    Logs,
    /// `report` and `size` on 8 days of 300 nodes, beside the same question in SQL
    Queries,
    /// `explain`, `report` and `size` on small inputs
    Small,
    /// `run`, `doctor` and a scrape of the metrics
    Commands,
    /// Time and memory of `size` on 30 days of 1,000 nodes
    Sizes,
    /// `report --cluster` on 1,000 agents behind a stand-in API server
    Cluster,
    /// The CPU time of a cold build, for each way to build
    Builds,
}

/// One miss does not hide the other figures.
pub fn run(parts: &[Part]) -> Result<()> {
    let parts = if parts.is_empty() {
        Part::value_variants()
    } else {
        parts
    };
    let in_debian = |name: &str| {
        guests::real_systems(
            &guests::GuestOptions::default(),
            &guests::SystemOptions::default(),
            &[name.into()],
        )
    };
    let outcomes: Vec<_> = parts
        .iter()
        .map(|part| match part {
            Part::Peers => in_debian("bench-peers"),
            Part::Stacks => runtimes::run(&["bench_programs", "bench_agent"], false),
            Part::Contents => contents::run().and(runtimes::run(&["bench_heaps"], false)),
            Part::Memory => guests::bench_every_kernel(),
            Part::Scale => in_debian("bench-scale"),
            Part::Pods => in_debian("kubernetes/bench"),
            Part::Logs => logs::run(),
            Part::Queries => queries::run(),
            Part::Small => small::run(),
            Part::Commands => in_debian("bench-commands"),
            Part::Sizes => sizes::run(),
            Part::Cluster => cluster::run(),
            Part::Builds => builds::run(),
        })
        .collect();
    outcomes.into_iter().collect()
}

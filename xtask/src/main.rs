//! The project's tasks. Each one sets up what it needs.

mod apt;
mod bench;
mod conda;
mod fuzz;
mod guests;
mod image;
mod kernels;
mod manifest;
mod probes;
mod ray;
mod shell;
mod systems;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

use crate::guests::GuestOptions;
use crate::shell::{Run, cargo, step};

#[derive(Parser)]
#[command(name = "cargo xtask", bin_name = "cargo xtask")]
enum Task {
    /// Boot a throwaway guest, provoke real kills, and show what oomwhy prints
    Demo(GuestOptions),
    /// Run the lints, the unit tests and the guest scenarios
    Test {
        /// Run only the guest scenarios whose names contain one of these
        scenarios: Vec<String>,
        #[command(flatten)]
        guests: GuestOptions,
        /// Run the scenarios on real systems, such as Kubernetes, and nothing else
        #[arg(long, conflicts_with_all = ["guest", "kernel"])]
        systems: bool,
        /// Leave each system's guest paused in this folder, and go on in it next time
        #[arg(long, value_name = "FOLDER", requires = "systems")]
        keep: Option<PathBuf>,
    },
    /// Check formatting, run clippy and helm lint, and check that generated files are current
    Lint,
    /// Rebuild the committed probe object from tracer-ebpf
    Probes,
    /// Measure one of the figures in docs/performance.md
    #[command(subcommand)]
    Bench(bench::Bench),
    /// Fuzz one of the parsers
    Fuzz(fuzz::Fuzz),
    /// Build the OCI image, as a file in target/image
    Image {
        /// Another than this machine's needs its Rust target and a C cross compiler
        #[arg(long, value_enum, default_value = "amd64")]
        arch: image::Architecture,
    },
    /// Regenerate deploy/oomwhy.yaml from the Helm chart
    Manifest,
}

fn main() -> ExitCode {
    let outcome = run(Task::parse()).inspect_err(|error| eprintln!("error: {error:#}"));
    outcome.map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn run(task: Task) -> Result<()> {
    std::env::set_current_dir(shell::workspace())?;
    match task {
        Task::Demo(guests) => guests::demo(&guests),
        Task::Test {
            scenarios,
            systems: true,
            keep,
            ..
        } => guests::real_systems(&scenarios, keep.as_deref()),
        Task::Test {
            scenarios, guests, ..
        } => {
            if scenarios.is_empty() {
                lint()?;
                step("Running the unit tests");
                cargo("test --locked --workspace --exclude oomwhy-ebpf").run()?;
            }
            guests::scenarios(&guests, &scenarios)
        }
        Task::Lint => lint(),
        Task::Probes => probes::build(),
        Task::Bench(bench) => bench.run(),
        Task::Fuzz(fuzz) => fuzz.run(),
        Task::Image { arch } => image::build(arch),
        Task::Manifest => manifest::write(),
    }
}

fn lint() -> Result<()> {
    step("Linting");
    probes::check_current()?;
    manifest::check_current()?;
    cargo("fmt --all --check").run()?;
    cargo("clippy --locked --workspace --exclude oomwhy-ebpf --all-targets -- -D warnings")
        .run()?;
    cargo("clippy --locked --package oomwhy --features fuzz -- -D warnings").run()?;
    // The probes are checked for the host, which needs no BPF tools.
    cargo("clippy --locked --package oomwhy-ebpf -- -D warnings -C panic=abort").run()
}

//! The project's tasks. Each one sets up what it needs.

mod apt;
mod architecture;
mod bench;
mod checks;
mod conda;
mod dist;
mod duckdb;
#[path = "../../tracer/tests/cluster/fleet.rs"]
mod fleet;
mod foreign;
mod fuzz;
mod guests;
mod heaps;
mod image;
mod kernels;
mod licences;
mod lint;
mod macos;
mod manifest;
mod page;
mod probes;
mod profile;
mod python;
mod ray;
mod recordings;
mod runtimes;
mod shell;
mod suite;
mod systems;

use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

use crate::architecture::Architecture;
use crate::guests::{GuestOptions, SystemOptions};

#[derive(Parser)]
#[command(name = "cargo xtask", bin_name = "cargo xtask")]
enum Task {
    /// Boot a throwaway guest, provoke real kills, and show what oomwhy prints
    Demo(GuestOptions),
    /// Run the lints, the unit tests, a kill on each kernel, and the scenarios that keep tenants apart
    Test {
        /// Run only the guest scenarios whose names contain one of these
        scenarios: Vec<String>,
        /// Run every scenario, in the small guests, with the runtimes and on the real systems
        #[arg(long, conflicts_with_all = ["scenarios", "systems"])]
        all: bool,
        #[command(flatten)]
        guests: GuestOptions,
        /// Run the scenarios on real systems, such as Kubernetes, and nothing else. With --guest, on that guest's kernel
        #[arg(long, conflicts_with_all = ["kernel", "profile"])]
        systems: bool,
        #[command(flatten)]
        of_systems: SystemOptions,
    },
    /// Run real runtimes out of memory in a guest, and try the advice
    Runtimes(runtimes::Options),
    /// Read the heaps of real runtimes on this machine, and compare with their own profilers
    Heaps {
        /// Run only the tests whose names contain one of these
        tests: Vec<String>,
    },
    /// Diagnose every recorded incident, and count the answers that are right, silent and wrong
    Score,
    /// Run every linter, check licences, and check that generated files are current
    Lint,
    /// Rebuild the committed probe object from tracer-ebpf
    Probes,
    /// Measure the figures in docs/performance.md
    Bench {
        /// Only these
        #[arg(value_enum)]
        parts: Vec<bench::Part>,
    },
    /// Fuzz one of the parsers
    Fuzz(fuzz::Fuzz),
    /// Build the OCI image, as a file in target/image
    Image {
        #[arg(long, value_enum, default_value = "amd64")]
        arch: Architecture,
    },
    /// Build the binaries, packages, image, checksums and SBOM of a release, in target/dist
    Dist {
        #[arg(
            long,
            value_enum,
            value_delimiter = ',',
            default_value = "amd64,arm64,ppc64le"
        )]
        arch: Vec<Architecture>,
    },
    /// Build `explain` as one HTML file, in target/page
    Page {
        /// Also try it in a browser, against the command
        #[arg(long)]
        test: bool,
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
            all,
            guests,
            systems,
            of_systems,
        } => match (systems, scenarios.as_slice()) {
            (true, filters) => guests::real_systems(&guests, &of_systems, filters),
            (false, []) if all || !guests.are_named() => suite::run(&guests, all),
            (false, filters) => guests::scenarios(&guests, filters),
        },
        Task::Heaps { tests } => heaps::test(&tests),
        Task::Score => recordings::score(),
        Task::Runtimes(options) => runtimes::test(&options),
        Task::Lint => lint::all(),
        Task::Probes => probes::build(),
        Task::Bench { parts } => bench::run(&parts),
        Task::Fuzz(fuzz) => fuzz.run(),
        Task::Image { arch } => image::build(arch).map(|file| println!("{}", file.display())),
        Task::Dist { arch } => dist::build(&arch),
        Task::Page { test: true } => page::test(),
        Task::Page { test: false } => page::build().map(|file| println!("{}", file.display())),
        Task::Manifest => manifest::write(),
    }
}

//! The project's tasks. Each one sets up what it needs.

mod apt;
mod architecture;
mod bench;
mod checks;
mod conda;
mod dist;
mod foreign;
mod fuzz;
mod guests;
mod image;
mod kernels;
mod licences;
mod lint;
mod manifest;
mod probes;
mod profile;
mod python;
mod ray;
mod runtimes;
mod shell;
mod systems;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

use crate::architecture::Architecture;
use crate::guests::GuestOptions;
use crate::shell::{Run, step};

#[derive(Parser)]
#[command(name = "cargo xtask", bin_name = "cargo xtask")]
enum Task {
    /// Boot a throwaway guest, provoke real kills, and show what oomwhy prints
    Demo(GuestOptions),
    /// Run the lints, the unit tests and the guest scenarios
    Test {
        /// Run only the guest scenarios whose names contain one of these
        scenarios: Vec<String>,
        /// Leave out the guest scenario of this name
        #[arg(long, value_name = "SCENARIO", conflicts_with = "systems")]
        except: Vec<String>,
        #[command(flatten)]
        guests: GuestOptions,
        /// Run the scenarios on real systems, such as Kubernetes, and nothing else. With --guest, on that guest's kernel
        #[arg(long, conflicts_with_all = ["kernel", "profile"])]
        systems: bool,
        /// Leave each system's guest paused in this folder, and go on in it next time
        #[arg(long, value_name = "FOLDER", requires = "systems")]
        keep: Option<PathBuf>,
        /// While the code compiles, also fetch what a later run with --systems needs for systemd, Slurm and Kubernetes
        #[arg(long, conflicts_with_all = ["scenarios", "systems"])]
        fetch_systems: bool,
    },
    /// Run real runtimes out of memory in a guest, and try the advice
    Runtimes(runtimes::Options),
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
            guests,
            keep,
            ..
        } => guests::real_systems(&guests, &scenarios, keep.as_deref()),
        Task::Test {
            scenarios,
            except,
            guests,
            fetch_systems,
            ..
        } => {
            if scenarios.is_empty() {
                check_while_fetching(&guests, fetch_systems)?;
            }
            guests::scenarios(&guests, &scenarios, &except)
        }
        Task::Runtimes(options) => runtimes::test(&options),
        Task::Lint => lint::all(),
        Task::Probes => probes::build(),
        Task::Bench { parts } => bench::run(&parts),
        Task::Fuzz(fuzz) => fuzz.run(),
        Task::Image { arch } => image::build(arch).map(|file| println!("{}", file.display())),
        Task::Dist { arch } => dist::build(&arch),
        Task::Manifest => manifest::write(),
    }
}

/// Lints, runs the unit tests and builds the guests' programs, and meanwhile downloads the rest.
fn check_while_fetching(guests: &GuestOptions, fetch_systems: bool) -> Result<()> {
    std::thread::scope(|scope| {
        let fetching = scope.spawn(|| {
            guests.fetch()?;
            lint::scripts()?;
            if fetch_systems {
                systems::fetch()?;
            }
            Ok(())
        });
        lint::rust()?;
        step("Running the unit tests");
        checks::on_workspace("test").run()?;
        guests.compile()?;
        fetching
            .join()
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

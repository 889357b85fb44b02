//! Boots guests and runs oomwhy in them. `cargo xtask` gathers what it needs, and calls it.

mod bench;
mod checks;
mod demo;
mod explained;
mod file_server;
mod initramfs;
mod lab;
mod machine;
mod recorder;
mod runner;
mod runtimes;
mod scenarios;
mod selection;
mod sites;
mod systems;

use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

use crate::machine::Guest;

#[derive(Parser)]
enum Task {
    Demo {
        #[arg(long, required = true)]
        guest: Vec<Guest>,
    },
    Test {
        #[arg(long, required = true)]
        guest: Vec<Guest>,
        filters: Vec<String>,
    },
    Bench {
        #[arg(long, required = true)]
        guest: Vec<Guest>,
    },
    /// Prints the systems that have a scenario for the filters.
    WhichSystems {
        filters: Vec<String>,
    },
    Systems(systems::Options),
    Runtimes(runtimes::Options),
}

fn main() -> ExitCode {
    let outcome = run(Task::parse()).inspect_err(|error| eprintln!("error: {error:#}"));
    outcome.map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn run(task: Task) -> Result<()> {
    match task {
        Task::Demo { guest } => guest.iter().try_for_each(demo::run),
        Task::Test { guest, filters } => runner::run(&guest, &filters, scenarios::of_guest),
        Task::Bench { guest } => {
            runner::run(&guest, &[], |_| bench::ON_EVERY_KERNEL.iter().collect())
        }
        Task::WhichSystems { filters } => {
            for (system, _) in systems::choose(&filters)? {
                println!("{}", system.name);
            }
            Ok(())
        }
        Task::Systems(options) => systems::run(&options),
        Task::Runtimes(options) => runtimes::run(&options),
    }
}

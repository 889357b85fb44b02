//! The flags of each command, which become its options in `commands`.

#[cfg(target_os = "linux")]
mod capture;
mod choices;
mod cluster;
#[cfg(target_os = "linux")]
mod doctor;
mod explain;
mod filters;
#[cfg(target_os = "linux")]
mod helpers;
mod logger;
#[cfg(target_os = "linux")]
mod network;
#[cfg(target_os = "linux")]
mod notify;
mod report;
#[cfg(target_os = "linux")]
mod run;
mod size;
#[cfg(target_os = "linux")]
mod slurm;
mod top;
#[cfg(target_os = "linux")]
mod trace;
#[cfg(target_os = "linux")]
mod warnings;

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};

#[cfg(test)]
pub use self::filters::Filters;
use crate::commands;

/// Explains out-of-memory kills: what died, whose it was, which limit it hit, why, and what to
/// change.
#[derive(Parser)]
#[command(name = "oomwhy", version, max_term_width = 100)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Log what oomwhy and its probes are doing
    #[arg(short, long, global = true, env = "OOMWHY_VERBOSE", value_parser = clap::builder::FalseyValueParser::new())]
    verbose: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Follow this machine live (needs root)
    #[cfg(target_os = "linux")]
    Trace(Box<trace::Trace>),
    /// Show the workloads that will reach their limit soonest
    Top(Box<top::Top>),
    /// Run one command, and report its true peak and any kill
    #[cfg(target_os = "linux")]
    Run(run::Run),
    #[cfg(target_os = "linux")]
    #[command(flatten)]
    Helper(helpers::Helper),
    /// Explain the kills in a kernel log or a job's output, after the fact
    Explain(explain::Explain),
    /// Query stored or piped events, from one node or a fleet
    Report(Box<report::Report>),
    /// Say what each workload of a history should ask for
    Size(Box<size::Size>),
    /// Say what works on this machine, what doesn't, and the fix
    #[cfg(target_os = "linux")]
    Doctor(doctor::Doctor),
    /// Print the JSON Schema of the events
    Schema,
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
    /// Write the man pages to a folder
    #[command(hide = true)]
    Manual { folder: std::path::PathBuf },
}

pub fn main() -> ExitCode {
    let cli = Cli::parse();
    logger::init(cli.verbose);
    if cli.command.may_use_kubernetes() {
        // SAFETY: no command has started a thread yet.
        unsafe { cluster::drop_empty_proxy_exceptions() };
    }
    match cli.command.run() {
        Ok(code) => code,
        Err(error) if is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            log::error!("{error:#}");
            ExitCode::FAILURE
        }
    }
}

impl Command {
    /// The others pass their environment on, and must leave it as it is.
    fn may_use_kubernetes(&self) -> bool {
        match self {
            #[cfg(target_os = "linux")]
            Self::Run(_) | Self::Helper(_) => false,
            _ => true,
        }
    }

    fn run(self) -> Result<ExitCode> {
        match self {
            #[cfg(target_os = "linux")]
            Self::Trace(trace) => trace.options()?.run()?,
            #[cfg(target_os = "linux")]
            Self::Run(run) => return Ok(commands::run::Run::from(run).run()),
            #[cfg(target_os = "linux")]
            Self::Helper(helper) => return helper.run(),
            Self::Explain(explain) => return commands::explain::Explain::from(explain).run(),
            Self::Report(report) => return commands::report::Report::from(*report).run(),
            Self::Size(size) => return commands::size::Size::from(*size).run(),
            Self::Top(top) => return top.run(),
            #[cfg(target_os = "linux")]
            Self::Doctor(doctor) => return commands::doctor::Doctor::from(doctor).run(),
            Self::Schema => writeln!(io::stdout(), "{:#}", crate::event::schema().as_value())?,
            Self::Manual { folder } => clap_mangen::generate_to(Cli::command(), folder)?,
            Self::Completions { shell } => {
                // clap panics if it can't write.
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "oomwhy", &mut script);
                io::stdout().write_all(&script)?;
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn is_closed_pipe(error: &anyhow::Error) -> bool {
    let error = error.root_cause().downcast_ref::<io::Error>();
    error.is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_daemon_flag_reads_a_variable() {
        let cli = Cli::command();
        cli.clone().debug_assert();
        for flag in cli.find_subcommand("trace").unwrap().get_arguments() {
            let expected = format!("OOMWHY_{}", flag.get_long().unwrap().replace('-', "_"));
            assert_eq!(flag.get_env().unwrap(), expected.to_uppercase().as_str());
        }
    }
}

//! The commands, one to a file.

mod capture;
mod doctor;
mod explain;
mod inputs;
mod jobs;
mod logger;
mod network;
mod report;
mod run;
mod trace;
mod warnings;

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};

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
    Trace(Box<trace::Trace>),
    /// Run one command, and report its true peak and any kill
    Run(run::Run),
    #[command(name = crate::supervisor::JANITOR, hide = true)]
    Janitor { cgroup: std::path::PathBuf },
    #[command(name = crate::jobs::ERRAND, hide = true)]
    Errand,
    /// Explain the kills in a kernel log or a job's output, after the fact
    Explain(explain::Explain),
    /// Query stored or piped events, from one node or a fleet
    Report(Box<report::Report>),
    /// Say what works on this machine, what doesn't, and the fix
    Doctor(doctor::Doctor),
    /// Print the JSON Schema of the events
    Schema,
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
}

pub fn main() -> ExitCode {
    let cli = Cli::parse();
    logger::init(cli.verbose);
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
    fn run(self) -> Result<ExitCode> {
        match self {
            Self::Trace(trace) => trace.run()?,
            Self::Run(run) => return Ok(run.run()),
            Self::Janitor { cgroup } => crate::supervisor::clean_up(&cgroup)?,
            Self::Errand => crate::jobs::run_errand()?,
            Self::Explain(explain) => return explain.run(),
            Self::Report(report) => return report.run(),
            Self::Doctor(doctor) => return doctor.run(),
            Self::Schema => writeln!(io::stdout(), "{:#}", crate::event::schema().as_value())?,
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

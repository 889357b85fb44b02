//! The hidden commands, which oomwhy runs itself.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;

use crate::cluster::{self, ANSWER, Command, Reply};
use crate::commands;
use crate::inspector::INSPECT;
use crate::platforms::slurm::live::{WRITE_AS_USER, write_as_user};
use crate::sinks::hook::{SUPERVISE_HOOK, supervise};

#[derive(clap::Subcommand)]
pub enum Helper {
    #[command(name = commands::run::CLEAN_UP, hide = true)]
    CleanUp { cgroup: PathBuf },
    #[command(name = commands::run::RECEIVE_SIGNALS, hide = true)]
    ReceiveSignals,
    #[command(name = WRITE_AS_USER, hide = true)]
    WriteAsUser,
    #[command(name = INSPECT, hide = true)]
    Inspect,
    #[command(hide = true)]
    ReadContents { pid: u32 },
    #[command(name = SUPERVISE_HOOK, hide = true)]
    SuperviseHook {
        program: OsString,
        arguments: Vec<OsString>,
    },
    #[command(name = ANSWER, hide = true)]
    Answer { question: String },
}

impl Helper {
    pub fn run(self) -> Result<ExitCode> {
        match self {
            Self::CleanUp { cgroup } => commands::run::clean_up(&cgroup)?,
            Self::ReceiveSignals => commands::run::answer_for_signals()?,
            Self::WriteAsUser => write_as_user()?,
            Self::Inspect => commands::inspect::run()?,
            Self::ReadContents { pid } => commands::read_contents::run(pid)?,
            Self::SuperviseHook { program, arguments } => return supervise(&program, &arguments),
            Self::Answer { question } => return cluster::answer(&question, reply_to),
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn reply_to(command: Command, reply: Reply) -> Result<()> {
    match command {
        Command::Report => commands::report::answer(reply),
        Command::Size => commands::size::answer(reply),
        Command::Top => commands::top::answer(reply),
    }
}

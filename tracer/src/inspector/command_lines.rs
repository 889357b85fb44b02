//! The arguments and environment of a process that lives, which are in its own memory.

use std::time::Duration;

use oomwhy_common::{MAX_ENVIRONMENT, MAX_TEXT};
use serde::{Deserialize, Serialize};

use super::pool::gather;
use super::process_files::ProcessFiles;
use super::question::{Question, Reply};
use crate::host::{self, Procfs};
use crate::incident::{CommandLine, Environment, Incident, Process};

const WAIT: Duration = Duration::from_millis(250);
/// Only this many of the largest consumers, and of the victims that lack one, get a command line.
const CONSUMERS_READ: usize = 16;
const VICTIMS_READ: usize = 64;

#[derive(Serialize, Deserialize)]
pub struct ReadCommandLine {
    pid: u32,
    started: Duration,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ProcessText {
    pub pid: u32,
    pub command_line: CommandLine,
    pub environment: Option<Environment>,
}

impl ReadCommandLine {
    pub fn of(process: &Process) -> Option<Self> {
        process.id().map(|(pid, started)| Self { pid, started })
    }
}

impl Question for ReadCommandLine {
    type Answer = ProcessText;

    fn answer(self, reply: &mut Reply<ProcessText>) -> Option<()> {
        let files = ProcessFiles::of(self.pid);
        let arguments = files.read("cmdline", MAX_TEXT + 1)?;
        let environment = files.environment(MAX_ENVIRONMENT);
        // The pid may have been reused before those reads.
        Procfs::own()
            .stat(self.pid)
            .filter(|stat| host::is_same_start(stat.started, self.started))?;
        let (kept, cut) = arguments.split_at(arguments.len().min(MAX_TEXT));
        reply.send(&ProcessText {
            pid: self.pid,
            command_line: CommandLine::parse(kept, !cut.is_empty())?,
            environment,
        })
    }
}

/// Reads the command lines that the probes did not give: those of the survivors, and of victims that
/// have not run since.
pub fn add_command_lines(incident: &mut Incident) {
    let is_unread = |process: &&Process| process.command_line.is_none();
    let consumers = incident
        .consumers
        .iter()
        .take(CONSUMERS_READ)
        .filter(is_unread);
    let victims = incident.victims.iter().filter(is_unread).take(VICTIMS_READ);
    // A stuck victim is the likeliest to block, so the victims go last.
    let texts = read_command_lines(consumers.chain(victims), incident.time_left(host::uptime()));
    incident
        .processes_mut()
        .for_each(|process| process.take_text(&texts));
}

pub fn read_command_lines<'a>(
    processes: impl Iterator<Item = &'a Process>,
    wait: Duration,
) -> Vec<ProcessText> {
    let ask = |process: &Process| Some((process.share(), ReadCommandLine::of(process)?));
    gather(wait.min(WAIT), processes.filter_map(ask))
}

impl Process {
    pub fn take_text(&mut self, texts: &[ProcessText]) {
        if let Some(text) = texts.iter().find(|text| Some(text.pid) == self.facts.pid) {
            self.command_line = Some(text.command_line.clone());
            self.environment.clone_from(&text.environment);
        }
    }
}

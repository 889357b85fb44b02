//! Arguments and environments, which arrive in pieces and may come before their victim.

use oomwhy_common::{Tag, Text};

use crate::incident::{CommandLine, Environment, Process};

#[derive(Default)]
pub struct LastWords {
    /// How many decisions had been seen when the process last spoke.
    pub decision: u64,
    /// The process has taken its signal, and nothing more will come.
    pub is_final: bool,
    command_line: Option<CommandLine>,
    environment: Option<Environment>,
    environment_so_far: Vec<u8>,
}

impl LastWords {
    pub fn add(&mut self, text: &Text, bytes: &[u8]) {
        let is_whole = u64::from(text.offset) + bytes.len() as u64 == text.whole_len;
        if text.tag != Tag::ENVIRONMENT {
            self.command_line = CommandLine::parse(bytes, !is_whole).or(self.command_line.take());
            self.is_final |= text.tag == Tag::ARGUMENTS;
            self.environment_so_far = Vec::new();
        } else if text.offset as usize == self.environment_so_far.len() {
            self.environment_so_far.extend(bytes);
            if is_whole {
                self.environment = Some(Environment::parse(&self.environment_so_far));
            }
        }
    }

    pub fn give_to(&self, process: &mut Process) {
        process.command_line.clone_from(&self.command_line);
        process.environment.clone_from(&self.environment);
    }
}

//! Arguments and environments, which arrive in pieces and may come before their victim.

use std::collections::HashMap;

use oomwhy_common::{ProcessId, Tag, Text};

use crate::incident::{CommandLine, Environment, MAX_VICTIMS, Process, SHORT_CMDLINE_BYTES};

const MAX_PROCESSES: usize = 2 * MAX_VICTIMS;

/// Once these take `max_bytes`, further processes keep only the start of their arguments.
pub struct Texts {
    by_process: HashMap<ProcessId, ProcessText>,
    bytes: usize,
    max_bytes: usize,
    /// How many command lines and environments were cut or left out.
    pub dropped: u64,
}

#[derive(Default)]
struct ProcessText {
    /// What its latest piece came with: see `forget_before`.
    mark: u64,
    /// The process has taken its signal, and nothing more will come.
    is_final: bool,
    command_line: Option<CommandLine>,
    environment: Option<Environment>,
    environment_so_far: Vec<u8>,
}

impl Texts {
    pub fn new(max_bytes: usize) -> Self {
        Self {
            by_process: HashMap::new(),
            bytes: 0,
            max_bytes,
            dropped: 0,
        }
    }

    pub fn add(&mut self, text: &Text, bytes: &[u8], mark: u64) {
        if self.by_process.len() >= MAX_PROCESSES && !self.by_process.contains_key(&text.process) {
            self.dropped += u64::from(text.offset == 0);
            return;
        }
        let known = self.by_process.entry(text.process).or_default();
        self.bytes -= known.bytes();
        known.mark = mark;
        let has_room = self.bytes + known.bytes() < self.max_bytes;
        self.dropped += u64::from(!known.add(text, bytes, has_room));
        self.bytes += known.bytes();
    }

    pub fn is_final(&self, process: ProcessId) -> bool {
        self.by_process
            .get(&process)
            .is_some_and(|text| text.is_final)
    }

    pub fn give(&self, id: ProcessId, process: &mut Process) {
        if let Some(text) = self.by_process.get(&id) {
            process.command_line.clone_from(&text.command_line);
            process.environment.clone_from(&text.environment);
        }
    }

    pub fn forget(&mut self, process: ProcessId) {
        self.bytes -= self
            .by_process
            .remove(&process)
            .map_or(0, |text| text.bytes());
    }

    pub fn forget_before(&mut self, mark: u64) {
        for (_, text) in self.by_process.extract_if(|_, text| text.mark < mark) {
            self.bytes -= text.bytes();
        }
    }

    #[cfg(test)]
    pub fn is_empty(&self) -> bool {
        self.by_process.is_empty() && self.bytes == 0
    }
}

impl ProcessText {
    fn bytes(&self) -> usize {
        self.command_line
            .as_ref()
            .map_or(0, |line| line.arguments.bytes())
            + self.environment.as_ref().map_or(0, Environment::bytes)
            + self.environment_so_far.capacity()
    }

    /// Returns false if something was cut or left out for lack of room.
    fn add(&mut self, text: &Text, bytes: &[u8], has_room: bool) -> bool {
        let is_whole = u64::from(text.offset) + bytes.len() as u64 == text.whole_len;
        let mut so_far = std::mem::take(&mut self.environment_so_far);
        if text.tag != Tag::ENVIRONMENT {
            self.is_final |= text.tag == Tag::ARGUMENTS;
            let Some(line) = CommandLine::parse(bytes, !is_whole) else {
                return true;
            };
            let is_cut = !has_room && line.arguments.bytes() > SHORT_CMDLINE_BYTES;
            let line = self.command_line.insert(line);
            if is_cut {
                line.truncate(SHORT_CMDLINE_BYTES);
            }
            return !is_cut;
        }
        // After a piece that is missing, the rest is of no use.
        if text.offset as usize != so_far.len() {
            return true;
        }
        if has_room {
            so_far.extend(bytes);
            if is_whole {
                self.environment = Some(Environment::parse(&so_far));
            } else {
                self.environment_so_far = so_far;
            }
        }
        has_room
    }
}

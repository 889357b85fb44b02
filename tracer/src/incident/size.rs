//! How much of the agent's memory an incident takes, so that every buffer can be bounded in bytes.

use super::{Environment, Incident, Process};
use crate::event::Point;

/// What the allocator adds to a process's few strings, and the names that later stages give it.
const OVERHEAD_BYTES: usize = 256;
/// Further victims of one kill are only counted. With usual cgroup paths, `MAX_VICTIMS` fit in this.
pub const MAX_KILL_BYTES: usize = 7 << 20;
/// In a group kill, only this many victims keep a long command line.
pub(super) const DETAILED_VICTIMS: usize = 16;
/// What an event shows of any other command line.
pub const SHORT_CMDLINE_BYTES: usize = 256;
/// How many consumers an event lists.
pub const TOP_CONSUMERS: usize = 10;

impl Process {
    pub fn bytes(&self) -> usize {
        size_of::<Self>()
            + OVERHEAD_BYTES
            + self.facts.cgroup.as_ref().map_or(0, String::capacity)
            + self
                .command_line
                .as_ref()
                .map_or(0, |line| line.arguments.bytes())
            + self.environment.as_ref().map_or(0, Environment::bytes)
    }

    /// Keeps what tells this process from others. Returns whether anything else was there.
    pub fn drop_details(&mut self) -> bool {
        let before = self.bytes();
        self.environment
            .take_if(|variables| variables.bytes() > SHORT_CMDLINE_BYTES);
        if let Some(line) = &mut self.command_line {
            line.truncate(SHORT_CMDLINE_BYTES);
        }
        self.bytes() < before
    }
}

impl Incident {
    pub fn bytes(&self) -> usize {
        let spare = |list: &Vec<Process>| (list.capacity() - list.len()) * size_of::<Process>();
        size_of::<Self>()
            + self.node.as_deref().map_or(0, size_of_val)
            + self.scope.cgroup.as_ref().map_or(0, String::capacity)
            + self.timeline.capacity() * size_of::<Point>()
            + self.background.swap.capacity() * size_of::<(i64, u64)>()
            + self
                .memory
                .iter()
                .flat_map(|memory| &memory.files)
                .map(|file| file.path.capacity())
                .sum::<usize>()
            + self.processes().map(Process::bytes).sum::<usize>()
            + spare(&self.victims)
            + spare(&self.consumers)
    }

    /// Makes room for other kills, and keeps every victim. Returns whether anything was dropped.
    pub fn drop_details(&mut self) -> bool {
        let mut has_dropped = self.consumers.len() > TOP_CONSUMERS;
        self.consumers.truncate(TOP_CONSUMERS);
        self.consumers.shrink_to_fit();
        for process in self.processes_mut() {
            has_dropped |= process.drop_details();
        }
        has_dropped
    }
}

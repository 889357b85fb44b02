//! A running raylet: what it was started with, and its logs. Reading any of it can block.

use std::sync::Arc;

use super::id::leading_id;
use super::logs::Logs;
use super::report::Report;
use crate::host::{self, Procfs};
use crate::incident::{RayNode, Share};

pub const COMM: &str = "raylet";
/// Its arguments hold the whole commands of its workers and agents.
const MAX_ARGUMENT_BYTES: usize = 128 << 10;
/// It signals within moments of logging, and a report with its table of workers is far smaller.
const TAIL_BYTES: u64 = 512 << 10;
/// A runtime environment puts a shell or a launcher between raylet and a worker.
const MAX_GENERATIONS: usize = 4;

pub struct Raylet {
    pub share: Share,
    pub node: Arc<RayNode>,
    pub logs: Option<Logs>,
}

impl Raylet {
    /// The pid of the raylet that `pid` is, or descends from.
    pub fn at_or_above(procfs: &Procfs, pid: u32) -> Option<u32> {
        let with_stat = |pid| Some((pid, procfs.stat(pid)?));
        let line = std::iter::successors(with_stat(pid), |(_, stat)| with_stat(stat.parent_pid));
        let mut line = line.take(MAX_GENERATIONS);
        line.find(|(_, stat)| stat.comm == COMM).map(|(pid, _)| pid)
    }

    pub fn open(procfs: &Procfs, pid: u32) -> Option<Self> {
        let owner = procfs.process(pid, host::uptime())?.facts.uid?;
        let arguments = procfs.raw_arguments(pid, MAX_ARGUMENT_BYTES)?;
        let arguments = String::from_utf8_lossy(&arguments);
        let logs = flag(&arguments, "--log_dir=")
            .and_then(|folder| Logs::open(&procfs.root_of(pid), folder, owner));
        Some(Self {
            share: procfs.share_of(pid),
            node: node(&arguments).into(),
            logs,
        })
    }

    /// Its latest kills for memory, oldest first. `None` if its log can't be read.
    pub fn reports(&self) -> Option<Vec<Report>> {
        let log = self.logs.as_ref()?.file("raylet.out")?;
        Some(Report::all_in(&log.tail(TAIL_BYTES)))
    }
}

fn flag<'a>(arguments: &'a str, name: &str) -> Option<&'a str> {
    arguments
        .split('\0')
        .find_map(|argument| argument.strip_prefix(name))
}

pub(super) fn node(arguments: &str) -> RayNode {
    // `CPU,2,memory,1000`
    let list = flag(arguments, "--static_resource_list=").unwrap_or_default();
    let list: Vec<_> = list.split(',').collect();
    let resource = |name| {
        let [_, amount] = list
            .as_chunks()
            .0
            .iter()
            .find(|[resource, _]| *resource == name)?;
        amount.trim_end_matches(".0").parse().ok()
    };
    RayNode {
        id: flag(arguments, "--node_id=").and_then(leading_id),
        cpus: resource("CPU"),
        memory_bytes: resource("memory"),
        object_store_bytes: resource("object_store_memory"),
    }
}

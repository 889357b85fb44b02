//! What the probes saw as processes were killed, kept until the pipeline has the incident.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use super::mirror::Counted;
use super::stack::Stack;

/// The kubelet's evictions are the slowest to be reported.
const KEPT_FOR: Duration = Duration::from_mins(1);
const MAX_BYTES: usize = 3 << 20;

pub enum Observation {
    /// The victim's table, when the kernel chose it.
    Decision { table: u32, pages: Vec<Counted> },
    /// The victim's own pages, when it took its SIGKILL.
    Death(Vec<Counted>),
    /// It comes right after its decision.
    FailedAllocation(FailedAllocation),
}

/// The stack of the process that asked for more than there was.
#[derive(Clone)]
pub struct FailedAllocation {
    pub pid: u32,
    pub stack: Arc<Stack>,
}

struct DeathEntry {
    pid: u32,
    time: Duration,
    bytes: usize,
    observation: Observation,
}

#[derive(Default)]
pub struct Deaths {
    entries: VecDeque<DeathEntry>,
    bytes: usize,
}

impl Deaths {
    pub fn add(&mut self, pid: u32, time: Duration, observation: Observation) {
        let bytes = size_of::<DeathEntry>() + observation.bytes();
        self.bytes += bytes;
        self.entries.push_back(DeathEntry {
            pid,
            time,
            bytes,
            observation,
        });
        self.forget_old(time);
    }

    pub fn forget_old(&mut self, now: Duration) {
        while let Some(oldest) = self.entries.front()
            && (self.bytes > MAX_BYTES || oldest.time + KEPT_FOR < now)
        {
            self.bytes -= oldest.bytes;
            self.entries.pop_front();
        }
    }

    /// Oldest first, each with its pid and its time.
    pub fn iter(&self) -> impl Iterator<Item = (u32, Duration, &Observation)> {
        (self.entries.iter()).map(|entry| (entry.pid, entry.time, &entry.observation))
    }
}

impl Observation {
    fn bytes(&self) -> usize {
        match self {
            Self::Decision { pages, .. } | Self::Death(pages) => {
                let mut seen = HashSet::new();
                let stacks = pages.iter().map(|counted| &counted.page.stack);
                let distinct = stacks.filter(|stack| seen.insert(Arc::as_ptr(stack)));
                let bytes = distinct.map(|stack| stack.bytes_with_calls());
                size_of_val(&**pages) + bytes.sum::<usize>()
            }
            Self::FailedAllocation(failed) => failed.stack.bytes_with_calls(),
        }
    }
}

//! Looks inside one workload: its processes, what its memory is made of, and the code that takes it.

use std::time::Duration;

use crate::event::Situation;
use crate::host::{Cgroup, Procfs};
use crate::incident::{CmdlinePolicy, SHORT_CMDLINE_BYTES, TOP_CONSUMERS};
use crate::inspector;
use crate::platforms::Platforms;
use crate::sources::contents::ContentsReader;
use crate::sources::stacks::{Sampling, Stacks};
use crate::watcher::Subject;

pub struct DetailReader {
    procfs: Procfs,
    platforms: Platforms,
    pub cgroup: Cgroup,
    contents: Option<ContentsReader>,
    /// Dropping it unloads the probes.
    stacks: Option<Stacks>,
    code: Code,
}

/// Whether the code that takes memory is being sampled.
#[derive(Clone, Copy, Default)]
pub enum Code {
    #[default]
    NotTried,
    Sampled,
    Unavailable,
}

#[derive(Clone, Default)]
pub struct Details {
    /// As a warning would have it, so with secrets masked.
    pub situation: Situation,
    pub code: Code,
}

impl DetailReader {
    pub fn new(procfs: Procfs, cgroup: Cgroup, contents: Option<ContentsReader>) -> Self {
        Self {
            procfs,
            platforms: Platforms::default(),
            cgroup,
            contents,
            stacks: None,
            code: Code::NotTried,
        }
    }

    /// Loads the probes, for this cgroup alone. That takes a moment, and root.
    pub fn sample_code(&mut self) {
        let started = Stacks::start(Sampling::Auto, &self.procfs, Some(self.cgroup.id));
        self.stacks = started.ok().flatten();
        self.code = match self.stacks {
            Some(_) => Code::Sampled,
            None => Code::Unavailable,
        };
    }

    pub fn inspect(&self) -> Details {
        let (mut consumers, _) = Subject::Cgroup(self.cgroup.clone()).consumers(&self.procfs, None);
        consumers.truncate(TOP_CONSUMERS);
        let largest = consumers
            .first()
            .and_then(|it| it.facts.pid.zip(it.facts.anon_rss_bytes));
        let contents = (self.contents.as_ref().zip(largest))
            .and_then(|(reader, (pid, bytes))| reader.follow(pid, bytes));
        let texts = inspector::read_command_lines(consumers.iter(), Duration::MAX);
        let top_consumers = consumers.into_iter().map(|mut process| {
            process.take_text(&texts);
            process.facts.workload = self.platforms.workload_of(&process, None);
            process.publish(CmdlinePolicy::Masked, SHORT_CMDLINE_BYTES)
        });
        let situation = Situation {
            top_consumers: top_consumers.collect(),
            memory: self.cgroup.stat().map(|stat| stat.split),
            allocations: self.stacks.as_ref().and_then(Stacks::of_all),
            contents,
            ..Situation::default()
        };
        Details {
            situation,
            code: self.code,
        }
    }
}

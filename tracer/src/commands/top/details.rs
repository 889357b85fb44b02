//! Looks inside one workload: its processes, what its memory is made of, and the code that takes it.

use crate::event::{Body, Situation, Source};
use crate::host::{self, Cgroup, Procfs};
use crate::incident::{CmdlinePolicy, Incident, Kind};
use crate::inspector;
use crate::platforms::Platforms;
use crate::sources::sampler::Subject;
use crate::sources::stacks::{Sampling, Stacks};

pub struct DetailReader {
    procfs: Procfs,
    platforms: Platforms,
    cgroup: Cgroup,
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
    pub fn new(procfs: Procfs, cgroup: Cgroup) -> Self {
        inspector::start();
        Self {
            procfs,
            platforms: Platforms::default(),
            cgroup,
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
        let mut incident = Incident::new(Kind::NearLimit, Source::Sampler);
        incident.uptime = Some(host::uptime());
        incident.memory = self.cgroup.stat().map(|stat| stat.split);
        Subject::Cgroup(self.cgroup.clone()).add_consumers(&self.procfs, None, &mut incident);
        inspector::add_command_lines(&mut incident);
        self.platforms.attribute(&mut incident);
        if let Some(stacks) = &self.stacks {
            stacks.add_to(&mut incident);
        }
        let situation = match incident.publish(CmdlinePolicy::Masked).body {
            Body::Warning(warning) => warning.situation,
            _ => Situation::default(),
        };
        Details {
            situation,
            code: self.code,
        }
    }
}

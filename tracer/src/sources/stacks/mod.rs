//! Names the code that took the memory. `docs/stacks.md` has the method and its limits.
//!
//! The probes sample new pages, and send the stack that first touched each. The `reader`
//! keeps those stacks in a `mirror` of the probes' tables. For an incident, censuses say which pages
//! are `survivors`, and their stacks become `sites`.
//!
//! The `decoder` unwinds native stacks. It opens no file itself: it asks the inspector, and keeps the
//! answers as each `workload_code`.

mod asker;
mod binary;
mod budget;
mod deaths;
mod decoder;
mod file_questions;
mod holds;
mod hosted;
#[cfg(any(test, feature = "fuzz"))]
pub mod hostile;
mod known_file;
mod layout;
mod mirror;
mod naming;
mod probes;
mod python;
mod reader;
mod runtime;
mod sites;
mod stack;
mod state;
mod survivors;
mod unwind;
mod workload_code;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};

pub use self::probes::Hooks;
use self::probes::Probes;
use self::state::Shared;
use self::survivors::Survivors;
use crate::event::Allocations;
use crate::host::{self, Procfs};
use crate::incident::Incident;
use crate::inspector::Handler;

/// The longest that an event waits for the names of native code.
const NAMES_WAIT: Duration = Duration::from_secs(2);
/// `run` counts again when the command has grown by this part of its last peak.
const PEAK_STEP: u64 = 32;

/// Whether to sample stacks.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Sampling {
    /// Where the probes load.
    Auto,
    /// Or else it is an error.
    On,
    Off,
}

impl Sampling {
    /// `Auto` becomes `Off` unless `is_suitable`.
    #[must_use]
    pub fn auto_only_if(self, is_suitable: bool) -> Self {
        match self {
            Self::Auto if !is_suitable => Self::Off,
            chosen => chosen,
        }
    }
}

/// Clones share the probes.
#[derive(Clone)]
pub struct Stacks {
    shared: Arc<Shared>,
    /// The highest usage that was counted, and what was in memory then.
    peak: (u64, Survivors),
}

impl Stacks {
    /// With `only_cgroup_id`, only that cgroup is sampled, and finely even if it has no limit.
    pub fn start(
        sampling: Sampling,
        procfs: &Procfs,
        only_cgroup_id: Option<u64>,
    ) -> Result<Option<Self>> {
        let start = || {
            let shared = Arc::new(Shared::new(Probes::attach(procfs, only_cgroup_id)?));
            reader::start(&shared, procfs.clone()).context("can't start a thread")?;
            anyhow::Ok(Self {
                shared,
                peak: Default::default(),
            })
        };
        match sampling {
            Sampling::Off => Ok(None),
            Sampling::On => start().context("--stacks on").map(Some),
            Sampling::Auto => Ok(start()
                .inspect_err(|error| log::debug!("no stacks are sampled: {error:#}"))
                .ok()),
        }
    }

    /// Loads the probes and unloads them. Returns the kernel functions that they sample.
    pub fn check(procfs: &Procfs) -> Result<Hooks> {
        Ok(Probes::attach(procfs, None)?.hooks)
    }

    pub fn hooks(&self) -> Vec<String> {
        self.shared.lock().probes.hooks.names()
    }

    /// The incident must have its victims and consumers.
    pub fn add_to(&self, incident: &mut Incident) {
        if !incident.is_recovered {
            let survivors = survivors::of_incident(&self.shared, incident);
            let now = host::uptime();
            incident.allocations =
                sites::describe(&survivors, now + incident.time_left(now).min(NAMES_WAIT));
        }
    }

    /// Counts what is in memory now, if `usage_bytes` is a new peak.
    pub fn observe_usage(&mut self, usage_bytes: u64) {
        if usage_bytes > self.peak.0 + self.peak.0 / PEAK_STEP {
            let now = survivors::of_all(&self.shared);
            // The command may have freed its memory since `usage_bytes` was read.
            if now.bytes() >= self.peak.1.bytes() / 4 * 3 {
                self.peak.1 = now;
            }
            self.peak.0 = usage_bytes;
        }
    }

    /// What all the sampled processes have in memory now.
    pub fn of_all(&self) -> Option<Allocations> {
        sites::describe(
            &survivors::of_all(&self.shared),
            host::uptime() + NAMES_WAIT,
        )
    }

    pub fn at_peak(&self) -> Option<Allocations> {
        sites::describe(&self.peak.1, host::uptime() + NAMES_WAIT)
    }
}

pub fn inspector_handlers() -> [Handler; 7] {
    [
        Handler::of::<runtime::ReadProcess>(),
        Handler::of::<file_questions::OpenFile>(),
        Handler::of::<file_questions::FindRule>(),
        Handler::of::<file_questions::LookUpNames>(),
        Handler::of::<file_questions::FindStillMapped>(),
        Handler::of::<file_questions::Close>(),
        Handler::of::<survivors::FindMappedPages>(),
    ]
}

#[cfg(test)]
mod tests;

//! Adds all that is known to a live incident, in a stated order, and diagnoses it.

use std::collections::BTreeMap;
use std::time::Duration;

use super::earlier_kills::KillsByWorkload;
use super::kernel_reports::KernelReports;
use super::{mounts, scope};
use crate::event::{Constraint, KillerKind, Source};
use crate::host::{self, Hierarchy, Procfs};
use crate::incident::{Incident, Kind, Process};
use crate::platforms::{Platforms, Tracker};
use crate::sources::sampler::{Aftermath, History};
use crate::sources::stacks::Stacks;

/// How long reading command lines from /proc may delay an event.
const PROC_WAIT: Duration = Duration::from_millis(250);
/// Only this many of the largest consumers, and of the victims that lack one, get a command line.
const CONSUMERS_READ: usize = 16;
const VICTIMS_READ: usize = 64;

pub struct Enricher {
    procfs: Procfs,
    hierarchy: Option<Hierarchy>,
    kernel_reports: Option<KernelReports>,
    earlier_kills: KillsByWorkload,
    pub(super) platforms: Platforms,
    pub trackers: Vec<Box<dyn Tracker>>,
    /// This and `aftermath` are shared with whoever samples.
    pub history: History,
    pub aftermath: Aftermath,
    pub stacks: Option<Stacks>,
}

impl Enricher {
    pub fn new(procfs: Procfs, platforms: Platforms) -> Self {
        Self {
            hierarchy: Hierarchy::find(&procfs),
            kernel_reports: None,
            earlier_kills: KillsByWorkload::default(),
            trackers: platforms.trackers(&procfs),
            procfs,
            platforms,
            history: History::default(),
            aftermath: Aftermath::default(),
            stacks: None,
        }
    }

    /// Call it before the probes are attached, so that the log has every kill that they will.
    pub fn following_kernel_log(self) -> Self {
        Self {
            kernel_reports: KernelReports::from_now(),
            ..self
        }
    }

    /// Each step may use what the steps before it have added.
    pub(super) fn enrich(&mut self, incident: &mut Incident) {
        if incident.is_signal() {
            return self.add_names(incident);
        }
        self.add_scope(incident);
        self.history.join(incident);
        self.add_names(incident);
        mounts::add_to(incident, &self.procfs);
        self.earlier_kills.add_to(incident);
        if let Some(stacks) = &mut self.stacks {
            stacks.add_to(incident);
        }
        self.platforms.diagnose(incident);
        if incident.is_kill() {
            self.aftermath.follow_up(&self.procfs, incident);
        }
    }

    /// Which limit it was, and how large the node is.
    fn add_scope(&mut self, incident: &mut Incident) {
        let is_by_kernel = matches!(
            incident.kind,
            Kind::Kill(KillerKind::Kernel) | Kind::ForcedKill
        );
        if !is_by_kernel || incident.source != Source::Ebpf {
            scope::reconstruct(
                incident,
                &self.procfs,
                self.hierarchy.as_ref(),
                &self.history,
            );
        } else if let Some(reports) = &mut self.kernel_reports {
            reports.add_to(incident);
        }
        let scope = &mut incident.scope;
        scope.node_total_bytes = self.procfs.node_memory().map(|memory| memory.total);
        if scope.constraint == Some(Constraint::Global) {
            scope.limit_bytes = scope.node_total_bytes;
            self.procfs
                .complete_node_state(incident.node.get_or_insert_default());
        } else if let Some(nodes) = &scope.numa_nodes {
            scope.limit_bytes = host::numa_bytes(nodes);
        }
    }

    /// Command lines come first, since a Ray worker is known by its title.
    fn add_names(&mut self, incident: &mut Incident) {
        self.add_command_lines(incident);
        self.history.command_lines.fill_in(incident);
        self.platforms.attribute(incident);
        for tracker in &mut self.trackers {
            tracker.add_to(incident);
        }
    }

    /// For the survivors, and for victims that have not run since.
    fn add_command_lines(&self, incident: &mut Incident) {
        let is_unread = |process: &&Process| process.command_line.is_none();
        let consumers = incident
            .consumers
            .iter()
            .take(CONSUMERS_READ)
            .filter(is_unread);
        let victims = incident.victims.iter().filter(is_unread).take(VICTIMS_READ);
        let unread: Vec<_> = victims.chain(consumers).collect();
        let mut by_share = BTreeMap::<_, Vec<_>>::new();
        // A stuck victim is the likeliest to block, so the victims go last.
        for process in unread.into_iter().rev() {
            by_share
                .entry(process.share())
                .or_default()
                .push(process.clone());
        }
        let reads = by_share.into_iter().map(|(share, processes)| {
            let procfs = self.procfs.clone();
            let read = move |mut process| procfs.read_command_line(&mut process).map(|()| process);
            (share, processes.into_iter().filter_map(read))
        });
        for read in host::gather_each_within(PROC_WAIT, reads) {
            for process in incident
                .processes_mut()
                .filter(|process| process.facts.pid == read.facts.pid)
            {
                process.command_line.clone_from(&read.command_line);
                process.environment.clone_from(&read.environment);
            }
        }
    }
}

//! Adds all that is known to a live incident, in a stated order, and diagnoses it.

use super::earlier_kills::KillsByWorkload;
use super::kernel_reports::KernelReports;
use super::{mounts, scope};
use std::sync::Arc;

use crate::event::{Constraint, KillerKind, Source};
use crate::host::{self, Hierarchy, Procfs};
use crate::incident::{Incident, Kind, LastWordsWanted};
use crate::inspector;
use crate::platforms::{Platforms, Tracker};
use crate::sources::contents::{ContentsReader, HeapWarnings, HeapWatches};
use crate::sources::sampler::{Aftermath, Samples};
use crate::sources::stacks::Stacks;
use crate::watcher::Thresholds;

pub struct Enricher {
    procfs: Procfs,
    hierarchy: Option<Hierarchy>,
    kernel_reports: Option<KernelReports>,
    pub earlier_kills: KillsByWorkload,
    pub(super) platforms: Platforms,
    pub trackers: Vec<Box<dyn Tracker>>,
    /// This and `aftermath` are shared with whoever samples.
    pub samples: Samples,
    pub aftermath: Aftermath,
    pub stacks: Option<Stacks>,
    pub contents: Option<ContentsReader>,
    pub heaps: Option<HeapWatches>,
}

impl Enricher {
    /// From now on incidents get contents. The watches that it returns `post` their own warnings.
    pub fn read_contents(
        &mut self,
        reader: ContentsReader,
        thresholds: Thresholds,
        post: Arc<dyn Fn(Incident) + Send + Sync>,
        probes: Option<Arc<dyn LastWordsWanted>>,
    ) -> HeapWatches {
        let (lines, procfs) = (self.samples.command_lines.clone(), self.procfs.clone());
        let warnings = HeapWarnings {
            thresholds,
            post,
            probes,
            keep_command_line: Box::new(move |pid| lines.keep_fresh(&procfs, [pid].into_iter())),
        };
        let heaps = HeapWatches::new(
            reader.clone(),
            self.samples.runtimes.clone(),
            Some(warnings),
        );
        self.contents = Some(reader);
        self.heaps.insert(heaps).clone()
    }

    pub fn new(procfs: Procfs, platforms: Platforms) -> Self {
        Self {
            hierarchy: Hierarchy::find(&procfs),
            kernel_reports: None,
            earlier_kills: KillsByWorkload::default(),
            trackers: platforms.trackers(&procfs),
            procfs,
            platforms,
            samples: Samples::default(),
            aftermath: Aftermath::default(),
            stacks: None,
            contents: None,
            heaps: None,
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
            inspector::add_command_lines(incident);
            return self.add_names(incident);
        }
        self.add_scope(incident);
        self.samples.join(incident);
        inspector::add_command_lines(incident);
        self.platforms.attribute(incident);
        for tracker in &mut self.trackers {
            tracker.read_ahead(incident);
        }
        // Ahead of the names, since waiting for the kubelet can use up the event's time.
        // A page of a collected heap is first touched by the collector.
        if let Some(stacks) = (self.stacks.as_ref()).filter(|_| incident.own_limit.is_none()) {
            stacks.add_to(incident);
        }
        if let Some(heaps) = &self.heaps {
            heaps.add_to(incident);
        }
        if let Some(contents) = &self.contents {
            contents.add_to(incident);
        }
        self.add_names(incident);
        mounts::add_to(incident, &self.procfs);
        self.earlier_kills.add_to(incident);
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
                &self.samples,
            );
        } else if let Some(reports) = &mut self.kernel_reports {
            reports.add_to(incident);
        }
        incident.background.hides_controllers = self.procfs.hides_controllers();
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

    /// It needs the command lines, since a Ray worker is known by its title.
    fn add_names(&mut self, incident: &mut Incident) {
        self.samples.command_lines.fill_in(incident);
        self.platforms.attribute(incident);
        for tracker in &mut self.trackers {
            tracker.add_to(incident);
        }
    }
}

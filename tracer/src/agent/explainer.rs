//! Takes a live incident through the remaining stages.

use std::collections::VecDeque;
use std::time::Duration;

use crate::cluster::Names;
use crate::event::{Constraint, Event, KillerKind, Source};
use crate::host::{self, Hierarchy, Host};
use crate::incident::{CmdlinePolicy, Incident, Kind};
use crate::jobs::Roster;
use crate::kernel_log::Follower;
use crate::ray::Registry;
use crate::sampler::{Aftermath, History};
use crate::{diagnosis, killers, workload};

/// How long reading command lines from /proc may delay an event.
const PROC_WAIT: Duration = Duration::from_millis(250);
const CONSUMERS_READ: usize = 16;
/// The kernel prints 10 full reports in 5 s, so this many cover any backlog of minutes.
const REPORTS_KEPT: usize = 256;

pub struct Explainer {
    host: Host,
    hierarchy: Option<Hierarchy>,
    policy: CmdlinePolicy,
    pub names: Names,
    pub jobs: Roster,
    pub ray: Registry,
    pub history: History,
    pub aftermath: Aftermath,
    log: Option<Follower>,
    /// The kernel's own reports, whose kills have not come from the probes yet.
    reports: VecDeque<Incident>,
}

impl Explainer {
    pub fn new(host: Host, policy: CmdlinePolicy) -> Self {
        let log = Follower::from_now().inspect_err(|error| {
            log::debug!("the kernel's log can't be read, so splits come from samples: {error}");
        });
        Self {
            ray: Registry::new(host.procfs.clone()),
            hierarchy: Hierarchy::find(&host.procfs),
            host,
            policy,
            names: Names::default(),
            jobs: Roster::default(),
            history: History::default(),
            aftermath: Aftermath::default(),
            log: log.ok(),
            reports: VecDeque::new(),
        }
    }

    pub fn explain(&mut self, incident: &mut Incident) -> Event {
        incident.origin = self
            .host
            .origin_at(incident.uptime.unwrap_or_else(host::uptime));
        match incident.kind {
            Kind::Signal { .. } => {
                self.add_names(incident);
                return incident.clone().publish(self.policy);
            }
            Kind::Kill(KillerKind::Kernel) | Kind::ForcedKill
                if incident.source == Source::Ebpf =>
            {
                self.add_kernel_report(incident);
            }
            _ => killers::reconstruct(
                incident,
                &self.host.procfs,
                self.hierarchy.as_ref(),
                &self.history,
            ),
        }
        self.add_node_size(incident);
        self.history.join(incident);
        self.add_names(incident);
        diagnosis::diagnose(incident);
        if incident.is_kill() {
            self.aftermath.follow_up(&self.host.procfs, incident);
        }
        incident.clone().publish(self.policy)
    }

    fn add_names(&mut self, incident: &mut Incident) {
        self.add_command_lines(incident);
        self.history.words.fill_in(incident);
        workload::attribute(incident);
        self.ray.add_to(incident);
        self.names.add_to(incident);
        self.jobs.add_to(incident);
    }

    /// The kernel's report has the split, and on some kernels sizes that lag less than the probes'.
    fn add_kernel_report(&mut self, incident: &mut Incident) {
        self.reports
            .extend(self.log.iter_mut().flat_map(Follower::reports));
        let chosen = |it: &Incident| {
            it.victims
                .first()
                .map(|it| (it.facts.tid, it.facts.comm.clone()))
        };
        let position = self
            .reports
            .iter()
            .position(|report| chosen(report) == chosen(incident));
        let report = position.and_then(|index| self.reports.drain(..=index).next_back());
        while self.reports.len() > REPORTS_KEPT {
            // Most are bare kill lines, which add the least.
            let bare = self
                .reports
                .iter()
                .rposition(|report| report.memory.is_none());
            self.reports.remove(bare.unwrap_or(0));
        }
        let Some(report) = report else { return };

        incident.memory = report.memory;
        incident.scope.usage_bytes = incident.scope.usage_bytes.or(report.scope.usage_bytes);
        // The rest of a group is logged while it is already dying, and so shrinking.
        if let (Some(live), Some(logged)) = (incident.victims.first_mut(), report.victims.first()) {
            let (live, logged) = (&mut live.facts, &logged.facts);
            live.anon_rss_bytes = logged.anon_rss_bytes.or(live.anon_rss_bytes);
            live.file_rss_bytes = logged.file_rss_bytes.or(live.file_rss_bytes);
            live.shmem_rss_bytes = logged.shmem_rss_bytes.or(live.shmem_rss_bytes);
        }
    }

    fn add_node_size(&self, incident: &mut Incident) {
        let scope = &mut incident.scope;
        scope.node_total_bytes = self.host.procfs.node_memory().map(|it| it.total);
        if scope.constraint == Some(Constraint::Global) {
            scope.limit_bytes = scope.node_total_bytes;
        } else if let Some(nodes) = &scope.numa_nodes {
            scope.limit_bytes = host::numa_bytes(nodes);
        }
    }

    /// For the survivors, and for victims that have not run since.
    fn add_command_lines(&self, incident: &mut Incident) {
        let candidates = incident
            .victims
            .iter()
            .chain(incident.consumers.iter().take(CONSUMERS_READ));
        let unread: Vec<_> = candidates
            .filter(|it| it.command_line.is_none())
            .cloned()
            .collect();
        if unread.is_empty() {
            return;
        }
        let procfs = self.host.procfs.clone();
        // A stuck victim is the likeliest to block, so the victims go last.
        let work = unread
            .into_iter()
            .rev()
            .filter_map(move |mut it| procfs.read_words(&mut it).map(|()| it));
        for read in host::gather_within(PROC_WAIT, work) {
            for process in incident
                .processes_mut()
                .filter(|it| it.facts.pid == read.facts.pid)
            {
                process.command_line.clone_from(&read.command_line);
                process.environment.clone_from(&read.environment);
            }
        }
    }
}

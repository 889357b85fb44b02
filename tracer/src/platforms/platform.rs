//! What a platform can add, and the list through which all of them are asked. They are in one module
//! since a platform that diagnoses for its tenants needs the whole list.

use std::sync::Arc;

#[cfg(target_os = "linux")]
pub use self::live::{Agent, LivePlatform, Tracker};
use super::place::Place;
use crate::diagnosis::{self, Advisor};
use crate::event::{Constraint, Level, Scope, Workload};
use crate::incident::{Incident, Process};
use crate::sources::messages::MessageReader;

/// A system that runs workloads, as far as a text can tell of it. Each method's default is to know nothing.
pub trait Platform: Send + Sync {
    /// Adds its layer to `place`, which has what the platforms before it in the list have found.
    fn read_cgroup_path(&self, _names: &[&str], _place: &mut Place) {}

    /// Adds what a process says of itself. That is detail, and never overrides its cgroup.
    fn read_process(&self, _process: &Process, _workload: &mut Workload) {}

    fn advisor(&self) -> Advisor;

    fn message_readers(&self) -> Vec<MessageReader>;
}

/// All platforms, in the order in which their workloads nest, outermost first.
#[derive(Clone)]
pub struct Platforms {
    pub(super) all: Arc<[Box<dyn Platform>]>,
    #[cfg(target_os = "linux")]
    pub(super) live: Arc<[Box<dyn LivePlatform>]>,
}

impl Platforms {
    pub fn place(&self, cgroup: &str) -> Place {
        let names: Vec<_> = cgroup.split('/').filter(|name| !name.is_empty()).collect();
        let mut place = Place::default();
        for platform in self.all.iter() {
            platform.read_cgroup_path(&names, &mut place);
        }
        place
    }

    /// Names the workload of every process, and the owner of the limit.
    pub fn attribute(&self, incident: &mut Incident) {
        for process in incident.processes_mut() {
            // An evicted pod's containers come named, and without a cgroup.
            if process.pod.is_none() {
                process.facts.workload = self.workload_of(process, process.facts.cgroup.as_deref());
            }
            let job = process
                .facts
                .workload
                .as_ref()
                .and_then(|it| it.slurm.as_ref());
            process.facts.rank = job.and_then(|job| job.rank).or(process.launchers_rank());
        }
        // A log that was cut may have only the limit's cgroup, and the victim ran inside that.
        if let Some(victim) = incident.victims.first_mut()
            && victim.facts.cgroup.is_none()
            && victim.pod.is_none()
        {
            victim.facts.workload = self.workload_of(victim, incident.scope.cgroup.as_deref());
        }
        incident.workload = self.attribute_limit(&mut incident.scope);
        if incident.node.as_ref().is_some_and(|node| node.is_blamed) {
            incident.scope.level.get_or_insert(Level::Node);
        }
    }

    /// Sets the level of the limit, and returns its owner.
    pub fn attribute_limit(&self, scope: &mut Scope) -> Option<Workload> {
        let place = scope.cgroup.as_deref().map(|cgroup| self.place(cgroup));
        scope.level = match scope.constraint {
            Some(Constraint::Global) => Some(Level::Node),
            Some(Constraint::Cpuset | Constraint::Mempolicy) => Some(Level::Numa),
            _ => place
                .as_ref()
                .map(|place| place.level.clone().unwrap_or(Level::Cgroup)),
        };
        non_empty(place?.workload)
    }

    pub fn workload_of(&self, process: &Process, cgroup: Option<&str>) -> Option<Workload> {
        let mut workload = self.place(cgroup.unwrap_or_default()).workload;
        for platform in self.all.iter() {
            platform.read_process(process, &mut workload);
        }
        non_empty(workload)
    }

    pub fn advisors(&self) -> Vec<Advisor> {
        self.all.iter().map(|platform| platform.advisor()).collect()
    }

    pub fn diagnose(&self, incident: &mut Incident) {
        incident.diagnosis = Some(diagnosis::diagnose(incident, &self.advisors(), Vec::new()));
    }

    pub fn message_readers(&self) -> Vec<MessageReader> {
        self.all
            .iter()
            .flat_map(|platform| platform.message_readers())
            .collect()
    }

    /// For an incident from which other tenants have been removed.
    pub fn diagnose_again(&self, mut view: Incident) -> Incident {
        if !view.is_signal() {
            self.diagnose(&mut view);
        }
        view
    }
}

fn non_empty(workload: Workload) -> Option<Workload> {
    (workload != Workload::default()).then_some(workload)
}

/// What a platform can add on a machine where it runs.
#[cfg(target_os = "linux")]
mod live {
    use std::io;
    use std::path::PathBuf;
    use std::sync::Arc;
    use std::time::Duration;

    use anyhow::Result;

    use super::Platforms;
    use crate::delivery::{Sink, Status};
    use crate::event::KillerKind;
    use crate::host::Procfs;
    use crate::incident::{CmdlinePolicy, EndedCgroup, Exit, Incident, JobSummary, Kind, Process};
    use crate::inspector::Handler;
    use crate::watcher::{Subscriber, Thresholds};

    /// Each method's default is to know nothing.
    pub trait LivePlatform: Send + Sync {
        /// Which killer sent this signal, if it is sure to be one. A name proves nothing.
        fn killer(&self, _signal: &Incident) -> Option<KillerKind> {
            None
        }

        /// Whether the end of this cgroup is the end of something that gets a `summary` event.
        fn has_summary(&self, _cgroup: &str) -> bool {
            false
        }

        /// Whether the workload in this cgroup has asked that its memory not be read. The path may be
        /// from the root of a cgroup namespace.
        fn keeps_contents_private(&self, _cgroup: &str) -> bool {
            false
        }

        /// The incident as its tenant may know it, if log receivers route this platform's events to
        /// tenants. It is diagnosed afterwards.
        fn tenant_view(&self, _incident: &Incident) -> Option<Incident> {
            None
        }

        /// For the questions that its tracker asks the inspector.
        fn inspector_handlers(&self) -> Vec<Handler> {
            Vec::new()
        }

        fn tracker(&self, _procfs: &Procfs, _all: &Platforms) -> Option<Box<dyn Tracker>> {
            None
        }

        /// For `trace`: contacts what its flags ask for, and returns the sinks that tell its users.
        fn connect(&self, _agent: &Agent) -> Result<Vec<Box<dyn Sink>>> {
            Ok(Vec::new())
        }
    }

    /// What a platform knows of this machine while oomwhy runs. All times are uptimes.
    pub trait Tracker: Send {
        /// For `trace`, once no kill can be missed: starts to learn of workloads in the background.
        fn watch(&mut self) -> io::Result<()> {
            Ok(())
        }

        /// For what it learns from the cgroup watcher.
        fn subscriber(&self, _agent: &Agent) -> Option<Box<dyn Subscriber>> {
            None
        }

        /// Reads at once what may be deleted when the victim's workload ends. `add_to` comes later.
        fn read_ahead(&mut self, _incident: &Incident) {}

        /// Adds what it knows to an incident whose workloads have been named from their cgroups.
        fn add_to(&mut self, incident: &mut Incident);

        /// The same for processes outside of any incident, as far as their cgroups tell.
        fn name(&mut self, _processes: &mut [Process]) {}

        /// Keeps a signal that may be from its own memory killer, to find out. Returns any other.
        fn claim_signal(&mut self, signal: Incident, _now: Duration) -> Option<Incident> {
            Some(signal)
        }

        /// The kills and signals that claimed signals have turned out to be. `Duration::MAX` gives up.
        fn take_decided(&mut self, _now: Duration) -> Vec<Incident> {
            Vec::new()
        }

        /// The time of the oldest signal that it still keeps.
        fn undecided_since(&self) -> Option<Duration> {
            None
        }

        /// Returns false if a summary is lost for lack of room.
        fn cgroup_ended(&mut self, _cgroup: &EndedCgroup) -> bool {
            true
        }

        /// Something was lost that may have been a kill of any job that is running.
        fn kill_was_lost(&mut self) {}

        /// Only for an exit that `tells_of_its_jobs_need`.
        fn process_exited(&mut self, _exit: &Exit) {}

        /// What has ended, oldest first. Every kill before `complete_until` has been through `add_to`.
        fn take_summaries(&mut self, _complete_until: Duration) -> Vec<JobSummary> {
            Vec::new()
        }

        fn add_status(&self, _status: &mut Status) {}
    }

    /// What `trace` gives a platform to work with.
    pub struct Agent {
        pub platforms: Platforms,
        pub node: String,
        pub procfs: Procfs,
        pub policy: CmdlinePolicy,
        pub thresholds: Thresholds,
        pub history_folder: Option<PathBuf>,
        pub history_max_age: Duration,
        /// Sends an incident into the pipeline, from any thread and without waiting.
        pub post: Arc<dyn Fn(Incident) + Send + Sync>,
    }

    impl Platforms {
        /// Makes a kill of a signal that is sure to be from a killer.
        pub fn recognise_killer(&self, incident: &mut Incident) {
            if let Some(killer) = self
                .live
                .iter()
                .find_map(|platform| platform.killer(incident))
            {
                incident.kind = Kind::Kill(killer);
            }
        }

        pub fn has_summary(&self, cgroup: &str) -> bool {
            self.live
                .iter()
                .any(|platform| platform.has_summary(cgroup))
        }

        pub fn keeps_contents_private(&self, cgroup: &str) -> bool {
            (self.live.iter()).any(|platform| platform.keeps_contents_private(cgroup))
        }

        /// `None` if the incident is no tenant's.
        pub fn tenant_view(&self, incident: &Incident) -> Option<Incident> {
            let view = self
                .live
                .iter()
                .find_map(|platform| platform.tenant_view(incident))?;
            Some(self.diagnose_again(view))
        }

        /// Innermost first, so that a pod's labels can be added to the Ray worker that runs in it.
        pub fn trackers(&self, procfs: &Procfs) -> Vec<Box<dyn Tracker>> {
            let innermost_first = self.live.iter().rev();
            innermost_first
                .filter_map(|platform| platform.tracker(procfs, self))
                .collect()
        }

        pub fn inspector_handlers(&self) -> Vec<Handler> {
            (self.live.iter())
                .flat_map(|platform| platform.inspector_handlers())
                .collect()
        }

        pub fn connect(&self, agent: &Agent) -> Result<Vec<Box<dyn Sink>>> {
            let mut sinks = Vec::new();
            for platform in self.live.iter() {
                sinks.extend(platform.connect(agent)?);
            }
            Ok(sinks)
        }
    }
}

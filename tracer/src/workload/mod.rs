//! Says whose a process or a limit is.
//!
//! The cgroup path decides. A title is the process's own claim: it adds detail and never
//! overrides the path.

mod container;
mod kubernetes;
mod ray;
mod slurm;
mod systemd;

pub use self::slurm::{JobPath, leads_to_jobs};
use crate::event::{Constraint, Level, Workload};
use crate::incident::{Incident, Process};

/// Names the workload of every process, and the owner of the limit.
pub fn attribute(incident: &mut Incident) {
    for process in incident.processes_mut() {
        // An evicted pod's containers come named, and without a cgroup.
        if process.pod.is_none() {
            process.facts.workload = of_process(process);
        }
    }
    // A log that was cut may have only the limit's cgroup, and the victim ran inside that.
    if let Some(victim) = incident
        .victims
        .first_mut()
        .filter(|it| it.facts.cgroup.is_none() && it.pod.is_none())
    {
        victim.facts.workload = of_process_in(victim, incident.scope.cgroup.as_deref());
    }
    let scope = &mut incident.scope;
    let place = scope.cgroup.as_deref().map(Place::parse);
    scope.level = match scope.constraint {
        Some(Constraint::Global) => Some(Level::Node),
        Some(Constraint::Cpuset | Constraint::Mempolicy) => Some(Level::Numa),
        _ => place.as_ref().map(|place| place.level.clone()),
    };
    incident.workload = place.and_then(|place| non_empty(place.workload));
}

fn of_process(process: &Process) -> Option<Workload> {
    of_process_in(process, process.facts.cgroup.as_deref())
}

fn of_process_in(process: &Process, cgroup: Option<&str>) -> Option<Workload> {
    let mut place = cgroup.map(Place::parse);
    if let Some(job) = place.as_mut().and_then(|it| it.workload.slurm.as_mut()) {
        job.rank = slurm::rank(process, job);
    }
    non_empty(Workload {
        ray: ray::from_title(process),
        ..place.map(|place| place.workload).unwrap_or_default()
    })
}

fn non_empty(workload: Workload) -> Option<Workload> {
    (workload != Workload::default()).then_some(workload)
}

/// What a cgroup path says.
#[derive(Debug, PartialEq)]
pub struct Place {
    pub workload: Workload,
    /// Whose limit it is, if this cgroup has one.
    pub level: Level,
}

/// A layer that was found in a path, and the level if the path ends at it.
type Found<T> = (Option<T>, Option<Level>);

impl Place {
    pub fn parse(path: &str) -> Self {
        let names: Vec<_> = path.split('/').filter(|name| !name.is_empty()).collect();
        let (kubernetes, pod_level) = kubernetes::find(&names);
        let (container, container_level) = container::find(&names);
        let (slurm, slurm_level) = slurm::find(&names);
        // The units above a pod, a container or a job are plumbing, and not its owner's to change.
        let is_managed = kubernetes.is_some() || container.is_some() || slurm.is_some();
        let (systemd, unit_level) = if is_managed || pod_level.is_some() {
            (None, None)
        } else {
            systemd::find(&names)
        };
        let level = container_level.or(pod_level).or(slurm_level).or(unit_level);
        Self {
            workload: Workload {
                kubernetes,
                container,
                slurm,
                ray: None,
                systemd,
            },
            level: level.unwrap_or(Level::Cgroup),
        }
    }
}

fn is_hex(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Unlike `parse`, takes no sign.
fn number<T: std::str::FromStr>(text: &str) -> Option<T> {
    text.bytes()
        .all(|byte| byte.is_ascii_digit())
        .then(|| text.parse().ok())?
}

#[cfg(test)]
mod tests;

//! Which signals were kills for memory, and which of the others are worth an event.
//!
//! Any process can take any name, so a name alone never makes a killer.

mod scene;
mod signals;

use std::collections::VecDeque;
use std::time::Duration;

pub use self::scene::reconstruct;
use self::signals::Signals;
use crate::event::{KillerKind, Loss};
use crate::incident::{Incident, Kind, Process};
use crate::ray::{Registry, Report};

const DAEMONS: &[(&str, KillerKind)] = &[
    ("/system.slice/earlyoom.service", KillerKind::Earlyoom),
    (
        "/system.slice/systemd-oomd.service",
        KillerKind::SystemdOomd,
    ),
];
/// A killer signals a slow victim again, and goes from SIGTERM to SIGKILL.
const VICTIMS_REMEMBERED: usize = 4096;

/// Makes a kill of a signal from a daemon's own unit, which only root can join. Never waits.
pub fn recognise_daemon(incident: &mut Incident) {
    let cgroup = (incident.sender.as_ref()).and_then(|it| it.facts.cgroup.as_deref());
    if let Some((_, kind)) = DAEMONS.iter().find(|it| Some(it.0) == cgroup) {
        incident.kind = Kind::Kill(kind.clone());
    }
}

#[derive(Default)]
pub struct Triage {
    killed: VecDeque<(u32, Duration)>,
    signals: Signals,
}

impl Triage {
    /// What there is to report of an incident. One that no signal is behind passes as it is.
    pub fn sort(&mut self, mut incident: Incident, ray: &mut Registry) -> Vec<Incident> {
        if incident.victims.iter().all(|it| it.signalled.is_none()) {
            return vec![incident];
        }
        let is_news = |it: &Process| it.id().is_none_or(|id| !self.killed.contains(&id));
        incident.victims.retain(is_news);
        let mut sorted = take_ray_kills(&mut incident, ray);
        if incident.is_kill() {
            sorted.extend(Some(incident).filter(|it| !it.victims.is_empty()));
        } else {
            sorted.extend(self.signals.admit(incident));
        }
        for kill in sorted.iter().filter(|it| it.is_kill()) {
            self.killed
                .extend(kill.victims.iter().filter_map(Process::id));
        }
        self.killed
            .drain(..self.killed.len().saturating_sub(VICTIMS_REMEMBERED));
        sorted
    }

    pub fn take_loss(&mut self, now: Duration) -> Option<Loss> {
        self.signals.take_loss(now)
    }
}

/// Takes out the victims that raylet's log names as killed for memory: its other kills look the same.
fn take_ray_kills(signal: &mut Incident, ray: &mut Registry) -> Vec<Incident> {
    let is_raylet = |it: &&Process| it.facts.comm.as_deref() == Some("raylet");
    let raylet = signal.sender.as_ref().filter(is_raylet);
    let Some(raylet) = raylet.filter(|_| signal.victims.iter().any(is_descendant)) else {
        return Vec::new();
    };
    let Some(reports) = ray.reports_of(raylet) else {
        signal.kind = Kind::Signal {
            may_be_for_memory: true,
        };
        return Vec::new();
    };
    let newest_first = reports.iter().rev();
    let mut kills: Vec<_> = newest_first
        .filter_map(|it| take_named(signal, it, ray))
        .collect();
    kills.reverse();
    kills
}

fn is_descendant(victim: &Process) -> bool {
    victim.signalled.is_some_and(|it| it.by_ancestor)
}

fn take_named(signal: &mut Incident, report: &Report, ray: &Registry) -> Option<Incident> {
    let mut victims = Vec::new();
    for named in &report.victims {
        let ids = named.workload.as_ref().and_then(|it| it.ray.clone());
        let ids = ids.unwrap_or_default();
        let is_named = |it: &Process| {
            is_descendant(it) && it.facts.ns_pid == named.ns_pid && !ray.contradicts(it, &ids)
        };
        if let Some(index) = signal.victims.iter().position(is_named) {
            let victim = signal.victims.remove(index);
            ray.note(&victim, ids);
            victims.push(victim);
        }
    }
    // raylet signals a worker's whole process group.
    let pids: Vec<_> = victims.iter().map(|it| it.facts.pid).collect();
    victims.extend(
        signal
            .victims
            .extract_if(.., |it| pids.contains(&it.parent_pid)),
    );
    (!victims.is_empty()).then(|| {
        let mut kill = Incident::new(Kind::Kill(KillerKind::Ray), signal.source.clone());
        (kill.uptime, kill.victims) = (signal.uptime, victims);
        kill.threshold_bytes = report.threshold_bytes;
        (kill.scope.usage_bytes, kill.scope.limit_bytes) = report.usage.unzip();
        kill
    })
}

#[cfg(test)]
mod tests;

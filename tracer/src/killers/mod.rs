//! Which signals were kills for memory, and which of the others are worth an event.
//!
//! Any process can take any name, so a name alone never makes a killer.

mod monitor;
mod recent;
mod scene;
mod signals;

use std::time::Duration;

use self::monitor::Inquiry;
pub use self::recent::RecentVictims;
pub use self::scene::reconstruct;
use self::signals::Signals;
use crate::event::{KillerKind, Loss};
use crate::incident::{Incident, Kind};
use crate::ray::Registry;

const DAEMONS: &[(&str, KillerKind)] = &[
    ("/system.slice/earlyoom.service", KillerKind::Earlyoom),
    (
        "/system.slice/systemd-oomd.service",
        KillerKind::SystemdOomd,
    ),
];

/// Makes a kill of a signal from a daemon's own unit, which only root can join. Never waits.
pub fn recognise_daemon(incident: &mut Incident) {
    let cgroup = (incident.sender.as_ref()).and_then(|it| it.facts.cgroup.as_deref());
    if let Some((_, kind)) = DAEMONS.iter().find(|it| Some(it.0) == cgroup) {
        incident.kind = Kind::Kill(kind.clone());
    }
}

#[derive(Default)]
pub struct Triage {
    /// Few, since each has one of the threads that read workloads' files.
    inquiries: Vec<Inquiry>,
    killed: RecentVictims,
    signals: Signals,
}

impl Triage {
    /// What there is to report of an incident now. One that no signal is behind passes as it is.
    pub fn sort(&mut self, incident: Incident, ray: &mut Registry) -> Vec<Incident> {
        if incident.victims.iter().all(|it| it.signalled.is_none()) {
            return vec![incident];
        }
        if !monitor::may_have_sent(&incident) {
            return self.admit(incident);
        }
        self.inquiries.push(Inquiry::open(incident, ray));
        self.take_answered(Duration::ZERO, ray)
    }

    /// What had to wait for a raylet's log. `now` is the uptime, or `Duration::MAX` to give up.
    pub fn take_answered(&mut self, now: Duration, ray: &Registry) -> Vec<Incident> {
        let answered = self.inquiries.extract_if(.., |it| it.is_over(now));
        let found: Vec<_> = answered.flat_map(|it| it.conclude(ray)).collect();
        found.into_iter().flat_map(|it| self.admit(it)).collect()
    }

    fn admit(&mut self, mut incident: Incident) -> Vec<Incident> {
        self.killed.sift(&mut incident);
        if incident.is_signal() || incident.victims.is_empty() {
            return self.signals.admit(incident);
        }
        vec![incident]
    }

    pub fn take_loss(&mut self, now: Duration) -> Option<Loss> {
        self.signals.take_loss(now)
    }
}

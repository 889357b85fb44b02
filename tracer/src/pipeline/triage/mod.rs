//! Which signals were kills for memory, and which of the others are worth an event.

mod recent;
mod signals;

use std::time::Duration;

use self::recent::RecentVictims;
use self::signals::Signals;
use crate::event::Loss;
use crate::incident::Incident;
use crate::platforms::{Platforms, Tracker};

pub struct Triage {
    killed: RecentVictims,
    signals: Signals,
}

impl Triage {
    pub fn new(platforms: Platforms) -> Self {
        Self {
            killed: RecentVictims::default(),
            signals: Signals::new(platforms),
        }
    }

    /// What there is to report of an incident now. One that no signal is behind passes as it is.
    pub fn sort(
        &mut self,
        incident: Incident,
        trackers: &mut [Box<dyn Tracker>],
        now: Duration,
    ) -> Vec<Incident> {
        if incident
            .victims
            .iter()
            .all(|victim| victim.signalled.is_none())
        {
            return vec![incident];
        }
        let unclaimed = (trackers.iter_mut()).try_fold(incident, |signal, tracker| {
            tracker.claim_signal(signal, now)
        });
        match unclaimed {
            Some(incident) => self.admit(incident),
            None => self.take_decided(trackers, now),
        }
    }

    /// What had to wait for a killer's log. `now` is the uptime, or `Duration::MAX` to give up.
    pub fn take_decided(
        &mut self,
        trackers: &mut [Box<dyn Tracker>],
        now: Duration,
    ) -> Vec<Incident> {
        let decided = trackers
            .iter_mut()
            .flat_map(|tracker| tracker.take_decided(now));
        decided.flat_map(|incident| self.admit(incident)).collect()
    }

    fn admit(&mut self, mut incident: Incident) -> Vec<Incident> {
        self.killed.drop_repeats(&mut incident);
        if incident.is_signal() || incident.victims.is_empty() {
            return self.signals.admit(incident);
        }
        vec![incident]
    }

    pub fn take_loss(&mut self, now: Duration) -> Option<Loss> {
        self.signals.take_loss(now)
    }
}

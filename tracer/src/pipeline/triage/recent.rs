//! A killer signals a slow victim again, and goes from SIGTERM to SIGKILL. That is one kill.

use std::collections::VecDeque;
use std::time::Duration;

use crate::incident::{Incident, Process};

const MAX_VICTIMS: usize = 4096;
/// A process that has lived this long since its last signal has survived it.
const REMEMBERED: Duration = Duration::from_mins(1);

/// Each victim's id, and when it was signalled. Oldest first.
#[derive(Default)]
pub struct RecentVictims(VecDeque<((u32, Duration), Duration)>);

impl RecentVictims {
    /// Leaves the incident only the victims that have not been reported as killed.
    pub fn drop_repeats(&mut self, incident: &mut Incident) {
        let now = incident.uptime.unwrap_or_default();
        self.0
            .retain(|&(_, signalled)| now.saturating_sub(signalled) < REMEMBERED);
        let ids = incident
            .victims
            .iter()
            .filter(|victim| victim.signalled.is_some())
            .filter_map(Process::id);
        let killed: Vec<_> = ids.filter(|_| incident.is_kill()).collect();
        incident.victims.retain(|victim| {
            victim.signalled.is_none() || self.0.iter().all(|&(id, _)| Some(id) != victim.id())
        });
        self.0.extend(killed.into_iter().map(|id| (id, now)));
        self.0.drain(..self.0.len().saturating_sub(MAX_VICTIMS));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::event::{KillerKind, Source};
    use crate::incident::{Kind, Signalled};

    #[test]
    fn a_survivor_can_be_killed_again() {
        let mut recent = RecentVictims::default();
        let news = [0, 50, 100, 200].map(|seconds| {
            let mut kill = Incident::new(Kind::Kill(KillerKind::Earlyoom), Source::Ebpf);
            kill.uptime = Some(Duration::from_secs(seconds));
            let mut victim = Process {
                started: Some(Duration::ZERO),
                signalled: Some(Signalled {
                    with_sigkill: false,
                    by_ancestor: false,
                    without_a_call: false,
                }),
                ..Process::default()
            };
            victim.facts.pid = Some(7);
            kill.victims.push(victim);
            recent.drop_repeats(&mut kill);
            kill.victims.len()
        });
        assert_eq!(news, [1, 0, 0, 1]);
    }
}

//! Victims that were killed and have not exited, such as one that waits for a dead file server.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use crate::event::Source;
use crate::host::Procfs;
use crate::incident::{Incident, Kind, Process};

/// In a storm of kills, only as many victims as fit in this are followed up at a time.
const MAX_BYTES: usize = 2 << 20;
/// What one kill may take of that.
const MAX_KILL_BYTES: usize = MAX_BYTES / 8;

/// Recent kills whose victims were still there when they were reported.
#[derive(Clone, Default)]
pub struct Aftermath(Arc<Mutex<VecDeque<Incident>>>);

fn is_still_there(procfs: &Procfs, victim: &Process) -> bool {
    procfs.stat_of(victim).is_some_and(|stat| !stat.has_exited)
}

impl Aftermath {
    pub fn follow_up(&self, procfs: &Procfs, kill: &Incident) {
        let mut bytes = 0;
        let mut victims: Vec<_> = kill
            .victims
            .iter()
            // A process may take its time over SIGTERM.
            .filter(|victim| victim.signalled.is_none_or(|signal| signal.with_sigkill))
            .filter(|victim| is_still_there(procfs, victim))
            .take_while(|victim| {
                bytes += victim.bytes();
                bytes <= MAX_KILL_BYTES
            })
            .cloned()
            .collect();
        victims.shrink_to_fit();
        let mut kills = self.0.lock();
        if !victims.is_empty() && kills.iter().map(Incident::bytes).sum::<usize>() < MAX_BYTES {
            kills.push_back(Incident {
                uptime: kill.uptime,
                scope: kill.scope.clone(),
                victims,
                ..Incident::new(kill.kind.clone(), Source::Sampler)
            });
        }
    }

    /// A warning for each kill that is `patience` old and has a victim left.
    pub fn overdue(&self, procfs: &Procfs, now: Duration, patience: Duration) -> Vec<Incident> {
        let since = |kill: &Incident| now.saturating_sub(kill.uptime.unwrap_or(now));
        let mut kills = self.0.lock();
        let mut due: Vec<_> =
            std::iter::from_fn(|| kills.pop_front_if(|kill| since(kill) >= patience)).collect();
        drop(kills);
        due.retain_mut(|incident| {
            incident.kind = Kind::StuckVictim {
                since_kill: since(incident),
            };
            incident.uptime = Some(now);
            incident.scope.usage_bytes = None;
            incident
                .victims
                .retain(|victim| is_still_there(procfs, victim));
            !incident.victims.is_empty()
        });
        due
    }
}

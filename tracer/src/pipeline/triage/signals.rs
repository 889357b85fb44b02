//! SIGKILLs in pods and jobs, one event for each container or step, within a rate limit.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use crate::event::{Loss, Lost, WorkloadKey};
use crate::incident::{Incident, Process};
use crate::platforms::Platforms;
use crate::rate_limit::RateLimit;

/// So that one pod or job can't use up the node's.
const PER_WORKLOAD: RateLimit = RateLimit::new(10, Duration::from_secs(6));
const PER_NODE: RateLimit = RateLimit::new(200, Duration::from_millis(500));
/// Or the losses would flood the history in place of the signals.
const LOSS_INTERVAL: Duration = Duration::from_mins(1);

pub struct Signals {
    platforms: Platforms,
    node: RateLimit,
    /// Only those that are not full, which the node's own keeps few.
    workloads: HashMap<WorkloadKey, RateLimit>,
    dropped: u64,
    next_loss: Duration,
}

impl Signals {
    pub fn new(platforms: Platforms) -> Self {
        Self {
            platforms,
            node: PER_NODE,
            workloads: HashMap::new(),
            dropped: 0,
            next_loss: Duration::ZERO,
        }
    }

    pub fn admit(&mut self, mut signal: Incident) -> Vec<Incident> {
        let mut by_place = BTreeMap::<_, Vec<Process>>::new();
        for victim in std::mem::take(&mut signal.victims) {
            let had_sigkill = victim
                .signalled
                .is_some_and(|signalled| signalled.with_sigkill);
            if let Some(place) = place(&victim, &self.platforms).filter(|_| had_sigkill) {
                by_place.entry(place).or_default().push(victim);
            }
        }
        let now = signal.uptime.unwrap_or_default();
        self.workloads.retain(|_, limit| !limit.is_full(now));
        let mut admitted = Vec::new();
        for ((workload, _), victims) in by_place {
            if self.node.has_room(now)
                && self
                    .workloads
                    .entry(workload)
                    .or_insert(PER_WORKLOAD)
                    .take(now)
            {
                self.node.take(now);
                admitted.push(Incident {
                    victims,
                    ..signal.clone()
                });
            } else {
                self.dropped += victims.len() as u64;
            }
        }
        admitted
    }

    pub fn take_loss(&mut self, now: Duration) -> Option<Loss> {
        (self.dropped > 0 && now >= self.next_loss).then(|| {
            self.next_loss = now.saturating_add(LOSS_INTERVAL);
            Loss {
                what: Lost::Signals,
                count: std::mem::take(&mut self.dropped),
            }
        })
    }
}

/// Its job or pod, and its step or container. Elsewhere, a SIGKILL is no event.
fn place(victim: &Process, platforms: &Platforms) -> Option<(WorkloadKey, Option<String>)> {
    let workload = platforms.place(victim.facts.cgroup.as_ref()?).workload;
    let key = workload.key()?;
    let part = match (workload.slurm, workload.kubernetes) {
        (Some(job), _) => job.step,
        (None, Some(_)) => workload.container.map(|container| container.id),
        (None, None) => return None,
    };
    Some((key, part))
}

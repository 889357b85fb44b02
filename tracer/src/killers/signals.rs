//! SIGKILLs in pods and jobs, one event for each container or step, within a rate limit.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use crate::budget::Budget;
use crate::event::{Loss, Lost};
use crate::incident::{Incident, Process};
use crate::workload::Place;

/// So that one pod or job can't use up the node's.
const PER_OWNER: Budget = Budget::new(10, Duration::from_secs(6));
const PER_NODE: Budget = Budget::new(200, Duration::from_millis(500));
/// Or the losses would flood the history in place of the signals.
const LOSS_INTERVAL: Duration = Duration::from_mins(1);

pub struct Signals {
    node: Budget,
    /// Only those that are not full, which the node's own keeps few.
    owners: HashMap<String, Budget>,
    dropped: u64,
    next_loss: Duration,
}

impl Default for Signals {
    fn default() -> Self {
        Self {
            node: PER_NODE,
            owners: HashMap::new(),
            dropped: 0,
            next_loss: Duration::ZERO,
        }
    }
}

impl Signals {
    pub fn admit(&mut self, mut signal: Incident) -> Vec<Incident> {
        let mut by_place = BTreeMap::<_, Vec<Process>>::new();
        for victim in std::mem::take(&mut signal.victims) {
            let had_sigkill = victim.signalled.is_some_and(|it| it.with_sigkill);
            if let Some(place) = place(&victim).filter(|_| had_sigkill) {
                by_place.entry(place).or_default().push(victim);
            }
        }
        let now = signal.uptime.unwrap_or_default();
        self.owners.retain(|_, budget| !budget.is_full(now));
        let mut admitted = Vec::new();
        for ((owner, _), victims) in by_place {
            if self.node.has_room(now) && self.owners.entry(owner).or_insert(PER_OWNER).take(now) {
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

/// Its job or pod, and its step or container.
fn place(victim: &Process) -> Option<(String, Option<String>)> {
    let workload = Place::parse(victim.facts.cgroup.as_ref()?).workload;
    match (workload.slurm, workload.kubernetes) {
        (Some(job), _) => Some((job.sluid.or(job.job_id.map(|it| it.to_string()))?, job.step)),
        (None, pod) => Some((pod?.pod_uid, workload.container.map(|it| it.id))),
    }
}

//! What one tenant may know of an incident.

use super::{Incident, Process};
use crate::event;

/// The name of the one consumer that stands for all other tenants' processes.
pub const ANOTHER_WORKLOAD: &str = "another workload";

impl Incident {
    /// A copy without the processes that are not `own`, and without its diagnosis, which may name
    /// them: diagnose it again. Their memory stays, as one nameless consumer.
    pub fn as_seen_by(&self, is_own: impl Fn(&Process) -> bool) -> Self {
        let mut seen = self.clone();
        seen.diagnosis = None;
        seen.victims.retain(&is_own);
        seen.trigger = seen.trigger.filter(&is_own);
        // The scheduler, the runtime or the tenant's own login may be named, but no more than that.
        let owner = seen.victims.first().and_then(|it| it.facts.uid);
        seen.sender = seen.sender.and_then(|mut sender| {
            if is_own(&sender) {
                return Some(sender);
            }
            sender.command_line = None;
            let is_known = [Some(0), owner].contains(&sender.facts.uid);
            (is_known && !is_contained(&sender)).then_some(sender)
        });
        let others: Vec<_> = seen.consumers.extract_if(.., |it| !is_own(it)).collect();
        if !others.is_empty() {
            let sum = |part: fn(&event::Process) -> Option<u64>| {
                others
                    .iter()
                    .filter_map(|it| part(&it.facts))
                    .reduce(u64::saturating_add)
            };
            let facts = event::Process {
                comm: Some(ANOTHER_WORKLOAD.into()),
                anon_rss_bytes: sum(|it| it.anon_rss_bytes),
                rss_bytes: sum(|it| it.rss_bytes),
                ..event::Process::default()
            };
            seen.consumers.push(facts.into());
            seen.sort_consumers();
        }
        seen
    }
}

/// In a container, a uid says nothing of whose a process is.
fn is_contained(process: &Process) -> bool {
    let workload = process.facts.workload.as_ref();
    workload.is_some_and(|it| it.kubernetes.is_some() || it.container.is_some())
}

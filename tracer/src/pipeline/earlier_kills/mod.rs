//! The recent kills of each workload, so that a diagnosis can say whether a higher limit helped.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use lru::LruCache;
use parking_lot::Mutex;

use crate::event::{self, Constraint, Kill, Level, RecurringKey, Scope, Workload};
use crate::fingerprint::fingerprint;
use crate::incident::{EarlierKill, EarlierKills, Incident, Kind, QuotaKey, script_among};

/// A leak that takes days to fill one limit takes longer to fill the next.
pub const REMEMBERED_FOR: Duration = Duration::from_hours(14 * 24);
const MAX_WORKLOADS: usize = 1024;
/// Kills at this many of a workload's latest limits are kept.
const LIMITS_KEPT: usize = 4;

/// By a hash of what recurs, so that an entry's size does not depend on any name. Clones share it.
#[derive(Clone)]
pub struct KillsByWorkload(Arc<Mutex<LruCache<u64, Kills>>>);

struct Kills {
    tenant: QuotaKey,
    count: u32,
    first: Timestamp,
    /// The latest kill at each limit, newest first.
    at_limits: Vec<(Timestamp, EarlierKill)>,
}

/// What is kept of a kill. It is made the same way from a live one and from one in the history.
struct KillRecord {
    key: u64,
    tenant: QuotaKey,
    time: Timestamp,
    kill: EarlierKill,
}

impl Default for KillsByWorkload {
    fn default() -> Self {
        Self(Arc::new(Mutex::new(LruCache::unbounded())))
    }
}

impl KillsByWorkload {
    /// Tells a kill of those before it, and remembers it.
    pub fn add_to(&self, incident: &mut Incident) -> Option<()> {
        let victim = incident.victims.first();
        let largest = incident.consumers.first().or(victim);
        let death = KillRecord::new(
            incident
                .origin
                .time
                .filter(|_| matches!(incident.kind, Kind::Kill(_)))?,
            &incident.scope,
            victim.map(|process| &process.facts),
            largest.map(|process| (&process.facts, process.script())),
        )?;
        incident.background.earlier_kills = self.remember(&death, 1);
        Some(())
    }

    /// Takes a kill from before the agent started. They may come in any order.
    pub fn recall(&self, time: Timestamp, kill: &Kill) -> Option<()> {
        let (situation, victim) = (&kill.situation, kill.victims.first());
        let largest = situation.top_consumers.first().or(victim).map(|process| {
            let arguments = process.cmdline.iter().flat_map(event::Arguments::iter);
            (process, script_among(arguments))
        });
        let death = KillRecord::new(time, &situation.scope, victim, largest)?;
        let count = situation.occurrences().try_into().unwrap_or(u32::MAX);
        if kill.killer.forced.is_none() {
            self.remember(&death, count);
        }
        Some(())
    }

    /// Returns what was known before.
    fn remember(&self, death: &KillRecord, count: u32) -> Option<EarlierKills> {
        let mut all = self.0.lock();
        let since = |time| Duration::try_from(death.time.duration_since(time)).unwrap_or_default();
        let is_recent = |kills: &Kills| {
            kills
                .at_limits
                .iter()
                .any(|it| since(it.0) < REMEMBERED_FOR)
        };
        let mut kills = all.pop(&death.key).filter(is_recent).unwrap_or(Kills {
            tenant: death.tenant,
            count: 0,
            first: death.time,
            at_limits: Vec::new(),
        });
        let limit = death.kill.limit_bytes;
        let mut at_limits = kills.at_limits.iter().map(|&(_, kill)| kill);
        let earlier = (kills.count > 0).then(|| EarlierKills {
            count: kills.count,
            since_first: since(kills.first),
            before_raise: (at_limits.find(|kill| kill.limit_bytes != limit))
                .filter(|kill| kill.limit_bytes < limit),
        });

        (kills.count, kills.first) = (
            kills.count.saturating_add(count),
            kills.first.min(death.time),
        );
        kills.at_limits.insert(0, (death.time, death.kill));
        kills
            .at_limits
            .sort_by_key(|&(time, _)| std::cmp::Reverse(time));
        let mut seen = Vec::new();
        kills.at_limits.retain(|(_, kill)| {
            let is_new = seen.len() < LIMITS_KEPT && !seen.contains(&kill.limit_bytes);
            seen.extend(is_new.then_some(kill.limit_bytes));
            is_new
        });
        all.put(death.key, kills);
        if all.len() > MAX_WORKLOADS {
            make_room(&mut all);
        }
        earlier
    }
}

/// The tenant with the most workloads gives up its oldest, so none can push out another's.
fn make_room(all: &mut LruCache<u64, Kills>) -> Option<Kills> {
    let mut by_tenant = HashMap::<QuotaKey, usize>::new();
    for (_, kills) in all.iter() {
        *by_tenant.entry(kills.tenant).or_default() += 1;
    }
    // The newest come first, and of several that are equal the last is taken.
    let (&oldest, _) = all
        .iter()
        .max_by_key(|(_, kills)| by_tenant.get(&kills.tenant))?;
    all.pop(&oldest)
}

impl KillRecord {
    /// `largest` is the largest process, with the script that it ran.
    fn new(
        time: Timestamp,
        scope: &Scope,
        victim: Option<&event::Process>,
        largest: Option<(&event::Process, Option<&str>)>,
    ) -> Option<Self> {
        // When a node is full, the victim's own limit and past say nothing.
        if scope.constraint != Some(Constraint::Memcg) || scope.level == Some(Level::AllPods) {
            return None;
        }
        let (path, level) = (scope.cgroup.as_deref()?, scope.level.as_ref()?);
        let mut workload = victim
            .and_then(|it| it.workload.clone())
            .unwrap_or_default();
        if let Some(pod) = &mut workload.kubernetes {
            pod.container.clone_from(&scope.container);
        }
        let key = match (workload.recurring_key(), level) {
            // A unit keeps its path, and a slice or a plain cgroup has nothing else to go by.
            (None, _) | (_, Level::Unit | Level::Cgroup) => fingerprint(&path),
            // Jobs that run different programs can have one name, such as `wrap`.
            (Some(key @ RecurringKey::SlurmJobs { .. }), _) => {
                let program = largest.map(|(process, script)| (&process.comm, script));
                fingerprint(&(key, level, program))
            }
            (Some(key), _) => fingerprint(&key),
        };
        Some(Self {
            key,
            tenant: tenant(&workload, path),
            time,
            kill: EarlierKill {
                limit_bytes: scope.limit_bytes?,
                lifetime: largest.and_then(|(it, _)| it.age_ms.map(Duration::from_millis)),
            },
        })
    }
}

/// A user, a namespace or a container engine can make any number of workloads.
fn tenant(workload: &Workload, path: &str) -> QuotaKey {
    let user = workload.slurm.as_ref().and_then(|job| job.uid);
    let namespace = (workload.kubernetes.as_ref()).and_then(|pod| pod.namespace.as_ref());
    let engine = workload.container.as_ref().filter(|it| it.name.is_some());
    match (user, namespace, engine.map(|container| container.owner_uid)) {
        (None, None, None) => QuotaKey::of_cgroup(path),
        named => QuotaKey::of(&named),
    }
}

#[cfg(test)]
mod tests;

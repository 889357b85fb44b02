//! The recent kills of each workload, so that a diagnosis can say whether a higher limit helped.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use crate::event::{Constraint, Level, Workload};
use crate::incident::{EarlierKill, EarlierKills, Incident, Kind, Share};

/// A leak that takes days to fill one limit takes longer to fill the next.
const REMEMBERED_FOR: Duration = Duration::from_hours(14 * 24);
const MAX_WORKLOADS: usize = 1024;
/// Kills at this many of a workload's latest limits are kept.
const LIMITS_KEPT: usize = 4;

/// By a hash of the workload, so that an entry's size does not depend on any name.
#[derive(Default)]
pub struct KillsByWorkload(HashMap<Share, Kills>);

struct Kills {
    count: u32,
    first: Duration,
    last: Duration,
    /// The latest at each limit, oldest first.
    at_limits: VecDeque<EarlierKill>,
}

impl KillsByWorkload {
    /// Tells a kill of those before it, and remembers it.
    pub fn add_to(&mut self, incident: &mut Incident) -> Option<()> {
        let scope = &incident.scope;
        // When a node is full, the victim's own limit and past say nothing.
        let is_own_limit =
            scope.constraint == Some(Constraint::Memcg) && scope.level != Some(Level::AllPods);
        if !matches!(incident.kind, Kind::Kill(_)) || !is_own_limit {
            return None;
        }
        let (now, limit_bytes) = (incident.uptime?, scope.limit_bytes?);
        // A plain cgroup within a unit has the unit's name, and so have its neighbours.
        let owner = incident
            .workload
            .as_ref()
            .filter(|_| scope.level != Some(Level::Cgroup));
        let key = match owner.and_then(Workload::key) {
            // A pod's containers, and a job and its steps, each have a limit of their own.
            Some(key) => Share::of(&(
                key,
                &scope.container,
                scope.level.as_ref().map(Level::as_str),
            )),
            None => Share::of(scope.cgroup.as_ref()?),
        };
        self.make_room(key, now);
        let kills = self.0.entry(key).or_insert(Kills {
            count: 0,
            first: now,
            last: now,
            at_limits: VecDeque::new(),
        });

        let others = kills.at_limits.iter().rev();
        let mut others = others.filter(|kill| kill.limit_bytes != limit_bytes);
        incident.background.earlier_kills = (kills.count > 0).then(|| EarlierKills {
            count: kills.count,
            since_first: now.saturating_sub(kills.first),
            before_raise: others
                .next()
                .filter(|kill| kill.limit_bytes < limit_bytes)
                .copied(),
        });

        (kills.count, kills.last) = (kills.count.saturating_add(1), now);
        kills
            .at_limits
            .retain(|kill| kill.limit_bytes != limit_bytes);
        if kills.at_limits.len() == LIMITS_KEPT {
            kills.at_limits.pop_front();
        }
        let largest = incident.consumers.first().or(incident.victims.first());
        kills.at_limits.push_back(EarlierKill {
            limit_bytes,
            lifetime: largest.and_then(|process| process.facts.age_ms.map(Duration::from_millis)),
        });
        Some(())
    }

    fn make_room(&mut self, key: Share, now: Duration) {
        self.0
            .retain(|_, kills| now.saturating_sub(kills.last) < REMEMBERED_FOR);
        if self.0.len() >= MAX_WORKLOADS && !self.0.contains_key(&key) {
            let oldest = self.0.iter().min_by_key(|(_, kills)| kills.last);
            if let Some((&oldest, _)) = oldest {
                self.0.remove(&oldest);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::event::{KillerKind, Source};

    fn kill(
        memory: &mut KillsByWorkload,
        cgroup: &str,
        hour: u64,
        limit: u64,
    ) -> Option<EarlierKills> {
        let mut incident = Incident::new(Kind::Kill(KillerKind::Kernel), Source::Ebpf);
        incident.uptime = Some(Duration::from_hours(hour));
        let scope = &mut incident.scope;
        (scope.constraint, scope.limit_bytes) = (Some(Constraint::Memcg), Some(limit));
        scope.cgroup = Some(cgroup.into());
        memory.add_to(&mut incident);
        incident.background.earlier_kills
    }

    #[test]
    fn a_raise_is_remembered_through_a_crash_loop() {
        let memory = &mut KillsByWorkload::default();
        assert_eq!(kill(memory, "/a", 0, 100), None);
        assert_eq!(kill(memory, "/b", 1, 50), None);
        assert_eq!(kill(memory, "/a", 1, 100).unwrap().before_raise, None);
        for hour in 2..9 {
            let earlier = kill(memory, "/a", hour, 200).unwrap();
            assert_eq!(u64::from(earlier.count), hour);
            assert_eq!(earlier.since_first, Duration::from_hours(hour));
            assert_eq!(earlier.before_raise.unwrap().limit_bytes, 100);
        }
        assert_eq!(kill(memory, "/a", 9, 150).unwrap().before_raise, None);
        assert_eq!(kill(memory, "/a", 1000, 300), None);
    }

    #[test]
    fn many_workloads_push_out_the_oldest() {
        let memory = &mut KillsByWorkload::default();
        kill(memory, "/old", 0, 100);
        for number in 0..MAX_WORKLOADS {
            kill(memory, &format!("/{number}"), 1, 100);
        }
        assert_eq!(memory.0.len(), MAX_WORKLOADS);
        assert_eq!(kill(memory, "/old", 2, 100), None);
    }
}

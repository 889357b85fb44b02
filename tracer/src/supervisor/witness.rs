//! What can be learned about one command while it runs.

use std::time::Duration;

use crate::agent::Explainer;
use crate::event::{Constraint, Event, KillerKind, Scope, Source, Summary};
use crate::host::{self, Cgroup, Hierarchy, Host, Meter};
use crate::incident::{Incident, Kind, Process};
use crate::sampler::{Scribe, Subject};

/// Samples start this close together, and grow as far apart as the second.
const INTERVALS: (Duration, Duration) = (Duration::from_millis(10), Duration::from_millis(500));

/// Where the command runs.
pub struct Site {
    pub subject: Subject,
    /// The nearest cgroup with a limit, which may hold other processes too.
    pub limited: Option<Cgroup>,
    /// The cgroup in which the kernel counts the command's kills.
    pub counted: Option<Cgroup>,
    pub hierarchy: Option<Hierarchy>,
}

impl Site {
    pub fn oom_kills(&self) -> Option<u64> {
        self.counted.as_ref()?.oom_kills()
    }

    fn scope(&self) -> Scope {
        let Some(cgroup) = &self.limited else {
            return Scope::default();
        };
        Scope {
            constraint: Some(Constraint::Memcg),
            cgroup: self.hierarchy.as_ref().and_then(|it| it.host_path(cgroup)),
            limit_bytes: cgroup.limits().max,
            ..Scope::default()
        }
    }
}

pub struct Witness<'a> {
    host: &'a Host,
    pub explainer: Explainer,
    pub site: Site,
    scope: Scope,
    /// The command's own process, as last seen.
    command: Option<Process>,
    /// The command's cgroup or processes, and the limited cgroup if that is another.
    scribes: Vec<(Subject, Meter, Scribe)>,
    started: Duration,
    pub next_sample: Duration,
    peak_working_set: Option<u64>,
    limit_hits_before: Option<u64>,
}

impl<'a> Witness<'a> {
    pub fn new(host: &'a Host, explainer: Explainer, site: Site) -> Self {
        let limited = site
            .limited
            .clone()
            .map(Subject::Cgroup)
            .filter(|it| it.id() != site.subject.id());
        let subjects = [Some(site.subject.clone()), limited].into_iter().flatten();
        Self {
            host,
            explainer,
            scope: site.scope(),
            command: None,
            scribes: subjects
                .map(|it| (it, Meter::default(), Scribe::default()))
                .collect(),
            started: host::uptime(),
            next_sample: Duration::ZERO,
            peak_working_set: None,
            limit_hits_before: site.limited.as_ref().and_then(Cgroup::limit_hits),
            site,
        }
    }

    pub fn sample(&mut self, pid: u32) {
        let (procfs, now) = (&self.host.procfs, host::uptime());
        if now < self.next_sample {
            return;
        }
        if let Some(mut command) = procfs.process(pid, now) {
            command.facts.age_ms = None;
            self.command = Some(command);
        }
        let node = procfs.node_memory().map(|it| it.total);
        let limit = self.scope.limit_bytes.or(node).unwrap_or(u64::MAX);
        for (subject, meter, scribe) in &mut self.scribes {
            if let Some((reading, _)) = subject.read(procfs, meter) {
                scribe.write(subject, &reading, limit, procfs, &self.explainer.history);
                if subject.id() == self.site.subject.id() {
                    self.peak_working_set = self.peak_working_set.max(Some(reading.working_set));
                }
            }
        }
        self.next_sample = host::uptime()
            + (now.saturating_sub(self.started) / 20).clamp(INTERVALS.0, INTERVALS.1);
    }

    /// The kill of the command itself, when all that is known is that it died of SIGKILL while
    /// the kernel counted a kill in its cgroup.
    pub fn inferred_kill(&mut self, pid: u32, ended: Duration) -> Event {
        let mut victim = self.command.take().unwrap_or_default();
        victim.facts = crate::event::Process {
            pid: Some(pid),
            comm: victim.facts.comm,
            uid: victim.facts.uid,
            cgroup: self
                .site
                .hierarchy
                .as_ref()
                .zip(self.site.counted.as_ref())
                .and_then(|(it, cgroup)| it.host_path(cgroup)),
            age_ms: ended
                .saturating_sub(self.started)
                .as_millis()
                .try_into()
                .ok(),
            ..Default::default()
        };
        let mut incident = Incident::new(Kind::Kill(KillerKind::Kernel), Source::Sampler);
        incident.uptime = Some(ended);
        incident.victims.push(victim);
        // The count of kills also rises when the whole node runs out.
        if let Some(cgroup) = self
            .site
            .limited
            .as_ref()
            .filter(|it| it.limit_hits() > self.limit_hits_before)
        {
            incident.scope = self.scope.clone();
            incident.cgroup_id = Some(cgroup.id);
            incident
                .timeline
                .extend(self.scope.limit_bytes.map(crate::event::Point::at_kill));
        }
        self.explainer.explain(&mut incident)
    }

    pub fn summary(&self, ended: Duration) -> Summary {
        let mut incident = Incident::new(Kind::NearLimit, Source::Sampler);
        incident.scope = self.scope.clone();
        crate::workload::attribute(&mut incident);
        Summary {
            scope: incident.scope,
            workload: incident.workload,
            peak_working_set_bytes: self.peak_working_set,
            duration_ms: ended
                .saturating_sub(self.started)
                .as_millis()
                .try_into()
                .ok(),
            timeline: self.explainer.history.with(self.site.subject.id(), |past| {
                past.series.points(ended).collect()
            }),
            ..Summary::default()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::incident::CmdlinePolicy;

    #[test]
    fn a_command_that_proc_hides_is_not_polled_without_pause() {
        let (host, hidden) = (Host::new(None), u32::MAX);
        let site = Site {
            subject: Subject::Family(hidden),
            limited: None,
            counted: None,
            hierarchy: None,
        };
        let mut witness = Witness::new(
            &host,
            Explainer::new(host.clone(), CmdlinePolicy::None),
            site,
        );
        witness.sample(hidden);
        assert!(witness.next_sample > witness.started);
    }
}

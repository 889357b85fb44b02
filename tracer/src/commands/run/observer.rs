//! What can be learned about one command while it runs.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::Duration;

use crate::event::{Constraint, KillerKind, Scope, Source, Summary, WarningKind};
use crate::format::millis;
use crate::host::{self, Cgroup, Hierarchy, Host};
use crate::incident::{Incident, Kind, Process, Refusal, Refused};
use crate::platforms::Platforms;
use crate::sources::contents::CommandWatch;
use crate::sources::sampler::{SampleWriter, Samples};
use crate::watcher::{Gauge, Subject};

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
    pub fn oom_kills_since(&self, before: Option<u64>) -> Option<u64> {
        Some(self.counted.as_ref()?.oom_kills()?.saturating_sub(before?))
    }

    fn counted_path(&self) -> Option<String> {
        self.hierarchy.as_ref()?.host_path(self.counted.as_ref()?)
    }

    fn scope(&self) -> Scope {
        let Some(cgroup) = &self.limited else {
            return Scope::default();
        };
        Scope {
            constraint: Some(Constraint::Memcg),
            cgroup: self
                .hierarchy
                .as_ref()
                .and_then(|hierarchy| hierarchy.host_path(cgroup)),
            limit_bytes: cgroup.limits().max,
            ..Scope::default()
        }
    }
}

pub struct Observer<'a> {
    host: &'a Host,
    samples: Samples,
    contents: Option<CommandWatch>,
    shows_contents: bool,
    pub site: Site,
    scope: Scope,
    /// The command's own process, as last seen.
    command: Option<Process>,
    /// The command's cgroup or processes, and the limited cgroup if that is another.
    writers: Vec<(Subject, Option<Gauge>, SampleWriter)>,
    started: Duration,
    pub next_sample: Duration,
    pub peak_working_set: Option<u64>,
    limit_hits_before: Option<u64>,
}

impl<'a> Observer<'a> {
    pub fn new(
        host: &'a Host,
        samples: Samples,
        contents: Option<CommandWatch>,
        site: Site,
    ) -> Self {
        let limited = site
            .limited
            .clone()
            .map(Subject::Cgroup)
            .filter(|subject| subject.id() != site.subject.id());
        let subjects = [Some(site.subject.clone()), limited].into_iter().flatten();
        let gauge = |subject| match subject {
            Subject::Cgroup(it) => Some(Gauge::new(it.clone(), String::new(), it.limits(), true)),
            _ => None,
        };
        Self {
            host,
            samples,
            contents,
            shows_contents: true,
            scope: site.scope(),
            command: None,
            writers: subjects
                .map(|it| (it.clone(), gauge(it), SampleWriter::default()))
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
        let node = procfs.node_memory().map(|memory| memory.total);
        let limit = self.scope.limit_bytes.or(node).unwrap_or(u64::MAX);
        for (subject, gauge, writer) in &mut self.writers {
            let (reading, peak) = match gauge {
                Some(gauge) => (
                    gauge.read().then(|| gauge.reading().cloned()).flatten(),
                    gauge.peak.working_set,
                ),
                None => (Some(subject.read_processes(procfs)), 0),
            };
            let Some(reading) = reading else { continue };
            writer.write(subject, &reading, limit, procfs, &self.samples);
            if subject.id() == self.site.subject.id() {
                self.peak_working_set = self
                    .peak_working_set
                    .max(Some(peak.max(reading.working_set)));
                if let Some(contents) = &mut self.contents {
                    contents.observe(subject, reading.working_set, limit);
                }
            }
        }
        self.next_sample = host::uptime()
            + (now.saturating_sub(self.started) / 20).clamp(INTERVALS.0, INTERVALS.1);
    }

    /// The summary would repeat those of a warning.
    pub fn drop_contents(&mut self) {
        self.shows_contents = false;
    }

    /// What can be told without probes. `counted` is how many kills the kernel counted meanwhile.
    pub fn inferred_failure(
        &mut self,
        pid: u32,
        status: ExitStatus,
        counted: Option<u64>,
        ended: Duration,
    ) -> Option<Incident> {
        if counted > Some(0) && status.signal() == Some(libc::SIGKILL) {
            return Some(self.inferred_kill(pid, ended));
        }
        self.inferred_shm_full(status, ended)
    }

    /// The kill of the command itself, when all that is known is that it died of SIGKILL while
    /// the kernel counted a kill in its cgroup.
    fn inferred_kill(&mut self, pid: u32, ended: Duration) -> Incident {
        let mut victim = self.command.take().unwrap_or_default();
        victim.facts = crate::event::Process {
            pid: Some(pid),
            comm: victim.facts.comm,
            uid: victim.facts.uid,
            cgroup: self.site.counted_path(),
            age_ms: Some(millis(ended.saturating_sub(self.started))),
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
            .filter(|cgroup| cgroup.limit_hits() > self.limit_hits_before)
        {
            incident.scope = self.scope.clone();
            incident.cgroup_id = Some(cgroup.id);
            incident
                .timeline
                .extend(self.scope.limit_bytes.map(crate::event::Point::at_kill));
        }
        incident
    }

    /// The command died of SIGBUS, and /dev/shm is full.
    fn inferred_shm_full(&mut self, status: ExitStatus, ended: Duration) -> Option<Incident> {
        const PATH: &str = "/dev/shm";
        if status.signal() != Some(libc::SIGBUS) && status.code() != Some(128 + libc::SIGBUS) {
            return None;
        }
        let tmpfs = rustix::fs::statvfs(PATH).ok();
        let tmpfs = tmpfs.filter(|tmpfs| tmpfs.f_blocks > 0 && tmpfs.f_bavail == 0)?;
        let mut warning = Incident::new(Kind::Failure(WarningKind::ShmFull), Source::Sampler);
        warning.uptime = Some(ended);
        warning.scope.cgroup = self.site.counted_path();
        warning.victims.extend(self.command.take());
        warning.refusal = Some(Refusal {
            reason: Refused::FullTmpfs {
                size_bytes: tmpfs.f_blocks.saturating_mul(tmpfs.f_frsize),
                path: Some(PATH.into()),
            },
            status: status.into_raw(),
        });
        Some(warning)
    }

    pub fn summary(&mut self, ended: Duration, platforms: &Platforms) -> Summary {
        let mut scope = self.scope.clone();
        Summary {
            workload: platforms.attribute_limit(&mut scope),
            scope,
            peak_working_set_bytes: self.peak_working_set,
            contents: (self.contents.take().zip(self.peak_working_set))
                .filter(|_| self.shows_contents)
                .and_then(|(contents, peak)| contents.at_peak(peak, ended)),
            duration_ms: Some(millis(ended.saturating_sub(self.started))),
            timeline: self.samples.with(self.site.subject.id(), |past| {
                past.series.points(ended).collect()
            }),
            ..Summary::default()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_that_proc_hides_is_not_polled_without_pause() {
        let (host, hidden) = (Host::new(None), u32::MAX);
        let site = Site {
            subject: Subject::Family(hidden),
            limited: None,
            counted: None,
            hierarchy: None,
        };
        let mut observer = Observer::new(&host, Samples::default(), None, site);
        observer.sample(hidden);
        assert!(observer.next_sample > observer.started);
    }
}

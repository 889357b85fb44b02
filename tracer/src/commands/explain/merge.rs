//! Makes one answer of the messages that are about one death.
//!
//! The one that knows most leads: the kernel's report, or else a message that names the killer, or
//! else a bare SIGKILL. The others add the facts that it lacks.

use std::collections::BTreeMap;

use super::likeness::{Likeness, likeness, names_owner};
use crate::event::{Constraint, Kubernetes, Level, Source, WarningKind, Workload};
use crate::incident::{Incident, Kind};
use crate::sources::messages::{Message, NEAR};

/// A message is compared with this many answers on each side of it.
const NEIGHBOURS: usize = 16;

struct Answer {
    lead: Message,
    /// The readers whose messages it has, its lead's first. None for a report by itself.
    readers: Vec<usize>,
}

/// `found` has each reader's messages. The answers are in the order of the text.
pub fn merge(reports: Vec<Message>, found: Vec<Vec<Message>>) -> Vec<Message> {
    let mut answers = BTreeMap::new();
    for lead in reports {
        let readers = Vec::new();
        answers.insert((lead.at, answers.len()), Answer { lead, readers });
    }
    let by_reader = found.into_iter().enumerate();
    let mut messages: Vec<_> = by_reader
        .flat_map(|(reader, messages)| messages.into_iter().map(move |message| (reader, message)))
        .collect();
    messages.sort_by_cached_key(|(_, message)| {
        (message.may_be_for_memory(), message.incident.is_signal())
    });

    for (reader, message) in messages {
        let place = (message.at, answers.len());
        let neighbours = (answers.range(..place).rev().take(NEIGHBOURS))
            .chain(answers.range(place..).take(NEIGHBOURS));
        let fits = neighbours.filter_map(|(&key, answer)| {
            Some((
                answer.fit(reader, &message)?,
                key.0.abs_diff(message.at),
                key,
            ))
        });
        if let Some((likeness, _, key)) = fits.min()
            && let Some(answer) = answers.get_mut(&key)
        {
            answer.readers.push(reader);
            absorb(&mut answer.lead, message, likeness);
        } else {
            let readers = vec![reader];
            answers.insert(
                place,
                Answer {
                    lead: message,
                    readers,
                },
            );
        }
    }
    answers.into_values().map(|answer| answer.lead).collect()
}

fn is_report(message: &Message) -> bool {
    message.incident.source == Source::KernelLog
}

impl Answer {
    /// `None` if the message is about something else.
    fn fit(&self, reader: usize, message: &Message) -> Option<Likeness> {
        let (lead, other) = (&self.lead.incident, &message.incident);
        let likeness = likeness(&self.lead, message)?;
        let is_vague = likeness == Likeness::Nothing;
        if is_vague && self.lead.at.abs_diff(message.at) > NEAR {
            return None;
        }
        let is_repeat = self.readers.contains(&reader);
        let fits = match other.kind {
            // Layers of one program report one failure, each in its own words.
            Kind::Failure(WarningKind::AllocationRefused | WarningKind::GpuMemory) => {
                lead.kind == other.kind && (is_report(&self.lead) || self.readers[0] != reader)
            }
            Kind::Signal { may_be_for_memory } => {
                (lead.is_kill() || lead.is_signal())
                    && (may_be_for_memory || !is_vague)
                    && (!is_repeat || !message.victim().is_some_and(names_owner))
            }
            // systemd may log one report's victims in several messages.
            Kind::Kill(_) if !is_vague => lead.is_kill() && (!is_repeat || is_report(&self.lead)),
            Kind::Kill(_) => lead.kind == other.kind && !is_repeat,
            _ => false,
        };
        fits.then_some(likeness)
    }
}

fn absorb(lead: &mut Message, other: Message, likeness: Likeness) {
    // Being near is too little to add anything to what the kernel says.
    let is_doubtful = is_report(lead) && likeness == Likeness::Nothing;
    if is_doubtful || !(lead.incident.is_kill() || lead.incident.is_signal()) {
        return;
    }
    let is_same_account = !is_report(lead) && lead.incident.kind == other.incident.kind;
    if is_same_account || other.incident.is_signal() {
        lead.others.push(other.finding.without_summary());
        let reported = lead.incident.reported.take();
        lead.incident.reported = reported.or_else(|| other.incident.reported.clone());
    }
    if !is_report(lead) {
        let (origin, logged) = (&mut lead.incident.origin, other.incident.origin.clone());
        origin.node = origin.node.take().or(logged.node);
        if origin.time.is_none() && origin.log_time.is_none() {
            (origin.time, origin.log_time) = (logged.time, logged.log_time);
        }
    }
    add_victim(&mut lead.incident, &other.incident);
    add_limit(&mut lead.incident, *other.incident);
}

fn add_victim(lead: &mut Incident, other: &Incident) {
    let (Some(victim), Some(known)) = (lead.victims.first_mut(), other.victims.first()) else {
        return;
    };
    victim.pod = victim.pod.take().or_else(|| known.pod.clone());
    let (facts, known) = (&mut victim.facts, known.facts.clone());
    if facts
        .pid
        .zip(known.pid)
        .is_none_or(|(one, other)| one == other)
    {
        facts.pid = facts.pid.or(known.pid);
        facts.comm = facts.comm.take().or(known.comm);
    }
    if let Some(known) = known.workload {
        // A cgroup's path has already said which unit owns it, if one does.
        let systemd = known.systemd.clone().filter(|_| facts.cgroup.is_none());
        add_workload(
            facts.workload.get_or_insert_default(),
            Workload { systemd, ..known },
        );
    }
}

fn add_workload(workload: &mut Workload, other: Workload) {
    workload.kubernetes = match (workload.kubernetes.take(), other.kubernetes) {
        (Some(pod), Some(named)) if pod.pod.is_none() && named.pod.is_some() => Some(Kubernetes {
            pod_uid: named.pod_uid.clone().max(pod.pod_uid),
            ..named
        }),
        (pod, other) => pod.or(other),
    };
    if let (Some(container), Some(other)) = (&mut workload.container, &other.container) {
        container.name = container.name.take().or_else(|| other.name.clone());
    }
    workload.container = workload.container.take().or(other.container);
    workload.slurm = workload.slurm.take().or(other.slurm);
    workload.ray = workload.ray.take().or(other.ray);
    workload.systemd = workload.systemd.take().or(other.systemd);
}

fn add_limit(lead: &mut Incident, other: Incident) {
    let (scope, known) = (&mut lead.scope, other.scope);
    let is_own_limit = matches!(scope.constraint, None | Some(Constraint::Memcg))
        && matches!(
            (&scope.level, &known.level),
            (None, _)
                | (Some(Level::Container | Level::Pod), Some(Level::Container))
                | (
                    Some(Level::SlurmJob | Level::SlurmStep),
                    Some(Level::SlurmJob)
                )
        );
    if !is_own_limit || known.limit_bytes.is_none() {
        return;
    }
    // The kernel names a cgroup, whose limit may be another than the one that was asked for.
    if scope.limit_bytes.is_none() && scope.cgroup.is_none() {
        (scope.limit_bytes, scope.level) = (known.limit_bytes, known.level);
    }
    if scope.limit_bytes == known.limit_bytes {
        scope.container = scope.container.take().or(known.container);
        lead.pod = lead.pod.take().or(other.pod);
        lead.job = lead.job.take().or(other.job);
        lead.workload = lead.workload.take().or(other.workload);
    }
}

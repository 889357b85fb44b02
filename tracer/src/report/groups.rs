//! Counts repeats by workload, and keeps the latest event of the most recent ones.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use jiff::Timestamp;

use super::fingerprint;
use crate::event::{Body, Event, Process, Situation, Workload};
use crate::words::{Size, count, process_name, span};

/// Past this many workloads, the half that has been quiet longest is forgotten.
const MAX_TALLIES: usize = 20_000;
const MAX_VICTIMS: usize = 64;

/// Events without a time keep the order in which they were read.
type Rank = (Option<Timestamp>, u64);

#[derive(Debug)]
pub struct Groups {
    limit: usize,
    each: bool,
    total: u64,
    tallies: HashMap<u64, Tally>,
    latest: BTreeMap<Rank, (u64, Event)>,
    has_forgotten: bool,
}

#[derive(Debug, Clone, Copy)]
struct Tally {
    count: u64,
    first: Option<Timestamp>,
    last: Rank,
    /// The lowest and the highest, while every event has one.
    limits: Option<(u64, u64)>,
    node: u64,
    is_on_many_nodes: bool,
    may_be_short: bool,
}

#[derive(Debug)]
pub struct Group {
    pub latest: Event,
    tally: Tally,
}

impl Groups {
    pub fn new(limit: usize, each: bool) -> Self {
        Self {
            limit,
            each,
            total: 0,
            tallies: HashMap::new(),
            latest: BTreeMap::new(),
            has_forgotten: false,
        }
    }

    pub fn total(&self) -> u64 {
        self.total
    }

    pub fn add(&mut self, mut event: Event) {
        self.total += 1;
        let key = if self.each { self.total } else { key(&event) };
        let rank = (event.origin.time, self.total);
        let limit = situation(&event).and_then(|it| it.scope.limit_bytes);
        let node = fingerprint(&event.origin.node);
        if self.tallies.len() == MAX_TALLIES {
            self.forget_half();
        }
        let tally = self.tallies.entry(key).or_insert(Tally {
            count: 0,
            first: rank.0,
            last: rank,
            limits: limit.zip(limit),
            node,
            is_on_many_nodes: false,
            may_be_short: self.has_forgotten && !self.each,
        });
        tally.count += 1;
        tally.first = tally.first.min(rank.0);
        tally.limits =
            (tally.limits.zip(limit)).map(|((low, high), it)| (low.min(it), high.max(it)));
        tally.is_on_many_nodes |= tally.node != node;
        if rank >= tally.last {
            self.latest
                .remove(&std::mem::replace(&mut tally.last, rank));
            abridge(&mut event);
            self.latest.insert(rank, (key, event));
            if self.latest.len() > self.limit {
                self.latest.pop_first();
            }
        }
    }

    fn forget_half(&mut self) {
        let mut ranks: Vec<_> = self.tallies.values().map(|it| it.last).collect();
        let median = *ranks.select_nth_unstable(MAX_TALLIES / 2).1;
        self.tallies.retain(|_, tally| tally.last >= median);
        self.has_forgotten = true;
    }

    pub fn finish(self) -> Vec<Group> {
        let groups = self.latest.into_values().filter_map(|(key, latest)| {
            let tally = *self.tallies.get(&key)?;
            Some(Group { latest, tally })
        });
        groups.collect()
    }
}

impl Group {
    pub fn count(&self) -> u64 {
        self.tally.count
    }

    /// `5 kills in 4 days, all at 320 MiB`
    pub fn repeats(&self) -> Option<String> {
        let tally = Some(self.tally).filter(|it| it.count > 1)?;
        let noun = match self.latest.body {
            Body::Kill(_) => "kill",
            Body::Signal(_) => "signal",
            _ => "warning",
        };
        let period = (tally.first.zip(tally.last.0))
            .and_then(|(first, last)| Duration::try_from(last.duration_since(first)).ok());
        let limits =
            tally.limits.map(
                |(low, high)| match [low, high].map(|it| Size(it).to_string()) {
                    [low, high] if low == high => format!(", all at {low}"),
                    [low, high] => format!(", at limits from {low} to {high}"),
                },
            );
        let parts = [
            tally.may_be_short.then(|| "At least ".into()),
            Some(count(tally.count, noun)),
            period.map(|it| format!(" in {}", span(it))),
            tally.is_on_many_nodes.then(|| " on several nodes".into()),
            limits,
        ];
        Some(parts.into_iter().flatten().collect())
    }
}

fn situation(event: &Event) -> Option<&Situation> {
    match &event.body {
        Body::Kill(kill) => Some(&kill.situation),
        Body::Warning(warning) => Some(&warning.situation),
        _ => None,
    }
}

fn abridge(event: &mut Event) {
    let (victims, omitted) = match &mut event.body {
        Body::Kill(kill) => (&mut kill.victims, &mut kill.victims_omitted),
        Body::Signal(signal) => (&mut signal.victims, &mut signal.victims_omitted),
        _ => return,
    };
    if let Some(extra @ 1..) = victims.len().checked_sub(MAX_VICTIMS) {
        victims.truncate(MAX_VICTIMS);
        victims.shrink_to_fit();
        *omitted = Some(omitted.unwrap_or(0).saturating_add(extra as u64));
    }
}

/// What stays the same when a workload dies again: never a pid, nor a pod's container id.
fn key(event: &Event) -> u64 {
    match &event.body {
        Body::Kill(kill) => {
            let victim = kill.victims.first();
            let workload = victim.and_then(|it| it.workload.as_ref());
            workload_key(workload, victim, victim.and_then(|it| it.cgroup.as_deref()))
        }
        Body::Warning(warning) => {
            let cgroup = warning.situation.scope.cgroup.as_deref();
            fingerprint(&(
                &warning.kind,
                workload_key(warning.workload.as_ref(), None, cgroup),
            ))
        }
        Body::Signal(signal) => {
            let victim = signal.victims.first();
            let workload = victim.and_then(|it| it.workload.as_ref());
            let sender = signal.sender.as_ref().map(|it| (&it.comm, it.uid));
            fingerprint(&(sender, workload_key(workload, victim, None)))
        }
        _ => 0,
    }
}

fn workload_key(
    workload: Option<&Workload>,
    victim: Option<&Process>,
    cgroup: Option<&str>,
) -> u64 {
    let nothing = Workload::default();
    let workload = workload.unwrap_or(&nothing);
    let name = victim.map(process_name);
    let actor = workload.ray.as_ref().and(name);
    if let Some(job) = &workload.slurm {
        fingerprint(&(job.job_id, &job.sluid, actor))
    } else if let Some(pod) = &workload.kubernetes {
        let pod_name = pod.pod.as_ref().unwrap_or(&pod.pod_uid);
        fingerprint(&(&pod.namespace, pod_name, &pod.container, actor))
    } else if let Some(container) = &workload.container {
        fingerprint(&(&container.id, actor))
    } else if let Some(unit) = workload
        .systemd
        .as_ref()
        .filter(|it| it.unit.ends_with(".service"))
    {
        fingerprint(&(&unit.unit, unit.manager_uid, actor))
    } else if workload.systemd.is_some() {
        // A login or a terminal has a new scope each time, and runs many programs.
        fingerprint(&victim.map_or((cgroup, None), |it| (name, it.uid)))
    } else {
        fingerprint(&(cgroup, name))
    }
}

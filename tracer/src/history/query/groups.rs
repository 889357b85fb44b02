//! Counts repeats by workload, and keeps the latest event of the most recent ones.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use jiff::Timestamp;

use crate::event::{Body, Event, Process, Situation, Workload, WorkloadKey};
use crate::fingerprint::fingerprint;
use crate::format::{Size, count, process_name, span};

/// Past this many workloads, the half that has been quiet longest is forgotten.
const MAX_TALLIES: usize = 20_000;
const MAX_PROCESSES: usize = 64;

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
        let situation = event.body.situation();
        let count = situation.map_or(1, Situation::occurrences);
        self.total = self.total.saturating_add(count);
        let key = if self.each { self.total } else { key(&event) };
        let rank = (event.origin.time, self.total);
        let limit = situation.and_then(|situation| situation.scope.limit_bytes);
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
        tally.count = tally.count.saturating_add(count);
        tally.first = tally.first.min(rank.0);
        tally.limits =
            (tally.limits.zip(limit)).map(|((low, high), limit)| (low.min(limit), high.max(limit)));
        tally.is_on_many_nodes |= tally.node != node;
        if rank >= tally.last {
            let earlier = self
                .latest
                .remove(&std::mem::replace(&mut tally.last, rank));
            // The latest one that has its details says more.
            if let Some((_, whole)) =
                earlier.filter(|(_, earlier)| lacks_details(&event) && !lacks_details(earlier))
            {
                event = whole;
            }
            abridge(&mut event);
            self.latest.insert(rank, (key, event));
            if self.latest.len() > self.limit {
                self.latest.pop_first();
            }
        }
    }

    fn forget_half(&mut self) {
        let mut ranks: Vec<_> = self.tallies.values().map(|tally| tally.last).collect();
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
        let tally = Some(self.tally).filter(|tally| tally.count > 1)?;
        let noun = match self.latest.body {
            Body::Kill(_) => "kill",
            Body::Signal(_) => "signal",
            _ => "warning",
        };
        let period = (tally.first.zip(tally.last.0))
            .and_then(|(first, last)| Duration::try_from(last.duration_since(first)).ok());
        let limits = tally.limits.map(|(low, high)| {
            match [low, high].map(|bytes| Size(bytes).to_string()) {
                [low, high] if low == high => format!(", all at {low}"),
                [low, high] => format!(", at limits from {low} to {high}"),
            }
        });
        let parts = [
            tally.may_be_short.then(|| "At least ".into()),
            Some(count(tally.count, noun)),
            period.map(|period| format!(" in {}", span(period))),
            tally.is_on_many_nodes.then(|| " on several nodes".into()),
            limits,
            (tally.last.0.zip(self.latest.origin.time))
                .and_then(|(last, shown)| Duration::try_from(last.duration_since(shown)).ok())
                .filter(|later| !later.is_zero())
                .map(|later| {
                    format!(
                        ". The last was {} after this one, and was stored without its details.",
                        span(later)
                    )
                }),
        ];
        Some(parts.into_iter().flatten().collect())
    }
}

fn lacks_details(event: &Event) -> bool {
    (event.body.situation()).is_some_and(|situation| situation.abridged == Some(true))
}

/// Drops what is never shown, so that an odd event can't hold on to much memory.
pub fn abridge(event: &mut Event) {
    let cut = |processes: &mut Vec<Process>| {
        let extra = processes.len().saturating_sub(MAX_PROCESSES);
        processes.truncate(MAX_PROCESSES);
        processes.shrink_to_fit();
        extra as u64
    };
    let (extra, omitted) = match &mut event.body {
        Body::Kill(kill) => {
            cut(&mut kill.situation.top_consumers);
            (cut(&mut kill.victims), &mut kill.victims_omitted)
        }
        Body::Signal(signal) => (cut(&mut signal.victims), &mut signal.victims_omitted),
        Body::Warning(warning) => {
            cut(&mut warning.situation.top_consumers);
            return;
        }
        _ => return,
    };
    if extra > 0 {
        *omitted = Some(omitted.unwrap_or(0).saturating_add(extra));
    }
}

/// What stays the same when a workload dies again: never a pid, nor the name of a replaced pod.
fn key(event: &Event) -> u64 {
    let of_victims = |victims: &[Process]| {
        let victim = victims.first();
        let workload = victim.and_then(|victim| victim.workload.as_ref());
        workload_key(
            workload,
            victim,
            victim.and_then(|victim| victim.cgroup.as_deref()),
        )
    };
    match &event.body {
        Body::Kill(kill) => of_victims(&kill.victims),
        Body::Warning(warning) => {
            let cgroup = warning.situation.scope.cgroup.as_deref();
            let workload = workload_key(warning.workload.as_ref(), None, cgroup);
            fingerprint(&(&warning.kind, workload))
        }
        Body::Signal(signal) => {
            let sender = signal
                .sender
                .as_ref()
                .map(|sender| (&sender.comm, sender.uid));
            fingerprint(&(
                sender,
                signal.may_be_for_memory,
                of_victims(&signal.victims),
            ))
        }
        _ => 0,
    }
}

fn workload_key(
    workload: Option<&Workload>,
    victim: Option<&Process>,
    cgroup: Option<&str>,
) -> u64 {
    let name = victim.map(process_name);
    let actor = workload
        .and_then(|workload| workload.ray.as_ref())
        .and(name);
    match workload.and_then(Workload::key) {
        // A login or a terminal has a new scope each time, and runs many programs.
        Some(WorkloadKey::Unit { name: unit, .. }) if !unit.ends_with(".service") => {
            fingerprint(&victim.map_or((cgroup, None), |victim| (name, victim.uid)))
        }
        Some(key) => fingerprint(&(key, actor)),
        None => fingerprint(&(cgroup, name)),
    }
}

//! Sorts the events of a history into one record for each workload, in bounded memory.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};

use jiff::Timestamp;

use super::accounts::Accounts;
use super::record::{Description, OwnKill, Record};
use super::rule::Verdict;
use crate::event::{Body, Event, Kill, Level, Process, Scope, Warning, WarningKind, Workload};
use crate::history::query::Filter;

/// Once the records take this much, further workloads are left out. No record is ever dropped,
/// since a size from part of the events could be too small.
const MAX_BYTES: usize = 208 << 20;
/// Copies of an event are near each other, since files are read by day.
const MAX_REMEMBERED_IDS: usize = 900_000;

pub struct Fleet {
    filter: Filter,
    /// The part of the filter that never splits a workload's events.
    owners: Filter,
    hasher: RandomState,
    records: HashMap<u64, Box<Record>>,
    bytes: usize,
    ids: HashSet<u64>,
    pub accounts: Accounts,
    pub left_out: u64,
}

impl Fleet {
    pub fn new(filter: Filter) -> Self {
        Self {
            owners: Filter {
                namespace: filter.namespace.clone(),
                user: filter.user.clone(),
                uid: filter.uid,
                ..Filter::default()
            },
            filter,
            hasher: RandomState::new(),
            records: HashMap::new(),
            bytes: 0,
            ids: HashSet::new(),
            accounts: Accounts::default(),
            left_out: 0,
        }
    }

    /// A filter on pods, jobs or nodes picks workloads. All of their events still count.
    pub fn add(&mut self, event: Event) {
        let time = event.origin.time;
        if self.filter.matches_time(time) != Some(true) || !self.is_new(&event.id) {
            return;
        }
        let seconds = time.map_or(0, Timestamp::as_second);
        let is_selected = self.filter.matches_node(event.origin.node.as_deref())
            && match &event.body {
                Body::Usage(usage) => {
                    self.filter.cause.is_none()
                        && self.filter.matches_owner(usage.workload.as_ref(), None)
                }
                _ => self.filter.matches_subject(&event),
            };
        match event.body {
            Body::Usage(mut usage) => {
                let workload = usage.workload.take().unwrap_or_default();
                let description = Description::new(workload, usage.manifest.take());
                self.change(&description.workload, is_selected, |record| {
                    record.describe(seconds, &description, usage.scope.limit_bytes);
                    record.add_usage(time, &usage);
                    if usage.whole_runs.or(usage.failed_runs).is_some() {
                        record.note_end(&description.workload, usage.failed_runs > Some(0));
                    }
                });
            }
            Body::Summary(mut summary) if summary.scope.level == Some(Level::SlurmJob) => {
                if is_selected {
                    self.accounts.add(&summary);
                }
                let description =
                    Description::new(summary.workload.take().unwrap_or_default(), None);
                self.change(&description.workload, is_selected, |record| {
                    record.describe(seconds, &description, summary.scope.limit_bytes);
                    record.add_summary(time, &summary);
                    record.note_end(&description.workload, summary.failed == Some(true));
                });
            }
            Body::Kill(kill) => self.add_kill(seconds, &kill, is_selected),
            Body::Warning(warning) => self.add_warning(seconds, &warning),
            _ => {}
        }
    }

    fn is_new(&mut self, id: &str) -> bool {
        if self.ids.len() >= MAX_REMEMBERED_IDS {
            self.ids.clear();
        }
        self.ids.insert(self.hasher.hash_one(id))
    }

    fn add_kill(&mut self, time: i64, kill: &Kill, is_selected: bool) {
        let (scope, mut counted) = (&kill.situation.scope, HashSet::new());
        let mut all_advice = kill
            .situation
            .diagnosis
            .iter()
            .flat_map(|diagnosis| &diagnosis.advice);
        let advice = all_advice
            .find(|advice| ["raise_limit", "larger_node"].contains(&advice.kind.as_str()));
        for workload in
            workloads(&kill.victims).filter(|whose| counted.insert(whose.recurring_key()))
        {
            let own_limit = scope.limit_bytes.filter(|_| is_own(scope, workload));
            self.change(workload, is_selected, |record| {
                let limit = own_limit.or(record.limit);
                record.describe(time, &Description::new(workload.clone(), None), limit);
                record.kills += 1;
                if let Some(limit) = own_limit
                    && (record.worst_kill.as_ref()).is_none_or(|worst| worst.limit <= limit)
                {
                    let advice = advice.cloned();
                    record.worst_kill = Some(Box::new(OwnKill { limit, advice }));
                }
            });
        }
    }

    /// The limit may be a pod's or a slice's, and then its processes say whose trouble it was.
    fn add_warning(&mut self, time: i64, warning: &Warning) {
        let (situation, owner) = (&warning.situation, warning.workload.iter());
        let consumers = workloads(&situation.top_consumers);
        match warning.kind {
            WarningKind::Stalled => {
                for workload in owner.chain(consumers) {
                    self.change(workload, false, |record| record.has_stalled = true);
                }
            }
            WarningKind::AllocationRefused | WarningKind::ShmFull => {
                for workload in workloads(&warning.victims) {
                    self.change(workload, false, |record| record.was_refused = true);
                }
            }
            WarningKind::Forecast if situation.scope.level != Some(Level::Node) => {
                for workload in owner.chain(consumers.take(1)) {
                    self.change(workload, false, |record| record.note_growth(time));
                }
            }
            _ => {}
        }
    }

    fn change(&mut self, workload: &Workload, is_selected: bool, change: impl FnOnce(&mut Record)) {
        let key = workload.recurring_key();
        let Some(key) = key.filter(|_| self.owners.matches_owner(Some(workload), None)) else {
            return;
        };
        let key = self.hasher.hash_one(key);
        let before = self.records.get(&key).map_or(0, |record| record.bytes());
        if before == 0 && (self.bytes >= MAX_BYTES || self.left_out > 0) {
            self.left_out += 1;
            return;
        }
        let record = self.records.entry(key).or_default();
        record.is_selected |= is_selected;
        change(record);
        self.bytes = self.bytes - before + record.bytes();
    }

    /// Those that were killed at their size first, and then those that would free the most.
    pub fn ranked(&self) -> Vec<&Record> {
        let records = self.records.values().map(|record| &**record);
        let mut selected: Vec<_> = records.filter(|record| record.is_selected).collect();
        selected.sort_by_cached_key(|&record| {
            let verdict = Verdict::of(record);
            let freed = Reverse(verdict.freed_bytes(record));
            (
                verdict.rank(),
                freed,
                Reverse(record.peak),
                record.sort_key(),
            )
        });
        selected
    }
}

fn workloads(processes: &[Process]) -> impl Iterator<Item = &Workload> {
    processes
        .iter()
        .filter_map(|process| process.workload.as_ref())
}

/// Whether the limit that was hit is the one that `size` gives, and not of something around it.
fn is_own(scope: &Scope, workload: &Workload) -> bool {
    match (&scope.level, &workload.systemd) {
        _ if workload.slurm.is_some() => scope.level == Some(Level::SlurmJob),
        (Some(Level::Container), _) => true,
        (Some(Level::Pod), _) => scope.container.is_some(),
        (Some(Level::Unit), Some(systemd)) => {
            (scope.cgroup.as_ref()).is_none_or(|path| path.ends_with(&systemd.unit))
        }
        _ => false,
    }
}

//! Sorts the events of a history into one record for each workload, in bounded memory.

use std::cmp::Reverse;
use std::collections::hash_map::Entry;
use std::hash::BuildHasher;

use foldhash::quality::RandomState;
use foldhash::{HashMap, HashSet};
use jiff::Timestamp;

use super::accounts::Accounts;
use super::aliases::{Aliases, Naming};
use super::gaps::{Gaps, Nodes};
use super::record::{OwnKill, Record};
use super::rule::Verdict;
use super::troubles::Trouble;
use crate::event::{Body, Event, Kill, Level, Process, Scope, Warning, WarningKind, Workload};
use crate::history::query::Filter;

/// Once the records take this much, further workloads are left out. No record is ever dropped,
/// since a size from part of the events could be too small.
const MAX_BYTES: usize = 176 << 20;
/// Copies of an event are near each other, since files are read by day.
const MAX_REMEMBERED_IDS: usize = 900_000;

pub struct Fleet {
    filter: Filter,
    /// The part of the filter that never splits a workload's events.
    owners: Filter,
    hasher: RandomState,
    /// The number of each record, by the hash of its workload's key.
    numbers: HashMap<u64, u32>,
    #[expect(clippy::vec_box, reason = "a list that grows would copy them all")]
    records: Vec<Box<Record>>,
    aliases: Aliases,
    pub gaps: Gaps,
    /// That of the event which is being added, and its name. A file's events mostly have the same.
    node: Nodes,
    node_name: Option<String>,
    bytes: usize,
    /// The latest, and those before them. `lru` would take six times the memory for each.
    ids: [HashSet<u64>; 2],
    pub accounts: Accounts,
    pub left_out: u64,
}

impl Fleet {
    pub fn new(filter: Filter) -> Self {
        Self {
            owners: filter.owners(),
            filter,
            hasher: RandomState::default(),
            numbers: HashMap::default(),
            records: Vec::new(),
            aliases: Aliases::default(),
            gaps: Gaps::default(),
            node: Nodes::of(None),
            node_name: None,
            bytes: 0,
            ids: Default::default(),
            accounts: Accounts::default(),
            left_out: 0,
        }
    }

    /// A filter on pods, jobs or nodes picks workloads. All of their events still count.
    pub fn add(&mut self, event: &Event) {
        let time = event.origin.time;
        if self.filter.matches_time(time) != Some(true) || !self.is_new(&event.id) {
            return;
        }
        let seconds = time.map_or(0, Timestamp::as_second);
        if self.node_name != event.origin.node {
            self.node_name.clone_from(&event.origin.node);
            self.node = Nodes::of(self.node_name.as_deref());
        }
        self.gaps.add(event, self.node);
        let is_selected = self.filter.matches_node(event.origin.node.as_deref())
            && match &event.body {
                Body::Usage(usage) => {
                    self.filter.cause.is_none()
                        && self.filter.matches_owner(usage.workload.as_ref(), None)
                }
                _ => self.filter.matches_subject(event),
            };
        match &event.body {
            Body::Usage(usage) if let Some(workload) = &usage.workload => {
                self.change(workload, is_selected, |record| {
                    let (manifest, limit) = (usage.manifest.as_ref(), usage.scope.limit_bytes);
                    record.describe(seconds, workload, manifest, limit);
                    record.add_usage(time, usage, workload);
                });
            }
            Body::Summary(summary) if summary.scope.level == Some(Level::SlurmJob) => {
                if is_selected {
                    self.accounts.add(summary);
                }
                if let Some(workload) = &summary.workload {
                    self.change(workload, is_selected, |record| {
                        record.describe(seconds, workload, None, summary.scope.limit_bytes);
                        record.add_summary(time, summary);
                    });
                }
            }
            Body::Signal(signal) if signal.may_be_for_memory == Some(true) => {
                self.add_trouble(workloads(&signal.victims), Trouble::MaybeKilled);
            }
            Body::Kill(kill) => self.add_kill(seconds, kill, is_selected),
            Body::Warning(warning) => self.add_warning(seconds, warning, is_selected),
            _ => {}
        }
    }

    fn is_new(&mut self, id: &str) -> bool {
        let ([latest, earlier], id) = (&mut self.ids, self.hasher.hash_one(id));
        if latest.len() >= MAX_REMEMBERED_IDS / 2 {
            std::mem::swap(earlier, latest);
            latest.clear();
        }
        !earlier.contains(&id) && latest.insert(id)
    }

    fn add_kill(&mut self, time: i64, kill: &Kill, is_selected: bool) {
        let (scope, mut counted) = (&kill.situation.scope, HashSet::default());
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
                record.describe(time, workload, None, limit);
                let own = own_limit.map(|limit| OwnKill {
                    limit,
                    advice: advice.cloned(),
                });
                record.add_kills(time, kill.situation.occurrences(), own);
            });
        }
    }

    /// The limit may be a pod's or a slice's, and then its processes say whose trouble it was.
    fn add_warning(&mut self, time: i64, warning: &Warning, is_selected: bool) {
        let (situation, owner) = (&warning.situation, warning.workload.iter());
        let (scope, consumers) = (&situation.scope, workloads(&situation.top_consumers));
        match warning.kind {
            WarningKind::Stalled => self.add_trouble(owner.chain(consumers), Trouble::Stalled),
            WarningKind::AllocationRefused | WarningKind::ShmFull => {
                self.add_trouble(owner.chain(workloads(&warning.victims)), Trouble::Refused);
            }
            WarningKind::HeapLimit => self.add_full_heap(time, warning, is_selected),
            // A node that fills up says nothing of any workload's own limit.
            WarningKind::NearLimit | WarningKind::Forecast if scope.level == Some(Level::Node) => {}
            _ => {
                let involved = owner.chain(workloads(&warning.victims)).chain(consumers);
                self.add_trouble(involved, Trouble::Warned);
            }
        }
        // The run that was warned of may not have had its `usage` event yet.
        if warning.kind == WarningKind::NearLimit
            && let Some(workload) = warning
                .workload
                .as_ref()
                .filter(|whose| is_own(scope, whose))
        {
            let working_set = situation
                .timeline
                .iter()
                .rev()
                .find_map(|point| point.working_set_bytes);
            self.change(workload, false, |record| {
                record.add_peak(time, working_set.or(scope.usage_bytes), scope.limit_bytes);
            });
        }
    }

    fn add_full_heap(&mut self, time: i64, warning: &Warning, is_selected: bool) {
        let situation = &warning.situation;
        let Some(workload) = workloads(&warning.victims).chain(&warning.workload).next() else {
            return;
        };
        let mut all_advice = situation.diagnosis.iter().flat_map(|it| &it.advice);
        let advice =
            all_advice.find(|it| ["raise_heap", "raise_limit"].contains(&it.kind.as_str()));
        let own_limit =
            (situation.scope.limit_bytes).filter(|_| is_own(&situation.scope, workload));
        self.change(workload, is_selected, |record| {
            let limit = own_limit.or(record.limit);
            record.describe(time, workload, None, limit);
            record.troubles.add(Trouble::FullHeap);
            if let Some((heap, advice)) = situation.heap.as_ref().zip(advice) {
                record
                    .heaps
                    .get_or_insert_default()
                    .add_failure(time, heap, advice);
            }
        });
    }

    fn add_trouble<'a>(&mut self, workloads: impl Iterator<Item = &'a Workload>, trouble: Trouble) {
        for workload in workloads {
            self.change(workload, false, |record| record.troubles.add(trouble));
        }
    }

    fn change(&mut self, workload: &Workload, is_selected: bool, change: impl FnOnce(&mut Record)) {
        // One without names may turn out to be any owner's.
        let naming = Naming::of(workload);
        let is_wanted = naming.is_nameless() || self.owners.matches_owner(Some(workload), None);
        let Some(key) = workload.recurring_key_as::<&str>().filter(|_| is_wanted) else {
            return;
        };
        let number = match self.numbers.entry(self.hasher.hash_one(key)) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(_) if self.bytes >= MAX_BYTES || self.left_out > 0 => {
                self.left_out += 1;
                if naming.is_nameless() {
                    self.gaps.note_everywhere();
                }
                return;
            }
            Entry::Vacant(place) => {
                let number = self.records.len().try_into().unwrap_or(u32::MAX);
                let record = Box::<Record>::default();
                self.bytes += record.bytes();
                self.records.push(record);
                *place.insert(number)
            }
        };
        self.aliases.add(workload, number);
        let record = &mut self.records[number as usize];
        let before = record.bytes();
        record.naming = naming;
        record.is_selected |= is_selected;
        record.nodes.add(self.node);
        change(record);
        self.bytes = self.bytes - before + record.bytes();
    }

    /// Call it once, after the last event.
    pub fn finish(&mut self) {
        self.ids = Default::default();
        let (aliases, records) = (std::mem::take(&mut self.aliases), &mut self.records);
        for record in records.iter_mut() {
            record.settle_limit();
        }
        let has_forgotten = aliases.has_forgotten;
        let pairs = aliases.pairs(&|number| records[number as usize].naming);
        for of_one in pairs.chunk_by(|one, other| one.0 == other.0) {
            let vague = std::mem::take(&mut records[of_one[0].0 as usize]);
            let named = || of_one.iter().map(|&(_, number)| number as usize);
            let alike: Vec<_> = named()
                .filter(|&number| vague.limit.is_some() && records[number].limit == vague.limit)
                .collect();
            // Of a pod's containers, the limit tells which one it was, unless limits have changed.
            for number in named() {
                if alike.is_empty() || alike.contains(&number) {
                    records[number].absorb(&vague);
                } else if vague.has_trouble() {
                    records[number].troubles.add(Trouble::InItsPod);
                }
            }
        }
        if has_forgotten
            && (records.iter()).any(|record| record.naming.is_nameless() && record.has_trouble())
        {
            self.gaps.note_everywhere();
        }
        for record in records {
            if record
                .first_seen
                .is_some_and(|first| self.gaps.may_concern(record.nodes, first))
            {
                record.troubles.add(Trouble::EventsMissing);
            }
        }
    }

    /// Those that were killed at their size first, and then those that would free the most.
    pub fn ranked(&self) -> Vec<&Record> {
        let records = self.records.iter().map(|record| &**record);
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

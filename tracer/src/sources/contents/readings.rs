//! What has been read of each process, and what that has cost each workload. It is bounded in all and
//! for each workload. All times are uptimes.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use super::growth::Baseline;
use super::pacing::Pacing;
use super::question::{Answer, fit};
use crate::event::{Contents, Item, ItemKind};
use crate::format::millis;
use crate::host;
use crate::incident::QuotaKey;
use crate::inspector::Pending;

const MAX_PROCESSES: usize = 512;
const MAX_PROCESSES_PER_SHARE: usize = 16;
/// A workload gets this much of an inspector's CPU time at once, and then one part in so many.
const BURST: Duration = Duration::from_secs(30);
const PAYOFF: u32 = 100;

/// A pid, and when its process started.
pub type ProcessId = (u32, Duration);

pub struct Reading {
    pub contents: Contents,
    pub anon_bytes: u64,
    pub heap_bytes: Option<u64>,
    /// When it was asked for.
    pub at: Duration,
    is_whole: bool,
    /// If most of its heap has turned out to be garbage: the reading in which that still had names.
    before_release: Option<Arc<Self>>,
}

impl Reading {
    /// What filled a heap up to an `OutOfMemoryError` was no garbage, but the error's handler may have
    /// let go of it by the time that the holders are looked for.
    pub fn before_release(&self) -> &Self {
        self.before_release.as_deref().unwrap_or(self)
    }

    pub fn as_of(&self, time: Duration) -> Contents {
        Contents {
            age_ms: Some(millis(time.saturating_sub(self.at))),
            ..self.contents.clone()
        }
    }

    /// Only the objects in its runtime's heap, if that was a third of `limit` or more.
    pub fn of_heap(&self, limit: u64, time: Duration) -> Option<Contents> {
        let used = self.heap_bytes.filter(|&bytes| bytes >= limit / 3)?;
        let mut contents = self.as_of(time);
        contents.items.retain(|item| item.kind == ItemKind::Type);
        let sum = |part: fn(&Item) -> Option<u64>| {
            (contents.items.iter().filter_map(part)).reduce(u64::saturating_add)
        };
        contents.sampled_bytes = sum(|item| Some(item.bytes))?.max(used);
        contents.growth_bytes = sum(|item| item.growth_bytes);
        Some(contents)
    }
}

pub struct ReadProcess {
    started: Duration,
    share: QuotaKey,
    asked_at: Duration,
    baseline: Option<Baseline>,
    pub pacing: Pacing,
    pub pending: Option<Pending>,
    pub latest: Option<Arc<Reading>>,
}

#[derive(Default)]
pub struct Readings {
    processes: HashMap<u32, ReadProcess>,
    /// When the time that each workload has used will be paid off.
    debts: HashMap<QuotaKey, Duration>,
}

impl Readings {
    pub fn get(&self, (pid, started): ProcessId) -> Option<&ReadProcess> {
        (self.processes.get(&pid)).filter(|known| host::is_same_start(known.started, started))
    }

    /// Without knowing whether the pid has been reused.
    pub fn of_pid(&self, pid: u32) -> Option<&ReadProcess> {
        self.processes.get(&pid)
    }

    /// A workload has one reading under way at a time, so that each is of the moment it was asked for.
    pub fn is_busy(&self, share: QuotaKey) -> bool {
        let own = self.processes.values().filter(|it| it.share == share);
        own.flat_map(|it| &it.pending).any(Pending::is_open)
    }

    pub fn is_in_debt(&self, share: QuotaKey, now: Duration) -> bool {
        (self.debts.get(&share)).is_some_and(|&until| until > now + BURST * PAYOFF)
    }

    /// The entry of a process that is about to be read. The one that was read longest ago makes room.
    pub fn begin(&mut self, id: ProcessId, share: QuotaKey, now: Duration) -> &mut ReadProcess {
        let (pid, started) = id;
        if self.get(id).is_none() {
            self.processes.remove(&pid);
            let own = self.processes.values().filter(|it| it.share == share);
            let has_too_many = own.count() >= MAX_PROCESSES_PER_SHARE;
            let is_full = self.processes.len() >= MAX_PROCESSES;
            let oldest = (self.processes.iter())
                .filter(|(_, it)| {
                    if has_too_many {
                        it.share == share
                    } else {
                        is_full
                    }
                })
                .min_by_key(|(_, it)| it.asked_at);
            if let Some((&oldest, _)) = oldest {
                self.processes.remove(&oldest);
            }
        }
        self.debts.retain(|_, until| *until > now);
        let process = self.processes.entry(pid).or_insert(ReadProcess {
            started,
            share,
            asked_at: now,
            baseline: None,
            pacing: Pacing::default(),
            pending: None,
            latest: None,
        });
        process.asked_at = now;
        process
    }

    pub fn take_answer(&mut self, pid: u32, asked_at: Duration, mut answer: Answer) {
        let Some(process) = (self.processes.get_mut(&pid)).filter(|it| it.asked_at == asked_at)
        else {
            return;
        };
        let cost = answer.cost.min(BURST);
        log::debug!("reading process {pid} took {} ms", millis(cost));
        process.pacing.cost += cost;
        let debt = self.debts.entry(process.share).or_default();
        *debt = asked_at.max(*debt) + cost * PAYOFF;

        // The process may die before its holders are found again.
        let is_still_better = |known: &Arc<Reading>| {
            known.is_whole
                && !answer.is_whole
                && is_near(known.contents.sampled_bytes, answer.contents.sampled_bytes)
                && is_near(
                    known.heap_bytes.unwrap_or(0),
                    answer.heap_bytes.unwrap_or(0),
                )
        };
        if !process.latest.as_ref().is_some_and(is_still_better) {
            answer.contents.pid = Some(pid);
            fit(&mut answer.contents);
            if let Some(known) = &process.latest {
                keep_holders(&known.contents, &mut answer.contents);
            }
            if answer.is_whole {
                process
                    .baseline
                    .take_if(|it| !it.is_below(&answer.contents));
                let baseline =
                    (process.baseline).get_or_insert_with(|| Baseline::of(&answer.contents));
                baseline.add_growth_to(&mut answer.contents);
            }
            let before = process.latest.take();
            let before = before.map(|it| it.before_release.clone().unwrap_or(it));
            let is_released = |before: &Arc<Reading>| {
                (before.heap_bytes.zip(answer.heap_bytes))
                    .is_some_and(|(then, now)| is_near(then, now))
                    && bytes_of_types(&answer.contents) < bytes_of_types(&before.contents) / 2
            };
            process.latest = Some(Arc::new(Reading {
                before_release: before.filter(is_released),
                contents: answer.contents,
                anon_bytes: answer.anon_bytes,
                heap_bytes: answer.heap_bytes,
                at: asked_at,
                is_whole: answer.is_whole,
            }));
        }
    }

    /// Of the processes that were last read before `time`, forgets those that have ended.
    pub fn forget_ended(&mut self, time: Duration, has_ended: impl Fn(u32) -> bool) {
        (self.processes).retain(|&pid, process| process.asked_at >= time || !has_ended(pid));
    }
}

fn is_near(then: u64, now: u64) -> bool {
    then.abs_diff(now) <= now / 3
}

fn bytes_of_types(contents: &Contents) -> u64 {
    let types = contents.items.iter().filter(|it| it.kind == ItemKind::Type);
    types.fold(0, |sum, it| sum.saturating_add(it.bytes))
}

/// Collections cut the search for holders short, and a full heap is collected all the time.
fn keep_holders(earlier: &Contents, later: &mut Contents) {
    for item in &mut later.items {
        let is_same = |it: &&Item| {
            (&it.kind, &it.name) == (&item.kind, &item.name)
                && it.bytes >= item.bytes / 2
                && it.held_by.starts_with(&item.held_by)
        };
        if let Some(known) = earlier.items.iter().find(is_same) {
            item.held_by.clone_from(&known.held_by);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::event::{Item, ItemKind};

    const NOW: Duration = Duration::from_secs(100);

    fn answer(sampled_bytes: u64, is_whole: bool) -> Answer {
        let item = Item::new(ItemKind::Type, Some(&"x".repeat(100_000)), u64::MAX);
        Answer {
            contents: Contents {
                sampled_bytes,
                items: vec![item; 100],
                ..Contents::default()
            },
            anon_bytes: sampled_bytes,
            heap_bytes: None,
            is_whole,
            cost: Duration::from_secs(11),
        }
    }

    #[test]
    fn a_workload_with_many_processes_pushes_out_only_its_own() {
        let (mut readings, [quiet, busy]) = (Readings::default(), [1, 2].map(|n| QuotaKey::of(&n)));
        readings.begin((1, NOW), quiet, NOW);
        for pid in 2..2000 {
            readings.begin((pid, NOW), busy, NOW * pid);
        }
        assert!(readings.of_pid(1).is_some() && readings.of_pid(1999).is_some());
        assert_eq!(readings.processes.len(), 1 + MAX_PROCESSES_PER_SHARE);
    }

    #[test]
    fn an_answer_is_bounded_and_paid_for_and_replaces_only_a_worse_one() {
        let (mut readings, share) = (Readings::default(), QuotaKey::of(&1));
        readings.begin((1, NOW), share, NOW);
        let mut kept = |bytes, is_whole| {
            readings.take_answer(1, NOW, answer(bytes, is_whole));
            let contents = &readings
                .get((1, NOW))
                .unwrap()
                .latest
                .as_ref()
                .unwrap()
                .contents;
            assert!(serde_json::to_vec(contents).unwrap().len() < 7 << 10);
            assert!(contents.items[0].bytes <= contents.sampled_bytes);
            (contents.sampled_bytes, readings.is_in_debt(share, NOW))
        };
        assert_eq!(kept(1000, true), (1000, false));
        assert_eq!(kept(1200, false), (1000, false));
        assert_eq!(kept(2000, false), (2000, true));
        assert!(readings.get((1, 2 * NOW)).is_none());
    }

    #[test]
    fn what_was_let_go_of_keeps_its_name_until_it_is_collected() {
        let mut readings = Readings::default();
        readings.begin((1, NOW), QuotaKey::of(&1), NOW);
        let mut named = |kind, heap_bytes, is_whole| {
            let mut answer = answer(1000, is_whole);
            answer.contents.items = vec![Item::new(kind, None, heap_bytes)];
            answer.heap_bytes = Some(heap_bytes);
            readings.take_answer(1, NOW, answer);
            let latest = readings.of_pid(1).unwrap().latest.as_ref().unwrap();
            [&**latest, latest.before_release()].map(|it| bytes_of_types(&it.contents))
        };
        assert_eq!(named(ItemKind::Type, 900, false), [900, 900]);
        assert_eq!(named(ItemKind::Young, 900, true), [0, 900]);
        assert_eq!(named(ItemKind::Young, 950, true), [0, 900]);
        assert_eq!(named(ItemKind::Young, 100, true), [0, 0]);
    }
}

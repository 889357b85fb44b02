//! The thread that reads the ring. It waits for the inspector, but never with the state locked.

use std::collections::HashSet;
use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::{Arc, Weak};
use std::time::Duration;

use oomwhy_stacks_common::{Census, Sample, Tag};
use rustix::event::{PollFd, PollFlags};

use super::deaths::{FailedAllocation, Observation};
use super::decoder::Decoder;
use super::stack::Interner;
use super::state::Shared;
use crate::event::Lost;
use crate::host::{self, Procfs};
use crate::inspector;

const SWEEP_INTERVAL: Duration = Duration::from_secs(10);
/// How often the files that are held are checked on. One that no process maps is let go as soon as
/// the ring is empty, since its last samples may still be there, and at the next check at the latest.
const HOLD_INTERVAL: Duration = Duration::from_secs(1);

/// The thread ends some time after the last other owner of `shared` has dropped it.
pub fn start(shared: &Arc<Shared>, procfs: Procfs) -> io::Result<()> {
    let ring = shared.lock().probes.ring_fd()?;
    let reader = StackReader {
        decoder: Decoder::new(procfs),
        ended: HashSet::new(),
        next_sweep: host::uptime() + SWEEP_INTERVAL,
        next_hold_check: Duration::ZERO,
        ended_holders: None,
    };
    let shared = Arc::downgrade(shared);
    host::spawn("stacks", move || reader.run(&shared, &ring))
}

struct StackReader {
    decoder: Decoder,
    /// The processes that had ended at the last sweep.
    ended: HashSet<u32>,
    next_sweep: Duration,
    next_hold_check: Duration,
    /// From a check on the held files until they are let go: their processes that had ended.
    ended_holders: Option<HashSet<u32>>,
}

impl StackReader {
    fn run(mut self, shared: &Weak<Shared>, ring: &OwnedFd) {
        let mut record = Vec::new();
        while let Some(shared) = shared.upgrade() {
            let has_record = shared.lock().probes.next_record(&mut record);
            if has_record {
                self.take_in(&shared, &record);
            } else if let Some(ended) = self.ended_holders.take() {
                // Their pages go first, so that no names are looked up that nobody will ask for.
                if !ended.is_empty() {
                    shared.lock().mirror.forget(|pid| ended.contains(&pid));
                }
                self.decoder.release_unmapped_files();
            }
            let next_chore = self.do_chores(&shared);
            drop(shared);
            if !has_record && self.ended_holders.is_none() {
                let timeout = next_chore.saturating_sub(host::uptime()).try_into().ok();
                // After an interruption it only looks again.
                let _ =
                    rustix::event::poll(&mut [PollFd::new(ring, PollFlags::IN)], timeout.as_ref());
            }
        }
    }

    /// Returns the time of the next one.
    fn do_chores(&mut self, shared: &Shared) -> Duration {
        let now = host::uptime();
        if self.next_sweep <= now {
            self.sweep(shared, now);
            self.next_sweep = now + SWEEP_INTERVAL;
        }
        if !self.decoder.holds_files() {
            self.next_hold_check = now + HOLD_INTERVAL;
            return self.next_sweep;
        }
        if self.next_hold_check <= now {
            if self.ended_holders.is_some() {
                self.decoder.release_unmapped_files();
            }
            let former_mappers = self.decoder.check_held_files().into_iter();
            self.ended_holders = Some(former_mappers.filter(|&pid| has_ended(pid)).collect());
            self.next_hold_check = now + HOLD_INTERVAL;
        }
        self.next_sweep.min(self.next_hold_check)
    }

    fn take_in(&mut self, shared: &Shared, record: &[u8]) {
        if let Some((Tag::PAGE | Tag::FAILED_ALLOCATION, _)) = split(record) {
            if let Some((sample, tail)) = split(record) {
                self.take_sample(shared, &sample, tail);
            }
        } else if let Some((census, _)) = split(record) {
            take_census(shared, &census);
        }
    }

    fn take_sample(&mut self, shared: &Shared, sample: &Sample, tail: &[u8]) {
        let share = self.decoder.share_of(sample);
        let Ok(decoded) = self.decoder.decode(share, sample, tail) else {
            return;
        };
        let mut state = shared.lock();
        if let Some(runtime) = decoded.runtime {
            state.probes.set_runtime(sample.executable, runtime);
        }
        if decoded.calls.is_empty() {
            return;
        }
        if sample.tag == Tag::PAGE {
            if !(state.mirror).add(share, sample, decoded.calls, decoded.is_whole) {
                inspector::count_lost(Lost::Stacks, 1);
            }
        } else {
            let (pid, time) = (sample.owner.pid, Duration::from_nanos(sample.boot_ns));
            let stack = Interner::default().intern(decoded.calls, decoded.is_whole);
            (state.deaths).add(
                pid,
                time,
                Observation::FailedAllocation(FailedAllocation { pid, stack }),
            );
        }
    }

    /// A process is forgotten at the second sweep after its end, when its last census has been read.
    fn sweep(&mut self, shared: &Shared, now: Duration) {
        let mut state = shared.lock();
        inspector::count_lost(Lost::Stacks, state.probes.take_dropped());
        state.deaths.forget_old(now);
        self.ended.retain(|&pid| has_ended(pid));
        state.mirror.forget(|pid| self.ended.contains(&pid));
        let pairs = state.mirror.pids_and_tables();
        drop(state);
        let pids = pairs.into_iter().map(|(pid, _)| pid);
        self.ended = pids.filter(|&pid| has_ended(pid)).collect();
        self.decoder.forget_old(now);
    }
}

fn has_ended(pid: u32) -> bool {
    !Path::new(&format!("/proc/{pid}")).exists()
}

fn take_census(shared: &Shared, census: &Census) {
    let mut state = shared.lock();
    let (pages, table) = (state.mirror.count(census), census.table);
    let (pid, time) = (census.owner.pid, Duration::from_nanos(census.boot_ns));
    match census.tag {
        Tag::DECISION => (state.deaths).add(pid, time, Observation::Decision { table, pages }),
        Tag::DEATH => state.deaths.add(pid, time, Observation::Death(pages)),
        _ => {
            if let Some(answers) = &mut state.answers
                && answers.asked_at <= time
            {
                answers.tables.insert(table, pages);
                shared.answered.notify_all();
            }
        }
    }
}

fn split<T: bytemuck::Pod>(record: &[u8]) -> Option<(T, &[u8])> {
    let (head, tail) = record.split_at_checked(size_of::<T>())?;
    Some((bytemuck::pod_read_unaligned(head), tail))
}

//! The thread that reads the ring, and the watchdog that replaces it when a workload's file hangs.

use std::collections::{HashMap, HashSet};
use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::{Arc, Weak};
use std::thread;
use std::time::Duration;

use oomwhy_stacks_common::{Census, Sample, Tag};
use rustix::event::{PollFd, PollFlags};

use super::deaths::{FailedAllocation, Observation};
use super::decoder::Decoder;
use super::stack::Interner;
use super::state::Shared;
use crate::host;

const SWEEP_INTERVAL: Duration = Duration::from_secs(10);
/// Between two sweeps, a cgroup's samples may take this long to decode. Later ones are dropped.
const TIME_FOR_A_CGROUP: Duration = Duration::from_secs(3);
const STUCK_AFTER: Duration = Duration::from_secs(2);
const MAX_STUCK_READERS: usize = 8;

/// The threads end some time after the last other owner of `shared` has dropped it.
pub fn start(shared: &Arc<Shared>) -> io::Result<()> {
    start_reader(shared, 0)?;
    let shared = Arc::downgrade(shared);
    let watchdog = thread::Builder::new().name("stacks-watchdog".into());
    watchdog.spawn(move || watch(&shared)).map(drop)
}

fn start_reader(shared: &Arc<Shared>, number: u64) -> io::Result<()> {
    let ring = shared.lock().probes.ring_fd()?;
    let reader = Reader {
        number,
        decoder: Decoder::default(),
        time_spent: HashMap::new(),
        ended: HashSet::new(),
    };
    let (shared, thread) = (Arc::downgrade(shared), thread::Builder::new());
    let run = move || reader.run(&shared, &ring);
    // With this name, a panic on a hostile file does not end the agent.
    thread.name(host::READER_THREAD.into()).spawn(run).map(drop)
}

/// A reader that has panicked is replaced in the same way.
fn watch(shared: &Weak<Shared>) {
    loop {
        thread::sleep(STUCK_AFTER / 2);
        let Some(shared) = shared.upgrade() else {
            return;
        };
        let mut state = shared.lock();
        if let Some((cgroup_id, since)) = state.decoding
            && since + STUCK_AFTER < host::uptime()
            && state.stuck.len() < MAX_STUCK_READERS
        {
            log::debug!("the files of cgroup {cgroup_id} hang, so it gets no stacks for now");
            state.stuck.insert(cgroup_id);
            state.decoding = None;
            state.reader += 1;
            let number = state.reader;
            drop(state);
            if let Err(error) = start_reader(&shared, number) {
                log::warn!("no more stacks are sampled: can't start a thread: {error}");
            }
        }
    }
}

struct Reader {
    number: u64,
    decoder: Decoder,
    /// By cgroup, since the last sweep.
    time_spent: HashMap<u64, Duration>,
    /// The processes that had ended at the last sweep.
    ended: HashSet<u32>,
}

impl Reader {
    fn run(mut self, shared: &Weak<Shared>, ring: &OwnedFd) {
        let (mut record, mut next_sweep) = (Vec::new(), host::uptime() + SWEEP_INTERVAL);
        while let Some(shared) = shared.upgrade() {
            let mut state = shared.lock();
            if state.reader != self.number {
                return;
            }
            let has_record = state.probes.next_record(&mut record);
            drop(state);
            if has_record {
                self.take_in(&shared, &record);
            }
            if next_sweep <= host::uptime() {
                self.sweep(&shared);
                next_sweep = host::uptime() + SWEEP_INTERVAL;
            }
            drop(shared);
            if !has_record {
                let timeout = next_sweep.saturating_sub(host::uptime()).try_into().ok();
                // After an interruption it only looks again.
                let _ =
                    rustix::event::poll(&mut [PollFd::new(ring, PollFlags::IN)], timeout.as_ref());
            }
        }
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
        let (cgroup_id, began) = (sample.executable.cgroup_id, host::uptime());
        let spent = self.time_spent.entry(cgroup_id).or_default();
        let mut state = shared.lock();
        if *spent > TIME_FOR_A_CGROUP || state.stuck.contains(&cgroup_id) {
            return;
        }
        state.decoding = Some((cgroup_id, began));
        drop(state);

        let decoded = self.decoder.decode(sample, tail);

        let mut state = shared.lock();
        if state.reader != self.number {
            state.stuck.remove(&cgroup_id);
            return;
        }
        state.decoding = None;
        if let Some(runtime) = decoded.runtime {
            state.probes.set_runtime(sample.executable, runtime);
        }
        if !decoded.calls.is_empty() {
            if sample.tag == Tag::PAGE {
                state.mirror.add(sample, decoded.calls, decoded.is_whole);
            } else {
                let (pid, time) = (sample.owner.pid, Duration::from_nanos(sample.boot_ns));
                let failed = FailedAllocation {
                    pid,
                    cgroup_id,
                    stack: Interner::default().intern(decoded.calls, decoded.is_whole),
                };
                (state.deaths).add(pid, time, Observation::FailedAllocation(failed));
            }
        }
        *spent += host::uptime().saturating_sub(began);
    }

    /// A process is forgotten at the second sweep after its end, when its last census has been read.
    fn sweep(&mut self, shared: &Shared) {
        self.time_spent = HashMap::new();
        self.decoder.forget_processes();
        let mut state = shared.lock();
        state.deaths.forget_old(host::uptime());
        let has_ended = |pid: &u32| !Path::new(&format!("/proc/{pid}")).exists();
        self.ended.retain(has_ended);
        state.mirror.forget(|pid| self.ended.contains(&pid));
        let pairs = state.mirror.pids_and_tables();
        drop(state);
        let pids = pairs.into_iter().map(|(pid, _)| pid);
        self.ended = pids.filter(has_ended).collect();
    }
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

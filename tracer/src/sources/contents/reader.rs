//! The agent's side: asks for readings, and gives an incident the one of the process that grew.

use std::fs::File;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rustix::thread::CapabilitySet;

use super::question::ReadContents;
use super::readings::{Reading, Readings};
use crate::event::{Contents, Lost};
use crate::format::MIB;
use crate::host::{self, Procfs};
use crate::incident::{Incident, Kind, Process, QuotaKey};
use crate::inspector::{self, Pending};

/// A smaller process is mostly its runtime's own memory.
const LEAST_BYTES: u64 = 8 * MIB;
/// Of a scope's processes, only this many of the largest are considered.
const CANDIDATES: usize = 4;
/// A warning waits for a reading until it is this old, so the waits of a backlog never add up.
const WARNING_WAIT: Duration = Duration::from_secs(1);
/// A kill is explained within this time, so the reading of an ended process is kept for as long.
const AFTERLIFE: Duration = Duration::from_secs(30);

/// Says whether the workload in a cgroup has asked not to be read.
type IsPrivate = dyn Fn(&str) -> bool + Send + Sync;

/// Clones share the readings.
#[derive(Clone)]
pub struct ContentsReader {
    pub(super) procfs: Procfs,
    readings: Arc<Mutex<Readings>>,
    is_private: Arc<IsPrivate>,
    lends_memory: bool,
}

impl ContentsReader {
    pub fn new(procfs: Procfs, is_private: impl Fn(&str) -> bool + Send + Sync + 'static) -> Self {
        Self {
            procfs,
            readings: Arc::default(),
            is_private: Arc::new(is_private),
            lends_memory: false,
        }
    }

    /// For this process's own descendants. Under Yama's `ptrace_scope=1` only an ancestor may open
    /// their memory without CAP_SYS_PTRACE, so it is opened here and lent to the inspector.
    pub fn for_descendants(procfs: Procfs) -> Self {
        Self {
            lends_memory: !rustix::process::geteuid().is_root(),
            ..Self::new(procfs, |_| false)
        }
    }

    /// Reads the one of these processes that has grown the most since it was last read, if that is by
    /// `step` or more. They are pids and sizes, largest first. Returns its pid, and whether the
    /// reading has begun.
    pub(super) fn read_grown(&self, ranked: &[(u32, u64)], step: u64) -> Option<(u32, bool)> {
        let growth = |&(pid, bytes): &(u32, u64)| {
            let id = (pid, self.procfs.stat(pid)?.started);
            let before = (self.readings.lock().get(id)).map_or(0, |known| known.pacing.bytes);
            // One that has given half of its memory back starts anew.
            let growth = bytes.saturating_sub(if bytes < before / 2 { 0 } else { before });
            (growth >= step).then_some((growth, pid))
        };
        // The agent has a limit too, and reading it would start two more inspectors under that.
        let others = ranked.iter().filter(|it| it.0 != std::process::id());
        let (_, pid) = others.take(CANDIDATES).filter_map(growth).max()?;
        Some((pid, self.ask(pid, true).is_some()))
    }

    /// Reads it again if the same amount of memory may be something else by now.
    pub(super) fn refresh(&self, pid: u32) -> Option<Pending> {
        let pacing = self.readings.lock().of_pid(pid)?.pacing.clone();
        let is_due =
            pacing.has_waited(host::uptime()) && pacing.has_worked(host::cpu_time_of(pid)?);
        is_due.then(|| self.ask(pid, false))?
    }

    pub(super) fn has_rested(&self, pid: u32) -> bool {
        (self.readings.lock().of_pid(pid)).is_none_or(|it| it.pacing.has_rested(host::uptime()))
    }

    pub(super) fn latest(&self, pid: u32) -> Option<Arc<Reading>> {
        self.readings.lock().of_pid(pid)?.latest.clone()
    }

    /// For a screen that stays open: begins a reading if one is due, and returns the latest.
    pub fn follow(&self, pid: u32, bytes: u64) -> Option<Contents> {
        if self.read_grown(&[(pid, bytes)], bytes / 8).is_none() {
            self.refresh(pid);
        }
        Some(self.latest(pid)?.as_of(host::uptime()))
    }

    /// Reads a process now, and waits for all of it.
    pub fn read(&self, pid: u32) -> Option<Contents> {
        self.ask(pid, true)?.wait_until(host::uptime() + AFTERLIFE);
        Some(self.latest(pid)?.as_of(host::uptime()))
    }

    /// The incident must have its processes, with their growth.
    pub fn add_to(&self, incident: &mut Incident) {
        let Some(time) = incident.uptime.filter(|_| !incident.is_recovered) else {
            return;
        };
        if let Some(own) = &incident.own_limit {
            let (pid, limit) = (own.pid, own.heap.limit_bytes);
            let of_heap = || match (self.latest(pid)?, own.failure) {
                (reading, Some(_)) => reading.before_release().of_heap(limit, time),
                (reading, None) => reading.of_heap(limit, time),
            };
            if of_heap().is_none() {
                self.ask(pid, true);
                self.wait_for(pid, time + WARNING_WAIT);
            }
            let cgroup = incident.scope.cgroup.as_deref().unwrap_or_default();
            incident.contents = of_heap().filter(|_| !(self.is_private)(cgroup));
            return;
        }
        let growers = growers(incident);
        if let Some(first) = growers.first()
            && let Some(pid) = first.facts.pid
            && matches!(
                incident.kind,
                Kind::NearLimit | Kind::Forecast { .. } | Kind::Stalled(_)
            )
            && self.reading_of(first, 8).is_none()
        {
            self.ask(pid, true);
            self.wait_for(pid, time + WARNING_WAIT);
        }
        let reading = growers.iter().find_map(|it| self.reading_of(it, 2));
        incident.contents = reading.map(|reading| reading.as_of(time));
    }

    /// Its latest reading, if its size then differed by at most one part in so many of the larger.
    fn reading_of(&self, process: &Process, parts: u64) -> Option<Arc<Reading>> {
        let reading = self.readings.lock().get(process.id()?)?.latest.clone()?;
        let then = reading.anon_bytes;
        // Without probes, nothing says how large a victim was.
        let now = process.facts.anon_rss_bytes.unwrap_or(then);
        // A pod can be read before the API server has told of its annotations.
        let is_private = (self.is_private)(process.facts.cgroup.as_deref().unwrap_or_default());
        (then.abs_diff(now) <= then.max(now) / parts && !is_private).then_some(reading)
    }

    fn wait_for(&self, pid: u32, deadline: Duration) {
        let pending = (self.readings.lock().of_pid(pid)).and_then(|it| it.pending.clone());
        pending.inspect(|pending| _ = pending.wait_until(deadline));
    }

    pub(super) fn forget_ended(&self, now: Duration) {
        let has_ended = |pid| host::cpu_time_of(pid).is_none();
        (self.readings.lock()).forget_ended(now.saturating_sub(AFTERLIFE), has_ended);
    }

    pub(super) fn ask(&self, pid: u32, has_grown: bool) -> Option<Pending> {
        let (id, cpu_time) = (
            (pid, self.procfs.stat(pid)?.started),
            host::cpu_time_of(pid)?,
        );
        let bytes = (self.procfs.anon_bytes(pid)).filter(|&bytes| bytes >= LEAST_BYTES)?;
        let (share, now) = (self.share_of(pid)?, host::uptime());
        let lent = self.lend_memory(pid);

        let mut readings = self.readings.lock();
        if readings.is_busy(share) {
            return None;
        }
        if readings.is_in_debt(share, now) {
            inspector::count_lost(Lost::Contents, has_grown.into());
            return None;
        }
        let all = self.readings.clone();
        let take = move |answer, _| all.lock().take_answer(pid, now, answer);
        let process = readings.begin(id, share, now);
        process.pacing.note_reading(now, bytes, cpu_time, has_grown);
        let pending = inspector::ask_with_handle(share, &ReadContents(pid), lent, take);
        Some(process.pending.insert(pending).clone())
    }

    /// `None` if its workload has asked not to be read.
    pub(super) fn share_of(&self, pid: u32) -> Option<QuotaKey> {
        let cgroup = self.procfs.cgroup_of(pid).unwrap_or_default();
        (!(self.is_private)(&cgroup)).then(|| QuotaKey::of_cgroup(&cgroup))
    }

    /// The handle for a question about a process's memory, where it needs one.
    pub(super) fn lend_memory(&self, pid: u32) -> Option<Arc<OwnedFd>> {
        let path = self
            .lends_memory
            .then(|| self.procfs.folder_of(pid).join("mem"))?;
        Some(Arc::new(File::open(path).ok()?.into()))
    }
}

/// The process that grew the most, or else the largest. Any that come near it follow, as the workers of
/// a pool do.
fn growers(incident: &Incident) -> Vec<&Process> {
    let mut all: Vec<_> = incident.consumers.iter().collect();
    if all.is_empty() {
        all.extend(incident.victims.first());
    }
    let growth = |process: &Process| u64::try_from(process.facts.growth_bytes?).ok();
    let has_grower = all.iter().any(|it| growth(it) > Some(it.heap_bytes() / 4));
    let weight = |process: &Process| {
        if has_grower {
            growth(process).unwrap_or(0)
        } else {
            process.heap_bytes()
        }
    };
    all.sort_by_key(|process| std::cmp::Reverse(weight(process)));
    let most = all.first().map_or(0, |first| weight(first));
    all.retain(|process| weight(process) >= most / 2);
    all
}

/// For `doctor`: whether an inspector can read a process that is no child of its own.
pub fn can_read_others() -> bool {
    let itself = (QuotaKey::AGENT, ReadContents(std::process::id()));
    let capabilities = rustix::thread::capabilities(None).map(|sets| sets.effective);
    capabilities.is_ok_and(|all| all.contains(CapabilitySet::SYS_PTRACE))
        && !inspector::gather(AFTERLIFE, [itself]).is_empty()
}

//! Follows each JVM and Node against the limit that it sets for its own heap. One that reaches it throws
//! or aborts, and the kernel sees nothing.
//!
//! The `search` finds them, and the inspector answers `questions` about them. A `watch` keeps each one's
//! `level`. A JVM counts its errors, and the probes read those counts a last time as it ends.

mod level;
mod questions;
mod search;
mod watch;

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use self::level::HeapLevel;
use self::questions::{AwaitError, FindGauge, ReadGauge};
pub use self::questions::{HeapGauge, handlers};
use self::search::Search;
use self::watch::HeapWatch;
use super::hotspot::JvmLevel;
use super::reader::ContentsReader;
use crate::event::{HeapUse, WarningKind};
use crate::host::{self, Cgroup, Hierarchy, Limits};
use crate::incident::{
    HeapFailure, Incident, JVM, Kind, LastWords, LastWordsWanted, NODE, QuotaKey,
};
use crate::inspector::{self, KnownRuntimes, Pending, Question};
use crate::watcher::{Gauge, Pace, Subscriber, Thresholds, after};

const MAX_HEAPS: usize = 512;
const MAX_HEAPS_PER_SHARE: usize = 32;
/// The news of a process's end, or of its kill, comes within this time.
const AFTERLIFE: Duration = Duration::from_secs(30);
/// Once its JVM has gone, an inspector's last answer takes no longer than this.
const VIGIL_WAIT: Duration = Duration::from_millis(50);

/// Who is told, and of what.
pub struct HeapWarnings {
    pub thresholds: Thresholds,
    /// It must not block.
    pub post: Arc<dyn Fn(Incident) + Send + Sync>,
    pub probes: Option<Arc<dyn LastWordsWanted>>,
    /// Has the command line of a pid kept, for a warning that comes after its end.
    pub keep_command_line: Box<dyn Fn(u32) + Send + Sync>,
}

/// Clones share the watches.
#[derive(Clone)]
pub struct HeapWatches(Arc<Shared>);

struct Shared {
    reader: ContentsReader,
    hierarchy: Option<Hierarchy>,
    runtimes: KnownRuntimes,
    /// `None` where heaps are only shown.
    warnings: Option<HeapWarnings>,
    began: Duration,
    search: Mutex<Search>,
    next_round: Mutex<Duration>,
    /// By pid.
    watches: Mutex<HashMap<u32, Arc<Mutex<HeapWatch>>>>,
}

impl HeapWatches {
    pub fn new(
        reader: ContentsReader,
        runtimes: KnownRuntimes,
        mut warnings: Option<HeapWarnings>,
    ) -> Self {
        // The probes know a process by its pid on the host.
        if let Some(warnings) = &mut warnings {
            warnings
                .probes
                .take_if(|_| !reader.procfs.shows_all_processes());
        }
        Self(Arc::new(Shared {
            hierarchy: Hierarchy::find(&reader.procfs),
            reader,
            runtimes,
            warnings,
            began: host::uptime(),
            search: Mutex::default(),
            next_round: Mutex::default(),
            watches: Mutex::default(),
        }))
    }

    /// Looks for new ones among `pids`, and reads those that have worked.
    pub fn follow(&self, pids: Vec<u32>) {
        let (procfs, now) = (&self.0.reader.procfs, host::uptime());
        let candidates = self.0.search.lock().sift(procfs, pids, now);
        for process @ (pid, _) in candidates {
            if self.get(pid).is_none() {
                let this = self.clone();
                self.0.runtimes.identify(procfs, process, move |file| {
                    if JVM.has_file(file) || NODE.has_file(file) {
                        this.0.search.lock().retry(pid);
                        let all = this.clone();
                        this.ask(pid, &FindGauge(pid), move |gauge| _ = all.adopt(pid, gauge));
                    }
                });
            }
        }
        for (pid, watch) in self.all() {
            let Some(cpu_time) = host::cpu_time_of(pid) else {
                if now >= *watch.lock().gone_since.get_or_insert(now) + AFTERLIFE {
                    self.remove(pid);
                }
                continue;
            };
            if watch.lock().has_worked(cpu_time) {
                self.poll(pid, &watch);
            }
        }
    }

    /// For a command that no probe watches: keeps an inspector on one of its JVMs.
    pub fn keep_vigil(&self) {
        let all = self.all();
        if (all.iter()).any(|(_, it)| it.lock().vigil.as_ref().is_some_and(Pending::is_open)) {
            return;
        }
        let unprobed = all.into_iter().filter_map(|(pid, watch)| {
            let it = watch.lock();
            let gauge = match &it.level.gauge {
                HeapGauge::Jvm(gauge) if !it.has_probe && it.gone_since.is_none() => gauge.clone(),
                _ => return None,
            };
            Some((it.level.used, pid, gauge, watch.clone()))
        });
        if let Some((_, pid, gauge, watch)) = unprobed.max_by_key(|it| it.0) {
            let (this, lent) = (self.clone(), self.0.reader.lend_memory(pid));
            let take = move |level, _| _ = this.take_level(pid, level);
            // As the workload's own question, it would keep the readings of its contents waiting.
            let vigil =
                inspector::ask_with_handle(QuotaKey::AGENT, &AwaitError(pid, gauge), lent, take);
            watch.lock().vigil = Some(vigil);
        }
    }

    /// A command has ended with `status`, and so have the processes of it that are gone.
    pub fn end_command(&self, status: i32, at: Duration) {
        for (pid, watch) in self.all() {
            let vigil = watch.lock().vigil.clone();
            vigil.inspect(|it| _ = it.wait_until(at + VIGIL_WAIT));
            let ended_with_it = watch
                .lock()
                .gone_since
                .is_none_or(|time| at <= time + VIGIL_WAIT * 20);
            if ended_with_it && !watch.lock().has_probe && host::cpu_time_of(pid).is_none() {
                self.end(&LastWords {
                    pid,
                    at,
                    status,
                    anon_bytes: None,
                    counters: None,
                });
            }
        }
    }

    pub fn end(&self, words: &LastWords) -> Option<()> {
        let watch = self.get(words.pid)?;
        let mut watch = watch.lock();
        watch.gone_since.get_or_insert(words.at);
        self.take_pages(words.pid, &mut watch);
        let HeapWatch { level, process, .. } = &mut *watch;
        process.facts.anon_rss_bytes = words.anon_bytes.or(process.facts.anon_rss_bytes);
        let failure = level.end(words, process)?;
        self.fail(&mut watch, words.at, failure, Some(words.status))
    }

    /// Gives each process the limit that is in force, and a warning about one heap its neighbours.
    pub fn add_to(&self, incident: &mut Incident) {
        let own = incident.own_limit.as_ref().map(|own| own.pid);
        if let Some(scope) = own.and_then(|pid| self.get(pid)?.lock().neighbours()) {
            let (others, _) = scope.consumers(&self.0.reader.procfs, self.0.hierarchy.as_ref());
            (incident.consumers).extend(others.into_iter().filter(|it| it.facts.pid != own));
            incident.sort_consumers();
        }
        for process in incident.processes_mut() {
            if let Some((pid, started)) = process.id()
                && let Some(watch) = self.get(pid)
                && let watch = watch.lock()
                && (watch.process.started).is_some_and(|it| host::is_same_start(it, started))
            {
                process.heap_limit_bytes = Some(watch.level.gauge.limit_bytes());
            }
        }
    }

    /// With the highest use that was seen.
    pub fn peak_of(&self, pid: u32) -> Option<HeapUse> {
        let watch = self.get(pid)?;
        let level = &watch.lock().level;
        Some(HeapUse {
            used_bytes: level.peak,
            ..level.usage()
        })
    }

    /// Those that grow steadily, each with the folder of its cgroup and the time that it has left.
    pub fn filling(&self) -> Vec<(Box<Path>, HeapUse, Duration)> {
        let filling = self.all().into_iter().filter_map(|(_, watch)| {
            let it = Some(watch.lock()).filter(|it| it.gone_since.is_none())?;
            let (_, left) = it.level.outlook(host::uptime())?;
            Some((
                it.cgroup.as_ref()?.folder.as_path().into(),
                it.level.usage(),
                left,
            ))
        });
        filling.collect()
    }

    fn get(&self, pid: u32) -> Option<Arc<Mutex<HeapWatch>>> {
        self.0.watches.lock().get(&pid).cloned()
    }

    fn all(&self) -> Vec<(u32, Arc<Mutex<HeapWatch>>)> {
        self.0.watches.lock().clone().into_iter().collect()
    }

    fn probes(&self) -> Option<&dyn LastWordsWanted> {
        self.0.warnings.as_ref()?.probes.as_deref()
    }

    fn remove(&self, pid: u32) {
        self.0.watches.lock().remove(&pid);
        self.probes().inspect(|probes| probes.remove(pid));
    }

    fn ask<Q: Question>(
        &self,
        pid: u32,
        question: &Q,
        mut take: impl FnMut(Q::Answer) + Send + 'static,
    ) -> Option<Pending> {
        let (share, lent) = (self.0.reader.share_of(pid)?, self.0.reader.lend_memory(pid));
        Some(inspector::ask_with_handle(
            share,
            question,
            lent,
            move |answer, _| take(answer),
        ))
    }

    fn adopt(&self, pid: u32, gauge: HeapGauge) -> Option<()> {
        let (reader, all) = (&self.0.reader, self.all());
        let (process, share) = (
            reader.procfs.process(pid, host::uptime())?,
            reader.share_of(pid)?,
        );
        let living = all.iter().map(|(_, it)| it.lock());
        let own = living
            .filter(|it| it.share == share && it.gone_since.is_none())
            .count();
        (own < MAX_HEAPS_PER_SHARE && all.len() < MAX_HEAPS && self.get(pid).is_none())
            .then_some(())?;

        // /proc gives a start in clock ticks.
        let is_new = process.started? + Duration::from_secs(1) >= self.0.began;
        let mut level = HeapLevel::new(gauge, is_new);
        let counters = match level.gauge {
            HeapGauge::Jvm(ref gauge) => gauge.counts,
            HeapGauge::Node { used_bytes, .. } => {
                level.add_pages(host::uptime(), used_bytes, process.heap_bytes());
                [0; _]
            }
        };
        let mut watch = HeapWatch::new(level, process, share, is_new);
        self.look(pid, &mut watch);
        watch.has_probe = self
            .probes()
            .is_some_and(|probes| probes.add(pid, counters));
        self.0.watches.lock().insert(pid, Arc::new(watch.into()));
        Some(())
    }

    fn look(&self, pid: u32, watch: &mut HeapWatch) {
        let procfs = &self.0.reader.procfs;
        watch.look(procfs, self.0.hierarchy.as_ref());
        if let Some(warnings) = &self.0.warnings {
            (warnings.keep_command_line)(pid);
        }
    }

    fn poll(&self, pid: u32, watch: &Mutex<HeapWatch>) -> Option<()> {
        let (reader, mut watch) = (&self.0.reader, watch.lock());
        if watch.gone_since.is_some() {
            // Another process has its pid now, unless it is still exiting.
            return reader
                .procfs
                .stat_of(&watch.process)
                .is_none()
                .then(|| self.remove(pid));
        }
        if let HeapGauge::Jvm(gauge) = watch.level.gauge.clone() {
            if !watch.polling.as_ref().is_some_and(Pending::is_open) {
                let this = self.clone();
                let take = move |level| _ = this.take_level(pid, level);
                watch.polling = self.ask(pid, &ReadGauge(pid, gauge), take);
            }
            return Some(());
        }
        let anon_bytes = reader.procfs.anon_bytes(pid)?;
        watch.process.facts.anon_rss_bytes = Some(anon_bytes);
        self.take_pages(pid, &mut watch);
        let used = watch.level.add_size(host::uptime(), anon_bytes);
        self.follow_level(pid, &mut watch, used)
    }

    /// Node's level comes with the readings of its contents.
    fn take_pages(&self, pid: u32, watch: &mut HeapWatch) {
        if let HeapGauge::Node { .. } = watch.level.gauge
            && let Some(reading) = self.0.reader.latest(pid)
            && let Some(used) = reading.heap_bytes
            && watch.level.add_pages(reading.at, used, reading.anon_bytes)
        {
            watch.note_read_at(used);
        }
    }

    fn take_level(&self, pid: u32, level: JvmLevel) -> Option<()> {
        let (watch, now) = (self.get(pid)?, host::uptime());
        let mut watch = watch.lock();
        let has_changed = level.used_bytes != watch.level.used;
        watch.note_level(has_changed);
        if let Some(failure) = watch.level.add_jvm(now, level) {
            self.look(pid, &mut watch);
            self.fail(&mut watch, now, failure, None);
        }
        let used = watch.level.used;
        self.follow_level(pid, &mut watch, used)
    }

    /// Has its contents read as it rises, since an error's handler may drop them.
    fn follow_level(&self, pid: u32, watch: &mut HeapWatch, used: u64) -> Option<()> {
        let (reader, now) = (&self.0.reader, host::uptime());
        let is_needed =
            self.0.warnings.is_some() || matches!(watch.level.gauge, HeapGauge::Node { .. });
        if !watch.has_risen(used).filter(|_| is_needed)? {
            reader.refresh(pid);
        } else if (used > watch.highest_read_at || reader.has_rested(pid))
            && reader.ask(pid, true).is_some()
        {
            watch.note_read_at(used);
            self.look(pid, watch);
        }
        let warnings = self.0.warnings.as_ref()?;
        let forecast = watch.forecast(&warnings.thresholds, now)?;
        self.look(pid, watch);
        watch
            .incident((forecast, now), None, None)
            .map(&*warnings.post)
    }

    fn fail(
        &self,
        watch: &mut HeapWatch,
        at: Duration,
        failure: HeapFailure,
        status: Option<i32>,
    ) -> Option<()> {
        let warnings = self.0.warnings.as_ref().filter(|_| watch.is_news(at))?;
        let kind = Kind::Failure(WarningKind::HeapLimit);
        watch
            .incident((kind, at), Some(failure), status)
            .map(&*warnings.post)
    }
}

/// It follows no cgroup, and only keeps the watcher's pace.
impl Subscriber for HeapWatches {
    fn room(&self) -> usize {
        0
    }

    fn wants(&self, _: &Cgroup, _: &str, _: Limits) -> bool {
        false
    }

    fn sample(&mut self, _: &Gauge, pace: Pace) -> Duration {
        pace.quiet
    }

    fn forget(&mut self, _: &Gauge) {}

    fn end_round(&mut self, pace: Pace) {
        let now = host::uptime();
        if now >= *self.0.next_round.lock() {
            *self.0.next_round.lock() = after(now, pace.busy);
            self.follow(self.0.reader.procfs.pids());
        }
    }
}

//! Finds each job and step as Slurm makes its cgroup, and samples it until it ends.
//!
//! inotify reports new cgroups, so on a node without jobs this thread never wakes.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;
use std::{fs, io, iter};

use rustix::event::{PollFd, PollFlags};
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};

use super::cgroup_path::{JobPath, leads_to_jobs};
use super::idle::IdleWatch;
use super::jobs::Jobs;
use super::step_details;
use crate::event::WarningKind;
use crate::host::{self, Cgroup, Hierarchy, Meter, Procfs};
use crate::incident::Incident;
use crate::inspector::Pending;
use crate::sources::sampler::Thresholds;

/// The wait between samples starts at this, and grows to this share of a cgroup's age.
const SHORTEST_WAIT: Duration = Duration::from_millis(20);
const AGE_PER_WAIT: u32 = 8;
/// It stops growing at this for each cgroup of a job or step, so that a full node costs no more.
const WAIT_PER_CGROUP: Duration = Duration::from_millis(50);
const TICK: Duration = Duration::from_secs(1);

pub struct Discovery {
    procfs: Procfs,
    hierarchy: Hierarchy,
    jobs: Jobs,
    inotify: OwnedFd,
    /// The cgroups in which a job or a step may appear, by inotify's number for each.
    parents: HashMap<i32, Cgroup>,
    sampled: Vec<SampledCgroup>,
    idle_watches: HashMap<String, IdleWatch>,
    /// How long a job may be idle after a kill, unless nobody wants to know.
    patience: Option<Duration>,
}

/// The cgroup of a job or a step.
struct SampledCgroup {
    cgroup: Cgroup,
    found: Duration,
    due: Duration,
    meter: Meter,
    /// As last measured.
    usage: Option<u64>,
    limit: Option<u64>,
    /// Whether there is no more to learn from its processes.
    has_details: Arc<AtomicBool>,
    /// The latest question about them.
    asked: Option<Pending>,
}

impl Discovery {
    /// `None` where the host's whole tree of memory cgroups is not mounted.
    pub fn new(procfs: Procfs, jobs: Jobs, thresholds: &Thresholds) -> io::Result<Option<Self>> {
        let Some(hierarchy) = Hierarchy::find(&procfs).filter(Hierarchy::is_whole) else {
            return Ok(None);
        };
        let warns = thresholds.kinds.contains(&WarningKind::Stalled);
        let mut discovery = Self {
            procfs,
            hierarchy,
            jobs,
            inotify: inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?,
            parents: HashMap::new(),
            sampled: Vec::new(),
            idle_watches: HashMap::new(),
            patience: warns.then_some(thresholds.stalled_after),
        };
        discovery.explore(&discovery.hierarchy.top.clone(), None);
        Ok(Some(discovery))
    }

    pub fn run(mut self, mut warn: impl FnMut(Incident)) -> ! {
        loop {
            self.read_news();
            self.sample();
            self.find_idle_jobs().into_iter().for_each(&mut warn);
            let due = self.sampled.iter().map(|entry| entry.due).min();
            let timeout = due.and_then(|time| {
                let wait = time.saturating_sub(host::uptime());
                wait.min(TICK).try_into().ok()
            });
            let mut watched = [PollFd::new(&self.inotify, PollFlags::IN)];
            // An interruption only starts the next round early.
            let _ = rustix::event::poll(&mut watched, timeout.as_ref());
        }
    }

    /// Takes in a cgroup and those below it. `born` is set if they are known to be new.
    fn explore(&mut self, cgroup: &Cgroup, born: Option<Duration>) {
        let Some(path) = self.hierarchy.host_path(cgroup) else {
            return;
        };
        if let Some(place) = JobPath::parse(&path).filter(|place| place.has_summary)
            && self
                .sampled
                .iter()
                .all(|entry| entry.cgroup.id != cgroup.id)
            && self
                .jobs
                .update_totals(&place, cgroup.id, |totals| totals.born = born)
        {
            self.sampled.push(SampledCgroup {
                cgroup: cgroup.clone(),
                found: host::uptime(),
                due: Duration::ZERO,
                meter: Meter::default(),
                usage: None,
                limit: None,
                has_details: Arc::new(place.facts.step.is_none().into()),
                asked: None,
            });
        }
        if !leads_to_jobs(&path) {
            return;
        }
        // The watch comes before the listing, so that nothing is made between the two unseen.
        let changes = WatchFlags::CREATE | WatchFlags::DELETE | WatchFlags::ONLYDIR;
        match inotify::add_watch(&self.inotify, &cgroup.folder, changes) {
            Ok(number) => drop(self.parents.insert(number, cgroup.clone())),
            Err(error) => log::debug!("can't watch {path} for jobs: {error}"),
        }
        for entry in fs::read_dir(&cgroup.folder).into_iter().flatten().flatten() {
            if entry.file_type().is_ok_and(|kind| kind.is_dir())
                && let Some(child) = Cgroup::open(entry.path(), cgroup.is_v1)
            {
                self.explore(&child, born);
            }
        }
    }

    fn read_news(&mut self) {
        let mut buffer = [MaybeUninit::uninit(); 4096];
        let mut reader = inotify::Reader::new(&self.inotify, &mut buffer);
        let news: Vec<_> = iter::from_fn(|| {
            let event = reader.next().ok()?;
            let name = event
                .file_name()
                .map(|name| OsStr::from_bytes(name.to_bytes()));
            Some((event.wd(), event.events(), name.map(OsStr::to_owned)))
        })
        .collect();

        for (number, change, name) in news {
            if change.contains(ReadFlags::QUEUE_OVERFLOW) {
                self.explore(&self.hierarchy.top.clone(), None);
            }
            let Some((parent, name)) = self.parents.get(&number).zip(name) else {
                continue;
            };
            let (folder, is_v1) = (parent.folder.join(name), parent.is_v1);
            if change.contains(ReadFlags::DELETE) {
                // cgroupfs does not end the watch on a folder that is removed.
                let is_gone = |_: &i32, parent: &mut Cgroup| {
                    parent.folder.starts_with(&folder) && !parent.exists()
                };
                for (number, _) in self.parents.extract_if(is_gone) {
                    let _ = inotify::remove_watch(&self.inotify, number);
                }
                let sampled = self.sampled.iter_mut();
                for entry in sampled.filter(|entry| entry.cgroup.folder.starts_with(&folder)) {
                    entry.due = Duration::ZERO;
                }
            } else if let Some(child) = Cgroup::open(folder, is_v1) {
                self.explore(&child, Some(host::uptime()));
            }
        }
    }

    fn sample(&mut self) {
        let now = host::uptime();
        let count = self.sampled.len().try_into().unwrap_or(u32::MAX);
        let longest = WAIT_PER_CGROUP.saturating_mul(count).max(TICK);
        self.sampled.retain_mut(|entry| {
            if now < entry.due {
                return true;
            }
            let wait =
                (now.saturating_sub(entry.found) / AGE_PER_WAIT).clamp(SHORTEST_WAIT, longest);
            entry.due = now + wait;
            // Whole seconds let many share a wake-up.
            if wait >= TICK {
                entry.due = Duration::from_secs(entry.due.as_secs());
            }
            let path = self.hierarchy.host_path(&entry.cgroup);
            let place = path.as_deref().and_then(JobPath::parse);
            place.is_some_and(|place| entry.sample(place, &self.procfs, &self.jobs))
        });
    }

    fn find_idle_jobs(&mut self) -> Vec<Incident> {
        let kills = self.jobs.take_kills();
        let Some(patience) = self.patience else {
            return Vec::new();
        };
        for (path, killed, victim) in kills {
            let folder = self.hierarchy.top.folder.join(path.trim_start_matches('/'));
            if let Some(cgroup) = Cgroup::open(folder, self.hierarchy.top.is_v1) {
                self.idle_watches
                    .insert(path, IdleWatch::new(cgroup, killed, victim));
            }
        }
        let mut warnings = Vec::new();
        self.idle_watches.retain(|path, watch| {
            let now = host::uptime();
            let warning = watch.check(&self.procfs, path, now, patience);
            let goes_on = warning.is_none() && watch.is_open(now);
            warnings.extend(warning);
            goes_on
        });
        warnings
    }
}

impl SampledCgroup {
    /// Returns whether the cgroup is still there.
    fn sample(&mut self, place: JobPath, procfs: &Procfs, jobs: &Jobs) -> bool {
        let cgroup = &self.cgroup;
        let usage = cgroup.usage();
        // `memory.stat` costs many times as much as the usage. At the limit, the working set can
        // grow while the usage stands still.
        let is_full = self
            .limit
            .is_some_and(|limit| usage >= Some(limit / 20 * 19));
        let may_have_changed = usage != self.usage || is_full;
        let measured = may_have_changed.then(|| self.meter.measure(cgroup));
        if may_have_changed && self.limit.is_none() {
            self.limit = cgroup.limits().max;
        }

        if !cgroup.exists() {
            jobs.note_end(&place, cgroup.id, host::uptime());
            return false;
        }
        if let Some(measured) = measured {
            jobs.update_totals(&place, cgroup.id, |totals| {
                totals.limit = self.limit;
                if let Some(it) = measured {
                    self.usage = Some(it.usage);
                    totals.peak_working_set = totals.peak_working_set.max(Some(it.working_set));
                    totals.peak_cache = totals.peak_cache.max(it.stat.split.file_bytes);
                }
            });
        }

        if !self.asked.as_ref().is_some_and(Pending::is_open) && !self.has_details.load(Relaxed) {
            self.asked = Some(step_details::learn(
                procfs,
                jobs,
                place,
                cgroup,
                self.has_details.clone(),
            ));
        }
        true
    }
}

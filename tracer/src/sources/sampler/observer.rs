//! Follows the largest process of a scope that is filling: its pace, its input and its settings.

use std::num::NonZero;
use std::sync::Arc;
use std::time::Duration;

use lru::LruCache;
use parking_lot::Mutex;

use crate::host::{self, Procfs};
use crate::incident::{Incident, Input, Observed, Pace};
use crate::inspector::{self, ListOpenFiles, OpenFiles, ReadSettings};

const MAX_PROCESSES: NonZero<usize> = NonZero::new(256).unwrap();
/// A process is busy if it has a CPU for more than this part of the time. It may have to share one.
const BUSY_PART: u32 = 3;
/// Looks that are closer than this are one look. Each limit around a process causes one in the same
/// round, and CPU time, which comes in ticks of 10 ms, would show it as idle between them.
const SAME_LOOK: Duration = Duration::from_millis(200);

/// How much of its limit the process's scope holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fill {
    /// The process's files are not worth a look yet.
    Low,
    Filling,
    /// A process that waits here waits for memory, which says nothing of what sets its pace.
    AtLimit,
}

/// By pid. Clones share it.
#[derive(Debug, Clone)]
pub struct Observer(Arc<Mutex<LruCache<u32, Followed>>>);

#[derive(Debug)]
struct Followed {
    started: Duration,
    /// At the first look: the uptime, and its CPU time.
    first: Option<(Duration, Duration)>,
    /// At the last look: the uptime, its CPU time and its heap.
    last: (Duration, Duration, u64),
    /// What the pace was before the last look.
    earlier_pace: Option<Pace>,
    /// At the last look.
    has_asked_for_files: bool,
    has_asked_for_settings: bool,
    /// It has gone on to another file, so no one file says how much it needs.
    has_many_inputs: bool,
    observed: Observed,
}

impl Default for Observer {
    fn default() -> Self {
        Self(Arc::new(Mutex::new(LruCache::new(MAX_PROCESSES))))
    }
}

impl Observer {
    /// For a process that now has `bytes`.
    pub fn look(&self, procfs: &Procfs, (pid, bytes): (u32, u64), fill: Fill) -> Option<()> {
        let (stat, now) = (procfs.stat(pid)?, host::uptime());
        let mut all = self.0.lock();
        if all.peek(&pid).is_some_and(|it| it.started != stat.started) {
            all.pop(&pid);
        }
        let followed = all.get_or_insert_mut(pid, || Followed::new(stat.started, stat.threads));
        followed
            .look((now, stat.cpu_time, bytes), fill)
            .then_some(())?;
        let has_asked = std::mem::replace(&mut followed.has_asked_for_settings, true);
        drop(all);

        let (share, this) = (procfs.share_of(pid), self.clone());
        inspector::ask(share, &ListOpenFiles(pid), move |files| {
            if let Some(followed) = this.0.lock().peek_mut(&pid) {
                followed.note(files);
            }
        });
        if !has_asked {
            let this = self.clone();
            inspector::ask(share, &ReadSettings(pid), move |settings| {
                if let Some(followed) = this.0.lock().peek_mut(&pid) {
                    followed.observed.settings = settings;
                }
            });
        }
        Some(())
    }

    pub fn add_to(&self, incident: &mut Incident) {
        let all = self.0.lock();
        for process in incident.processes_mut() {
            if let Some((pid, started)) = process.id()
                && let Some(followed) = all.peek(&pid)
                && host::is_same_start(started, followed.started)
            {
                process.observed = Some(Arc::new(followed.observed.clone()));
            }
        }
    }
}

impl Followed {
    fn new(started: Duration, first_threads: Option<u32>) -> Self {
        Self {
            started,
            first: None,
            last: (started, Duration::ZERO, 0),
            earlier_pace: None,
            has_asked_for_files: false,
            has_asked_for_settings: false,
            has_many_inputs: false,
            observed: Observed {
                first_threads,
                ..Observed::default()
            },
        }
    }

    /// Takes the uptime, its CPU time and its heap. Returns whether its files are to be listed.
    fn look(&mut self, look @ (now, cpu_time, _): (Duration, Duration, u64), fill: Fill) -> bool {
        let is_apart = |then: Duration| now.saturating_sub(then) >= SAME_LOOK;
        let is_busy_since = |(then, cpu_time_then): (Duration, Duration)| {
            cpu_time.saturating_sub(cpu_time_then) > now.saturating_sub(then) / BUSY_PART
        };
        let first = Some(*self.first.get_or_insert((now, cpu_time))).filter(|it| is_apart(it.0));
        self.observed.is_busy = is_busy_since(first.unwrap_or((self.started, Duration::ZERO)));
        let (then, cpu_time_then, since_bytes) = self.last;
        if is_apart(then) {
            self.earlier_pace = self.observed.pace.replace(Pace {
                since_bytes,
                is_busy: is_busy_since((then, cpu_time_then)),
            });
            (self.last, self.has_asked_for_files) = (look, false);
        }
        if fill == Fill::AtLimit {
            self.observed.pace = self.earlier_pace;
        }
        fill != Fill::Low && !std::mem::replace(&mut self.has_asked_for_files, true)
    }

    fn note(&mut self, files: OpenFiles) {
        self.observed.has_sockets = files.has_sockets;
        let known = self.observed.input.take();
        let goes_on = |known: &Input, new: &Input| {
            known.name == new.name && known.to.read_bytes < new.to.read_bytes
        };
        self.observed.input = match (known, files.input) {
            (Some(known), Some(new)) if goes_on(&known, &new) => {
                let is_second_look = known.from.read_bytes == 0;
                let from = if is_second_look { known.to } else { known.from };
                Some(Input { from, ..new })
            }
            (Some(_), _) => {
                self.has_many_inputs = true;
                None
            }
            (None, new) => new.filter(|_| !self.has_many_inputs),
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each look has the uptime and the CPU time in milliseconds. Returns the pace, and which looks
    /// list the files.
    fn after(looks: &[(u64, u64, u64, Fill)]) -> (Pace, Vec<bool>) {
        let (mut followed, time) = (Followed::new(Duration::ZERO, None), Duration::from_millis);
        let listings = (looks.iter())
            .map(|&(now, cpu, bytes, fill)| followed.look((time(now), time(cpu), bytes), fill))
            .collect();
        (followed.observed.pace.unwrap(), listings)
    }

    #[test]
    fn a_wait_at_the_limit_is_no_pace() {
        for [one, other] in [[Fill::AtLimit, Fill::Low], [Fill::Low, Fill::AtLimit]] {
            let (pace, _) = after(&[
                (1000, 0, 76, Fill::Filling),
                (2000, 900, 96, Fill::Filling),
                (3000, 1000, 100, one),
                (3001, 1000, 100, other),
            ]);
            assert_eq!((pace.since_bytes, pace.is_busy), (76, true));
        }
    }

    #[test]
    fn a_newborn_can_be_busy() {
        let (mut followed, time) = (Followed::new(Duration::ZERO, None), Duration::from_millis);
        for now in [50, 51] {
            followed.look((time(now), time(40), 60), Fill::Filling);
            assert!(followed.observed.is_busy);
        }
    }

    #[test]
    fn the_looks_of_nested_limits_are_one() {
        let (pace, listings) = after(&[
            (1000, 0, 60, Fill::Filling),
            (2000, 900, 90, Fill::Low),
            (2001, 900, 90, Fill::Filling),
            (2003, 900, 90, Fill::Filling),
        ]);
        assert_eq!((pace.since_bytes, pace.is_busy), (60, true));
        assert_eq!(listings, [true, false, true, false]);
    }
}

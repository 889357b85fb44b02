//! The `usage` events of a history, which `oomwhy size` works from. Every container, job and unit is
//! sampled, and reported at intervals, when its cgroup empties, and at the agent's exit.

mod ended_runs;
mod exits;
mod needs;
mod watch;
mod watches;

use std::sync::mpsc::{self, Receiver, Sender, SyncSender, TryRecvError, TrySendError};
use std::time::Duration;

use self::watches::{UsageReport, UsageWatches};
use super::enrich::Enricher;
use super::feed::News;
use super::inbox::Inbox;
use crate::event::{Body, Event, Loss, Lost, Source};
use crate::host::{self, Cgroup, Hierarchy, Host, Limits};
use crate::incident::{EndedCgroup, Exit};
use crate::platforms::Platforms;
use crate::render::json_line;
use crate::watcher::{Gauge, Pace, Subscriber};

/// The wait between reports is chosen so that they take this much of the history in a day.
const BYTES_PER_DAY: f64 = 512.0 * 1024.0;
const REPORT_WAITS: (Duration, Duration) = (Duration::from_hours(1), Duration::from_hours(24));
/// They are taken at least once a second.
const MAX_NOTICES: usize = 4096;
/// How long a run that was found ended waits for the news of how it ended.
const OUTCOME_WAIT: Duration = Duration::from_secs(2);
const EXIT_WAIT: Duration = Duration::from_secs(5);

/// The main thread's way to pass on what the probes tell.
pub struct UsageNotices {
    notices: SyncSender<UsageNotice>,
    /// It is disconnected once the last report has been posted.
    finished: Receiver<()>,
    inbox: Inbox,
}

/// What the probes tell, in their order.
enum UsageNotice {
    Ended(Box<EndedCgroup>),
    Exited(Box<Exit>),
    /// Every notice from before this uptime has been sent.
    CompleteUntil(Duration),
}

pub struct UsageRecorder {
    watches: UsageWatches,
    notices: Receiver<UsageNotice>,
    complete_until: Duration,
    is_stopping: bool,
    /// `None` after the last report.
    running: Option<Sender<()>>,
    host: Host,
    inbox: Inbox,
    next_report: Duration,
    /// How many bytes of the history its events have taken since the last report.
    written: usize,
}

impl UsageNotices {
    /// Never waits. Without the news of its end, a run is known from its samples.
    pub fn note(&self, news: &News) {
        let notice = match news {
            News::CgroupEnded(cgroup) => UsageNotice::Ended(cgroup.clone().into()),
            News::ProcessExited(exit) => UsageNotice::Exited(exit.clone().into()),
            News::CompleteUntil(time) => UsageNotice::CompleteUntil(*time),
            _ => return,
        };
        if let Err(TrySendError::Full(UsageNotice::Exited(_))) = self.notices.try_send(notice) {
            let what = Lost::Summaries;
            self.inbox.post(News::Loss(Loss { what, count: 1 }));
        }
    }

    /// Waits for the last report.
    pub fn finish(self) {
        drop(self.notices);
        let _ = self.finished.recv_timeout(EXIT_WAIT);
    }
}

impl UsageRecorder {
    /// `None` where the host's whole tree of memory cgroups is not mounted.
    pub fn new(
        host: &Host,
        platforms: &Platforms,
        enricher: &Enricher,
        inbox: &Inbox,
    ) -> Option<(Self, UsageNotices)> {
        Hierarchy::find(&host.procfs).filter(Hierarchy::is_whole)?;
        let ((sender, notices), (running, finished)) =
            (mpsc::sync_channel(MAX_NOTICES), mpsc::channel());
        let recorder = Self {
            watches: UsageWatches::new(
                &host.procfs,
                platforms.clone(),
                enricher.samples.runtimes.clone(),
                enricher.heaps.clone(),
            ),
            notices,
            complete_until: Duration::ZERO,
            is_stopping: false,
            running: Some(running),
            host: host.clone(),
            inbox: inbox.clone(),
            next_report: host::uptime() + REPORT_WAITS.0,
            written: 0,
        };
        let inbox = inbox.clone();
        Some((
            recorder,
            UsageNotices {
                notices: sender,
                finished,
                inbox,
            },
        ))
    }

    /// Returns false once the agent is stopping.
    fn take_notices(&mut self) -> bool {
        for _ in 0..=MAX_NOTICES {
            match self.notices.try_recv() {
                Ok(UsageNotice::Ended(ended)) => self.watches.remove(&ended),
                Ok(UsageNotice::Exited(exit)) => self.watches.note_exit(&exit),
                Ok(UsageNotice::CompleteUntil(time)) => self.complete_until = time,
                Err(error) => return error == TryRecvError::Empty,
            }
        }
        true
    }
}

impl Subscriber for UsageRecorder {
    fn room(&self) -> usize {
        watches::MAX_WATCHES
    }

    fn wants(&self, cgroup: &Cgroup, path: &str, limits: Limits) -> bool {
        self.watches.has(cgroup.id) || self.watches.level_of(path, limits.max).is_some()
    }

    /// Samples can be far apart, since the kernel keeps the peak.
    fn sample(&mut self, gauge: &Gauge, pace: Pace) -> Duration {
        self.watches.sample(gauge);
        pace.quiet
    }

    fn forget(&mut self, gauge: &Gauge) {
        self.watches.lose(gauge.cgroup.id);
    }

    fn end_round(&mut self, _: Pace) {
        let (goes_on, now) = (self.take_notices(), host::uptime());
        if !goes_on {
            // The last report waits for one full round.
            if std::mem::replace(&mut self.is_stopping, true)
                && let Some(_running) = self.running.take()
            {
                post(self.watches.take_all(), &self.host, &self.inbox);
            }
            return;
        }
        let settled = self.complete_until.max(now.saturating_sub(OUTCOME_WAIT));
        self.written += post(self.watches.take_ended(settled), &self.host, &self.inbox);
        if now >= self.next_report {
            let written = std::mem::take(&mut self.written);
            self.next_report =
                now + report_wait(written + post(self.watches.take_all(), &self.host, &self.inbox));
        }
    }

    fn needs_full_round(&self) -> bool {
        self.is_stopping && self.running.is_some()
    }
}

fn report_wait(bytes: usize) -> Duration {
    let days = (bytes as f64 / BYTES_PER_DAY).min(1.0);
    REPORT_WAITS.1.mul_f64(days).max(REPORT_WAITS.0)
}

/// Returns how many bytes of the history the events take.
fn post(UsageReport { usages, dropped }: UsageReport, host: &Host, inbox: &Inbox) -> usize {
    if let Some(loss) = Loss::of(Lost::Summaries, dropped) {
        inbox.post(News::Loss(loss));
    }
    let event = |usage| {
        Event::new(
            host.origin_now(),
            Source::Sampler,
            Body::Usage(Box::new(usage)),
        )
    };
    let events: Vec<_> = usages.into_iter().map(event).collect();
    let bytes = events.iter().map(|event| json_line(event).len()).sum();
    if !events.is_empty() {
        inbox.post(News::Usage(events));
    }
    bytes
}

//! The `usage` events of a history, which `oomwhy size` works from. A thread of its own samples
//! every container, job and unit, and reports at intervals, when a cgroup empties, and at the exit.

mod ended_runs;
mod exits;
mod needs;
mod peak;
mod watch;
mod watches;

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender, TrySendError};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;
use std::{io, thread};

pub use self::needs::FindRuntime;
use self::watches::{Report, Watches};
use super::feed::News;
use super::inbox::Inbox;
use crate::event::{Body, Event, Loss, Lost, Source};
use crate::host::{self, Hierarchy, Host};
use crate::incident::{EndedCgroup, Exit};
use crate::platforms::Platforms;
use crate::render::json_line;

/// Each cgroup on the node adds this to the wait between samples. The kernel keeps the peak.
const WAIT_PER_CGROUP: Duration = Duration::from_millis(25);
const SAMPLE_WAITS: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(30));
/// The wait between reports is chosen so that they take this much of the history in a day.
const BYTES_PER_DAY: f64 = 512.0 * 1024.0;
const REPORT_WAITS: (Duration, Duration) = (Duration::from_hours(1), Duration::from_hours(24));
const MAX_NOTICES: usize = 2048;
/// Ends that come together are taken together, so that a flood of them costs little.
const GATHER_WAIT: Duration = Duration::from_millis(200);
/// How long a run that was found ended waits for the news of how it ended.
const OUTCOME_WAIT: Duration = Duration::from_secs(2);
const EXIT_WAIT: Duration = Duration::from_secs(5);

/// The thread, as the agent's main thread sees it.
pub struct UsageRecorder {
    notices: SyncSender<Notice>,
    complete_until: Arc<Mutex<Duration>>,
    finished: Receiver<()>,
    inbox: Inbox,
}

/// What the probes tell, in their order.
enum Notice {
    Ended(EndedCgroup),
    Exited(Exit),
}

/// The thread's side of the probes' news.
struct Notices {
    received: Receiver<Notice>,
    /// Every notice from before this uptime has been sent.
    complete_until: Arc<Mutex<Duration>>,
}

impl UsageRecorder {
    /// `None` where the host's whole tree of memory cgroups is not mounted.
    pub fn start(host: &Host, platforms: &Platforms, inbox: &Inbox) -> io::Result<Option<Self>> {
        let Some(hierarchy) = Hierarchy::find(&host.procfs).filter(Hierarchy::is_whole) else {
            return Ok(None);
        };
        let watches = Watches::new(hierarchy, &host.procfs, platforms.clone());
        let (sender, received) = mpsc::sync_channel(MAX_NOTICES);
        let complete_until = Arc::default();
        let notices = Notices {
            received,
            complete_until: Arc::clone(&complete_until),
        };
        let (finish, finished) = mpsc::channel();
        let (host, threads_inbox) = (host.clone(), inbox.clone());
        thread::Builder::new().name("usage".into()).spawn(move || {
            record(watches, &notices, |report| {
                post(report, &host, &threads_inbox)
            });
            finish.send(())
        })?;
        Ok(Some(Self {
            notices: sender,
            complete_until,
            finished,
            inbox: inbox.clone(),
        }))
    }

    /// Never waits. Without the news of its end, a run is known from its samples.
    pub fn note(&self, news: &News) {
        let notice = match news {
            News::CgroupEnded(cgroup) => Notice::Ended(cgroup.clone()),
            News::ProcessExited(exit) => Notice::Exited(exit.clone()),
            News::CompleteUntil(time) => {
                *(self.complete_until.lock()).unwrap_or_else(PoisonError::into_inner) = *time;
                return;
            }
            _ => return,
        };
        if let Err(TrySendError::Full(Notice::Exited(_))) = self.notices.try_send(notice) {
            self.inbox.post(News::Loss(Loss {
                what: Lost::Summaries,
                count: 1,
            }));
        }
    }

    /// Waits for the last report.
    pub fn finish(self) {
        drop(self.notices);
        let _ = self.finished.recv_timeout(EXIT_WAIT);
    }
}

impl Notices {
    /// Passes on what comes within `limit`. Returns false once the agent is stopping.
    fn pass_on(&self, watches: &mut Watches, limit: Duration) -> bool {
        match self.received.recv_timeout(limit) {
            Ok(first) => {
                thread::sleep(GATHER_WAIT);
                let others = self.received.try_iter().take(MAX_NOTICES);
                for notice in [first].into_iter().chain(others) {
                    match notice {
                        Notice::Ended(ended) => watches.remove(&ended),
                        Notice::Exited(exit) => watches.note_exit(&exit),
                    }
                }
                true
            }
            Err(error) => error == RecvTimeoutError::Timeout,
        }
    }

    /// Passes on all that has happened until now.
    fn catch_up(&self, watches: &mut Watches) {
        let now = host::uptime();
        loop {
            let sent = *(self.complete_until.lock()).unwrap_or_else(PoisonError::into_inner);
            if !self.pass_on(watches, GATHER_WAIT)
                || sent >= now
                || host::uptime() >= now + OUTCOME_WAIT
            {
                return;
            }
        }
    }
}

/// `write` returns how many bytes of the history the events take.
fn record(mut watches: Watches, notices: &Notices, write: impl Fn(Report) -> usize) {
    let (mut next_sample, mut next_report) = (Duration::ZERO, host::uptime() + REPORT_WAITS.0);
    let mut written = 0;
    loop {
        let now = host::uptime();
        if now >= next_sample {
            watches.sample(now);
            if watches.has_any_emptied() {
                notices.catch_up(&mut watches);
            }
            let wait = WAIT_PER_CGROUP * watches.cgroups.unwrap_or(0);
            next_sample = host::uptime() + wait.clamp(SAMPLE_WAITS.0, SAMPLE_WAITS.1);
        }
        written += write(watches.take_ended());
        if now >= next_report {
            next_report =
                now + report_wait(std::mem::take(&mut written) + write(watches.take_all()));
        }
        if !notices.pass_on(&mut watches, next_sample.saturating_sub(host::uptime())) {
            break;
        }
    }
    watches.sample(host::uptime());
    write(watches.take_all());
}

fn report_wait(bytes: usize) -> Duration {
    let days = (bytes as f64 / BYTES_PER_DAY).min(1.0);
    REPORT_WAITS.1.mul_f64(days).max(REPORT_WAITS.0)
}

fn post(Report { usages, dropped }: Report, host: &Host, inbox: &Inbox) -> usize {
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

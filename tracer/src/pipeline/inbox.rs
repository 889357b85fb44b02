//! The way into the pipeline, for threads that must not wait.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::feed::News;
use crate::delivery::{Priority, Queue, Receipt};
use crate::event::{Loss, Lost, WarningKind};
use crate::incident::{Incident, Kind, Process, QuotaKey};
use crate::platforms::Platforms;

const QUEUE_BYTES: usize = 12 << 20;
/// Behind this much, an incident gives up its details, so that many more kills fit.
const DETAILED_BYTES: usize = QUEUE_BYTES / 2;
/// About what a `usage` event takes.
const USAGE_BYTES: usize = 2 << 10;

#[derive(Clone)]
pub struct Inbox {
    queue: Queue<News>,
    losses: Arc<Mutex<BTreeMap<Lost, u64>>>,
    platforms: Platforms,
    /// The kinds of failure that nobody wants to be warned of.
    unwanted: Vec<WarningKind>,
}

impl Inbox {
    pub fn new(platforms: Platforms) -> Self {
        Self {
            queue: Queue::new(QUEUE_BYTES),
            losses: Arc::default(),
            platforms,
            unwanted: Vec::new(),
        }
    }

    pub fn warning_only_of(self, wanted: &[WarningKind]) -> Self {
        let mut unwanted = vec![
            WarningKind::AllocationRefused,
            WarningKind::ShmFull,
            WarningKind::HeapLimit,
        ];
        unwanted.retain(|kind| !wanted.contains(kind));
        Self { unwanted, ..self }
    }

    pub fn post(&self, mut news: News) {
        let (bytes, priority) = match &mut news {
            News::Loss(loss) => return self.count(loss.what.clone(), loss.count),
            News::Incident(incident) if matches!(&incident.kind, Kind::Failure(kind) if self.unwanted.contains(kind)) =>
            {
                return;
            }
            News::LastWords(_) => return,
            News::ProcessExited(exit) if !exit.tells_of_its_jobs_need() => return,
            News::ProcessExited(exit) => (
                exit.cgroup.capacity(),
                Priority::Other(QuotaKey::of_cgroup(&exit.cgroup)),
            ),
            News::Incident(incident) => {
                if self.queue.bytes() > DETAILED_BYTES && incident.drop_details() {
                    self.count(Lost::Details, 1);
                }
                (incident.bytes(), priority_of(incident))
            }
            News::CgroupEnded(cgroup) => match &cgroup.path {
                Some(path) if self.platforms.has_summary(path) => {
                    (path.capacity(), Priority::Other(QuotaKey::of_cgroup(path)))
                }
                _ => return,
            },
            News::Usage(events) => (events.len() * USAGE_BYTES, Priority::Other(QuotaKey::AGENT)),
            // It comes out behind all that went in before it.
            News::CompleteUntil(_) => (0, Priority::Other(QuotaKey::AGENT)),
        };
        for dropped in self.queue.push(news, bytes, priority) {
            self.count_dropped(dropped);
        }
    }

    /// Counts all that is still waiting as lost.
    pub(super) fn give_up(&self) {
        while let Some((news, _)) = self.queue.pop(Duration::ZERO) {
            self.count_dropped(news);
        }
    }

    fn count_dropped(&self, news: News) {
        match news {
            News::Incident(kill) if kill.is_kill() => self.count(Lost::Kills, 1),
            News::Incident(signal) if signal.is_signal() => {
                self.count(Lost::Signals, signal.victims.len() as u64);
            }
            News::Incident(_) => self.count(Lost::Warnings, 1),
            News::CgroupEnded(_) | News::ProcessExited(_) => self.count(Lost::Summaries, 1),
            News::Usage(events) => self.count(Lost::Summaries, events.len() as u64),
            News::Loss(_) | News::CompleteUntil(_) | News::LastWords(_) => {}
        }
    }

    fn count(&self, what: Lost, count: u64) {
        *self.losses.lock().entry(what).or_default() += count;
    }

    pub fn close(&self) {
        self.queue.close();
    }

    pub(super) fn pop(&self, timeout: Duration) -> Option<(News, Receipt<News>)> {
        self.queue.pop(timeout)
    }

    pub(super) fn has_kill(&self) -> bool {
        self.queue.has_kill()
    }

    pub(super) fn is_closed(&self) -> bool {
        self.queue.is_closed()
    }

    pub(super) fn is_finished(&self) -> bool {
        self.queue.is_finished()
    }

    pub(super) fn take_losses(&self) -> impl Iterator<Item = Loss> + use<> {
        let losses = std::mem::take(&mut *self.losses.lock());
        losses.into_iter().map(|(what, count)| Loss { what, count })
    }
}

fn priority_of(incident: &Incident) -> Priority {
    match incident.kind {
        _ if incident.is_kill() => Priority::Kill,
        // What may be a kill has a share apart from its workload's other signals.
        Kind::Signal { may_be_for_memory } => {
            let sender = incident.sender.as_ref().or(incident.victims.first());
            Priority::Other(QuotaKey::of(&(
                sender.map(Process::share),
                may_be_for_memory,
            )))
        }
        _ => Priority::Other(
            incident
                .scope
                .cgroup
                .as_deref()
                .map_or(QuotaKey::AGENT, QuotaKey::of_cgroup),
        ),
    }
}

//! The thread that may wait: it explains each incident and hands the event to the sinks.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use super::explainer::Explainer;
use super::queue::{Popped, Priority, Queue};
use super::recovery::Recovery;
use crate::event::{Body, Event, Loss, Lost, Source, Start, Stop};
use crate::host::{self, Host};
use crate::incident::{Incident, Job};
use crate::killers::Triage;

/// The queue's bound, in processes. A cgroup's kill has about four and a node's up to 259, of
/// about 1 KiB each.
const QUEUE_PROCESSES: usize = 12_000;
const LOSS_INTERVAL: Duration = Duration::from_secs(1);

/// Somewhere that events go. Sinks are served in order, so one that stores comes before one that
/// announces.
pub trait Sink: Send {
    /// Takes or drops the event, within a second.
    fn send(&mut self, event: &Event);

    /// The incident behind the event that it was just sent, for a sink that tells a tenant: what
    /// a tenant reads is made with `Incident::as_seen_by`, never by editing an event.
    fn overhear(&mut self, _incident: &Incident) {}

    /// The job behind the summary that it was just sent.
    fn overhear_summary(&mut self, _summary: &Event, _job: &Job) {}

    /// What it has dropped since the last answer. It may hold that back until the `loss` event
    /// itself would get through.
    fn take_loss(&mut self, is_last_chance: bool) -> Option<Loss>;

    /// Finishes what it can, within a few seconds.
    fn close(&mut self) -> io::Result<()>;
}

/// The way in to the reporter, for threads that must not wait.
#[derive(Clone)]
pub struct Inbox {
    incidents: Queue<Box<Incident>>,
    losses: Arc<Mutex<BTreeMap<Lost, u64>>>,
}

impl Inbox {
    pub fn new() -> Self {
        Self {
            incidents: Queue::new(QUEUE_PROCESSES),
            losses: Arc::default(),
        }
    }

    pub fn post(&self, incident: Box<Incident>) {
        let (priority, what) = if incident.is_kill() {
            (Priority::High, Lost::Kills)
        } else if incident.is_signal() {
            (Priority::Low, Lost::Signals)
        } else {
            (Priority::Low, Lost::Warnings)
        };
        let weight = 2 + incident.victims.len() + incident.consumers.len();
        if !self.incidents.push(incident, weight, priority) {
            self.count(Loss { what, count: 1 });
        }
    }

    pub fn count(&self, loss: Loss) {
        let mut losses = self.losses.lock().unwrap_or_else(PoisonError::into_inner);
        *losses.entry(loss.what).or_default() += loss.count;
    }

    pub fn close(&self) {
        self.incidents.close();
    }

    fn take_losses(&self) -> impl Iterator<Item = Loss> + use<> {
        let losses =
            std::mem::take(&mut *self.losses.lock().unwrap_or_else(PoisonError::into_inner));
        losses.into_iter().map(|(what, count)| Loss { what, count })
    }
}

pub struct Reporter {
    pub host: Host,
    pub source: Source,
    pub inbox: Inbox,
    pub recovery: Option<Recovery>,
    pub kills: u64,
    pub triage: Triage,
    pub explainer: Explainer,
    pub sinks: Vec<Box<dyn Sink>>,
}

impl Reporter {
    /// Runs until the inbox is closed and empty.
    pub fn run(mut self, start: Start) -> io::Result<()> {
        self.announce(Body::Start(start));
        let mut losses_told = Instant::now();
        loop {
            match self.inbox.incidents.pop(LOSS_INTERVAL) {
                Popped::Item(incident) => {
                    let uptime = incident.uptime.unwrap_or_default();
                    for incident in self.triage.sort(*incident, &mut self.explainer.ray) {
                        self.report(incident);
                    }
                    self.announce_summaries(uptime);
                    self.recover();
                }
                Popped::TimedOut => {
                    self.recover();
                    self.announce_summaries(host::uptime());
                }
                Popped::Finished => break self.report_answered(Duration::MAX),
            }
            self.report_answered(host::uptime());
            if losses_told.elapsed() >= LOSS_INTERVAL {
                self.announce_losses(false);
                losses_told = Instant::now();
            }
        }
        self.announce_summaries(Duration::MAX);
        self.announce_losses(true);
        self.announce(Body::Stop(Stop { kills: self.kills }));
        let outcomes: Vec<_> = self.sinks.iter_mut().map(|sink| sink.close()).collect();
        outcomes.into_iter().collect()
    }

    /// `now` is an uptime before which every incident has been announced.
    fn announce_summaries(&mut self, now: Duration) {
        for ending in self.explainer.jobs.take_endings(now) {
            let body = Body::Summary(Box::new(ending.summary));
            let event = Event::new(self.host.origin_at(ending.at), ending.source, body);
            for sink in &mut self.sinks {
                sink.send(&event);
                sink.overhear_summary(&event, &ending.job);
            }
        }
    }

    fn recover(&mut self) {
        let recovery = self
            .recovery
            .as_ref()
            .filter(|_| self.inbox.incidents.is_empty());
        if let Some(kills) = recovery.and_then(Recovery::take) {
            self.recovery = None;
            for kill in kills {
                self.report(kill);
            }
        }
    }

    fn report_answered(&mut self, now: Duration) {
        for incident in self.triage.take_answered(now, &self.explainer.ray) {
            self.report(incident);
        }
    }

    fn report(&mut self, mut incident: Incident) {
        self.kills += u64::from(incident.is_kill() && !incident.is_recovered);
        if let Some(recovery) = self.recovery.as_mut().filter(|_| incident.is_kill()) {
            recovery.note_live(&incident);
        }
        let event = self.explainer.explain(&mut incident);
        for sink in &mut self.sinks {
            sink.send(&event);
            sink.overhear(&incident);
        }
    }

    fn announce_losses(&mut self, is_last_chance: bool) {
        let now = if is_last_chance {
            Duration::MAX
        } else {
            host::uptime()
        };
        if let Some(loss) = self.triage.take_loss(now) {
            self.inbox.count(loss);
        }
        let of_sinks = self
            .sinks
            .iter_mut()
            .filter_map(|sink| sink.take_loss(is_last_chance));
        for loss in self.inbox.take_losses().chain(of_sinks).collect::<Vec<_>>() {
            self.announce(Body::Loss(loss));
        }
    }

    fn announce(&mut self, body: Body) {
        let event = Event::new(self.host.origin_now(), self.source.clone(), body);
        self.sinks.iter_mut().for_each(|sink| sink.send(&event));
    }
}

//! Takes each piece of news through the stages, and hands the events to the sinks. It may wait.

use std::collections::BTreeMap;
use std::io;
use std::time::{Duration, Instant};

use super::clock::Clock;
use super::enrich::Enricher;
use super::feed::News;
use super::inbox::Inbox;
use super::recovery::Recovery;
use super::triage::Triage;
use crate::delivery::{Outgoing, Sink, Status};
use crate::event::{Body, Event, Loss, Lost, Source, Start, Step, Stop};
use crate::incident::{CmdlinePolicy, Incident};
use crate::inspector;

/// How often losses are reported, and sinks are given the status.
const TICK: Duration = Duration::from_secs(1);
/// At the exit, how long the sinks have for what is left, and then again for the `stop` event.
const FLUSH_WAIT: Duration = Duration::from_secs(3);
/// How long after a kill its event may still wait for details. It counts from the kill, so the waits
/// of a backlog never add up.
const TIME_FOR_DETAILS: Duration = Duration::from_secs(1);
/// An event that is late already gets this long, if no kill is waiting behind it.
const TIME_WHEN_LATE: Duration = Duration::from_millis(400);
/// At the exit, how long the backlog has. The rest of it counts as lost.
const BACKLOG_WAIT: Duration = Duration::from_secs(10);
/// A workload that stays past its limits would otherwise cause a `loss` event every second.
const INSPECTOR_LOSS_INTERVAL: Duration = Duration::from_mins(1);

pub struct Pipeline {
    clock: Box<dyn Clock>,
    enricher: Enricher,
    triage: Triage,
    policy: CmdlinePolicy,
    /// Served in this order.
    sinks: Vec<Box<dyn Sink>>,
    recovery: Option<Recovery>,
    /// What has been lost since the last `loss` events.
    losses: BTreeMap<Lost, u64>,
    inspector_losses_due: Duration,
    kills: u64,
    is_kill_waiting: bool,
}

impl Pipeline {
    pub fn new(
        clock: impl Clock + 'static,
        enricher: Enricher,
        policy: CmdlinePolicy,
        sinks: Vec<Box<dyn Sink>>,
    ) -> Self {
        Self {
            clock: Box::new(clock),
            triage: Triage::new(enricher.platforms.clone()),
            enricher,
            policy,
            sinks,
            recovery: None,
            losses: BTreeMap::new(),
            inspector_losses_due: Duration::ZERO,
            kills: 0,
            is_kill_waiting: false,
        }
    }

    /// Also reports the kills that no agent saw.
    pub fn with_recovery(self, recovery: Option<Recovery>) -> Self {
        Self { recovery, ..self }
    }

    /// The agent's life, from its `start` event until the inbox is closed and empty.
    pub fn run(mut self, start: Start, inbox: &Inbox) -> io::Result<()> {
        let source = match start.step {
            Step::KernelLog => Source::KernelLog,
            _ => Source::Ebpf,
        };
        self.give_status();
        self.announce(&source, Body::Start(start));
        let mut next_tick = self.clock.uptime() + TICK;
        let mut closed_at = None;
        while !inbox.is_finished() {
            let popped = inbox.pop(TICK);
            self.is_kill_waiting = inbox.has_kill();
            inbox
                .take_losses()
                .for_each(|loss| self.take(News::Loss(loss)));
            if let Some((news, _receipt)) = popped {
                self.take(news);
            }
            let now = self.clock.uptime();
            self.report_decided(now);
            if now >= next_tick {
                self.announce_losses(&source, now);
                self.give_status();
                next_tick = now + TICK;
            }
            if inbox.is_closed() && now >= *closed_at.get_or_insert(now) + BACKLOG_WAIT {
                inbox.give_up();
            }
        }
        inbox
            .take_losses()
            .for_each(|loss| self.take(News::Loss(loss)));
        self.report_decided(Duration::MAX);
        self.announce_summaries(Duration::MAX);

        let deadline = Instant::now() + FLUSH_WAIT;
        self.sinks.iter_mut().for_each(|sink| sink.flush(deadline));
        self.announce_losses(&source, Duration::MAX);
        self.announce(&source, Body::Stop(Stop { kills: self.kills }));
        let deadline = Instant::now() + FLUSH_WAIT;
        let outcomes: Vec<_> = self
            .sinks
            .iter_mut()
            .map(|sink| sink.close(deadline))
            .collect();
        outcomes.into_iter().collect()
    }

    pub fn take(&mut self, news: News) {
        match news {
            News::Incident(incident) => {
                let now = self.clock.uptime();
                for incident in self
                    .triage
                    .sort(*incident, &mut self.enricher.trackers, now)
                {
                    self.report(incident);
                }
            }
            News::CgroupEnded(cgroup) => {
                for tracker in &mut self.enricher.trackers {
                    let is_lost = !tracker.cgroup_ended(&cgroup);
                    *self.losses.entry(Lost::Summaries).or_default() += u64::from(is_lost);
                }
            }
            News::ProcessExited(exit) => {
                for tracker in &mut self.enricher.trackers {
                    tracker.process_exited(&exit);
                }
            }
            News::LastWords(_) => {}
            News::Usage(events) => self.sinks.iter_mut().for_each(|sink| sink.store(&events)),
            News::Loss(loss) => {
                if matches!(
                    loss.what,
                    Lost::Kills | Lost::Victims | Lost::Signals | Lost::KernelLog
                ) {
                    (self.enricher.trackers.iter_mut()).for_each(|tracker| tracker.kill_was_lost());
                }
                *self.losses.entry(loss.what).or_default() += loss.count;
            }
            News::CompleteUntil(time) => {
                self.recover(time);
                self.announce_summaries(time);
            }
        }
    }

    /// Reports the signals that had to wait for a killer's log. `Duration::MAX` gives up on the rest.
    pub fn report_decided(&mut self, now: Duration) {
        for incident in self.triage.take_decided(&mut self.enricher.trackers, now) {
            self.report(incident);
        }
    }

    fn recover(&mut self, complete_until: Duration) {
        if let Some(kills) = self
            .recovery
            .as_mut()
            .and_then(|recovery| recovery.take(complete_until))
        {
            self.recovery = None;
            for kill in kills {
                self.report(kill);
            }
        }
    }

    fn report(&mut self, mut incident: Incident) {
        if incident.is_kill() {
            self.kills += u64::from(!incident.is_recovered);
            if let Some(recovery) = &mut self.recovery {
                recovery.note_live(&incident);
            }
        }
        let now = self.clock.uptime();
        incident.origin = self.clock.origin_at(incident.uptime.unwrap_or(now));
        incident.due = Some(self.due(&incident, now));
        self.enricher.enrich(&mut incident);

        let (platforms, policy) = (&self.enricher.platforms, self.policy);
        let of_tenant = || Some(platforms.tenant_view(&incident)?.publish(policy));
        let event = incident.clone().publish(policy);
        send(
            &mut self.sinks,
            &Outgoing::of_incident(event, &incident, of_tenant),
        );
    }

    fn due(&self, incident: &Incident, now: Duration) -> Duration {
        let killed = incident.uptime.filter(|_| incident.is_kill());
        let due = killed.unwrap_or(now) + TIME_FOR_DETAILS;
        if self.is_kill_waiting {
            due
        } else {
            due.max(now + TIME_WHEN_LATE)
        }
    }

    /// A summary counts its job's kills, so it waits for every kill from before the job's end.
    fn announce_summaries(&mut self, complete_until: Duration) {
        let trackers = &mut self.enricher.trackers;
        let undecided = trackers
            .iter()
            .filter_map(|tracker| tracker.undecided_since());
        let complete_until = undecided.fold(complete_until, Duration::min);
        for ended in trackers
            .iter_mut()
            .flat_map(|tracker| tracker.take_summaries(complete_until))
        {
            let body = Body::Summary(Box::new(ended.summary));
            let event = Event::new(self.clock.origin_at(ended.at), ended.source, body);
            send(&mut self.sinks, &Outgoing::of_job(event, &ended.job));
        }
    }

    fn announce_losses(&mut self, source: &Source, now: Duration) {
        let of_inspector = (now >= self.inspector_losses_due).then(inspector::take_losses);
        let of_inspector = of_inspector.unwrap_or_default();
        if !of_inspector.is_empty() {
            self.inspector_losses_due = now.saturating_add(INSPECTOR_LOSS_INTERVAL);
        }
        let of_sinks = self.sinks.iter_mut().filter_map(|sink| sink.take_loss());
        for loss in of_sinks
            .chain(self.triage.take_loss(now))
            .chain(of_inspector)
        {
            *self.losses.entry(loss.what).or_default() += loss.count;
        }
        for (what, count) in std::mem::take(&mut self.losses) {
            if let Some(loss) = Loss::of(what, count) {
                self.announce(source, Body::Loss(loss));
            }
        }
    }

    fn give_status(&mut self) {
        let mut status = Status::default();
        for tracker in &self.enricher.trackers {
            tracker.add_status(&mut status);
        }
        self.sinks
            .iter_mut()
            .for_each(|sink| sink.set_status(status));
    }

    fn announce(&mut self, source: &Source, body: Body) {
        let event = Event::new(
            self.clock.origin_at(self.clock.uptime()),
            source.clone(),
            body,
        );
        send(&mut self.sinks, &Outgoing::new(event));
    }
}

fn send(sinks: &mut [Box<dyn Sink>], outgoing: &Outgoing) {
    for sink in sinks {
        sink.send(outgoing);
    }
}

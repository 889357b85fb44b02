//! The agent's side of the history: it waits for a healthy disk, and never for a sick one.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender, SyncSender};
use std::thread;
use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};

use super::Writer;
use crate::event::{Body, Event, Heartbeat, Origin, Source};

/// How often a quiet agent notes that it is still watching.
pub const HEARTBEAT: Duration = Duration::from_mins(10);
const PATIENCE: Duration = Duration::from_secs(1);
/// An event this old has already queued behind slow writes, and waits only briefly for its own.
const OVERDUE: SignedDuration = SignedDuration::from_secs(2);
const QUEUE: usize = 64;

#[derive(Debug)]
pub struct Recorder {
    queue: SyncSender<Event>,
    outcomes: Receiver<bool>,
    /// The events that the disk has not answered for.
    pending: usize,
    has_dropped: Arc<AtomicBool>,
}

impl Recorder {
    pub fn start(writer: Writer) -> io::Result<Self> {
        Self::with_heartbeat(writer, HEARTBEAT)
    }

    pub(super) fn with_heartbeat(writer: Writer, heartbeat: Duration) -> io::Result<Self> {
        let (queue, events) = mpsc::sync_channel(QUEUE);
        let (answers, outcomes) = mpsc::channel();
        let scribe = Scribe::new(writer);
        let has_dropped = Arc::clone(&scribe.has_dropped);
        (thread::Builder::new().name("history".into()))
            .spawn(move || scribe.run(&events, &answers, heartbeat))?;
        Ok(Self {
            queue,
            outcomes,
            pending: 0,
            has_dropped,
        })
    }

    /// Returns whether the event is on the disk. One that is not may still get there later.
    pub fn record(&mut self, event: &Event) -> bool {
        self.pending -= self.outcomes.try_iter().count();
        if self.queue.try_send(event.clone()).is_err() {
            self.has_dropped.store(true, Relaxed);
            return false;
        }
        self.pending += 1;
        if self.pending > 1 {
            return false;
        }
        let age = event
            .origin
            .time
            .map(|it| Timestamp::now().duration_since(it));
        let patience = if age > Some(OVERDUE) {
            PATIENCE / 4
        } else {
            PATIENCE
        };
        let outcome = self.outcomes.recv_timeout(patience);
        self.pending -= usize::from(outcome.is_ok());
        outcome == Ok(true)
    }
}

/// The thread that may hang.
struct Scribe {
    writer: Writer,
    /// From the `start` event, until `stop`.
    agent: Option<(Origin, Source)>,
    /// The open file has every event since then.
    whole_since: Instant,
    /// An event found the queue full, and so may the `loss` that counts it.
    has_dropped: Arc<AtomicBool>,
    is_failing: bool,
}

impl Scribe {
    fn new(writer: Writer) -> Self {
        Self {
            writer,
            agent: None,
            whole_since: Instant::now(),
            has_dropped: Arc::default(),
            is_failing: false,
        }
    }

    fn run(mut self, events: &Receiver<Event>, answers: &Sender<bool>, heartbeat: Duration) {
        let mut due = Instant::now() + heartbeat;
        loop {
            match events.recv_timeout(due.saturating_duration_since(Instant::now())) {
                Ok(event) => drop(answers.send(self.store(Some(&event)))),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return,
            }
            if due <= Instant::now() {
                due = Instant::now() + heartbeat;
                self.store(None);
            }
        }
    }

    /// `None` stands for a heartbeat.
    fn store(&mut self, event: Option<&Event>) -> bool {
        let outcome = self.write(event);
        match &outcome {
            Err(error) if !self.is_failing => {
                log::warn!("can't write the history, and tracing goes on without it: {error}");
            }
            Ok(()) if self.is_failing => log::info!("the history is being written again"),
            _ => {}
        }
        self.is_failing = outcome.is_err();
        match event.map(|it| (it, &it.body)) {
            Some((start, Body::Start(_))) => {
                self.agent = Some((start.origin.clone(), start.source.clone()));
            }
            Some((_, Body::Stop(_))) => self.agent = None,
            _ => {}
        }
        outcome.is_ok()
    }

    fn write(&mut self, event: Option<&Event>) -> io::Result<()> {
        let has_gap = self.has_dropped.swap(false, Relaxed);
        let last_words = self.heartbeat().filter(|_| !has_gap);
        let is_new = self.writer.turn_to(Timestamp::now(), || last_words)? || has_gap;
        if is_new {
            self.whole_since = Instant::now();
        }
        let heartbeat = self.heartbeat().filter(|_| is_new || event.is_none());
        for event in heartbeat.iter().chain(event) {
            self.writer.append(event)?;
        }
        // A heartbeat that is lost only makes the history claim less.
        event.map_or(Ok(()), |_| self.writer.sync())
    }

    fn heartbeat(&self) -> Option<Event> {
        let (mut origin, source) = self.agent.clone()?;
        origin.time = Some(Timestamp::now());
        let watched_ms = self.whole_since.elapsed().as_millis().try_into().ok()?;
        Some(Event::new(
            origin,
            source,
            Body::Heartbeat(Heartbeat { watched_ms }),
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::history::Retention;

    #[test]
    fn no_heartbeat_vouches_for_a_dropped_event() {
        let folder = tempfile::tempdir().unwrap();
        let retention = Retention {
            max_bytes: 1 << 20,
            max_age: Duration::from_hours(72),
        };
        let mut scribe = Scribe::new(Writer::new(folder.path(), "n1", retention));
        scribe.store(None);
        let dropped = Instant::now();
        scribe.has_dropped.store(true, Relaxed);
        scribe.store(None);
        assert!(scribe.whole_since >= dropped);
    }
}

//! The thread that writes the history, and so may hang with its disk.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{io, iter};

use bytes::Bytes;
use jiff::Timestamp;

use crate::delivery::{Queue, Receipt, View};
use crate::event::{Body, Event, Heartbeat, Origin, Source};
use crate::format::millis;
use crate::history::Writer;
use crate::host;

/// After a slow write, this many waiting events share one sync.
const MAX_BATCH: usize = 256;

pub struct Entry {
    pub line: Bytes,
    boundary: Option<Box<Boundary>>,
}

/// Heartbeats are written between these two.
enum Boundary {
    Start(Origin, Source),
    Stop,
}

impl Entry {
    pub fn new(view: &View) -> Self {
        let event = &view.event;
        let boundary = match event.body {
            Body::Start(_) => Some(Boundary::Start(event.origin.clone(), event.source.clone())),
            Body::Stop(_) => Some(Boundary::Stop),
            _ => None,
        };
        Self {
            line: view.json(),
            boundary: boundary.map(Box::new),
        }
    }
}

#[derive(Clone, Default)]
pub struct Handle {
    has_gap: Arc<AtomicBool>,
}

impl Handle {
    /// An event found the queue full, and so may the `loss` that counts it. No heartbeat may
    /// vouch for that time.
    pub fn note_gap(&self) {
        self.has_gap.store(true, Relaxed);
    }
}

pub struct Recorder {
    writer: Writer,
    /// From the `start` event, until `stop`.
    agent: Option<(Origin, Source)>,
    /// The open file has every event since then.
    whole_since: Instant,
    handle: Handle,
    is_failing: bool,
}

impl Recorder {
    pub fn new(writer: Writer) -> Self {
        Self {
            writer,
            agent: None,
            whole_since: Instant::now(),
            handle: Handle::default(),
            is_failing: false,
        }
    }

    pub fn start(self, queue: Queue<Entry>, heartbeat: Duration) -> io::Result<Handle> {
        let handle = self.handle.clone();
        host::spawn("history", move || self.run(&queue, heartbeat))?;
        Ok(handle)
    }

    fn run(mut self, queue: &Queue<Entry>, heartbeat: Duration) {
        let mut due = Instant::now() + heartbeat;
        while !queue.is_finished() {
            if let Some(first) = queue.pop(due.saturating_duration_since(Instant::now())) {
                let waiting = iter::from_fn(|| queue.pop(Duration::ZERO));
                self.store(iter::once(first).chain(waiting).take(MAX_BATCH));
            }
            if due <= Instant::now() {
                due = Instant::now() + heartbeat;
                // It is not synced: a heartbeat that is lost only makes the history claim less.
                let outcome = self.append(None);
                self.note(outcome);
            }
        }
    }

    fn store(&mut self, batch: impl Iterator<Item = (Entry, Receipt<Entry>)>) {
        let mut appended = Vec::new();
        for (entry, receipt) in batch {
            let outcome = self.append(Some(&entry.line));
            if self.note(outcome) {
                appended.push(receipt);
            } else {
                receipt.fail();
            }
            match entry.boundary.as_deref() {
                Some(Boundary::Start(origin, source)) => {
                    self.agent = Some((origin.clone(), source.clone()));
                }
                Some(Boundary::Stop) => self.agent = None,
                None => {}
            }
        }
        // A failed write has closed the file, with the lines before it in place.
        if !self.is_failing {
            let outcome = self.writer.sync();
            if !self.note(outcome) {
                appended.into_iter().for_each(Receipt::fail);
            }
        }
    }

    /// Logs the beginning and the end of a failure, and returns whether this step worked.
    fn note(&mut self, outcome: io::Result<()>) -> bool {
        let was_failing = std::mem::replace(&mut self.is_failing, outcome.is_err());
        match outcome {
            Err(error) if !was_failing => {
                log::warn!("can't write the history, and tracing goes on without it: {error}");
            }
            Ok(()) if was_failing => log::info!("the history is being written again"),
            _ => {}
        }
        !self.is_failing
    }

    /// `None` stands for a heartbeat.
    fn append(&mut self, line: Option<&[u8]>) -> io::Result<()> {
        let has_gap = self.handle.has_gap.swap(false, Relaxed);
        let closing = self.heartbeat().filter(|_| !has_gap);
        let is_new = self.writer.turn_to(Timestamp::now(), || closing)? || has_gap;
        if is_new {
            self.whole_since = Instant::now();
        }
        if let Some(heartbeat) = self.heartbeat().filter(|_| is_new || line.is_none()) {
            self.writer.append(&heartbeat)?;
        }
        line.map_or(Ok(()), |line| self.writer.append_line(line))
    }

    fn heartbeat(&self) -> Option<Event> {
        let (mut origin, source) = self.agent.clone()?;
        origin.time = Some(Timestamp::now());
        let watched_ms = millis(self.whole_since.elapsed());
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
            others_max_age: None,
        };
        let mut recorder = Recorder::new(Writer::new(folder.path(), "n1", retention));
        recorder.append(None).unwrap();
        let dropped = Instant::now();
        recorder.handle.note_gap();
        recorder.append(None).unwrap();
        assert!(recorder.whole_since >= dropped);
    }
}

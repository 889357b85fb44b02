//! `--history`: every event is on a healthy disk before the next sink gets it. A slow disk only
//! delays its own copy.

mod recorder;
mod storms;

use std::io;
use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};

use self::recorder::{Entry, Recorder};
use self::storms::{Storms, Verdict};
use crate::delivery::{Outgoing, Priority, Queue, Sink, Status, View};
use crate::event::{Body, Event, Loss, Lost};
use crate::history::{HEARTBEAT, Writer};
use crate::host;

const QUEUE_BYTES: usize = 8 << 20;
const SYNC_WAIT: Duration = Duration::from_secs(1);
/// An event this old has already waited behind slow writes, and waits only briefly for its own.
const OVERDUE: SignedDuration = SignedDuration::from_secs(2);

pub struct HistorySink {
    queue: Queue<Entry>,
    recorder: recorder::Handle,
    storms: Storms,
}

impl HistorySink {
    pub fn start(writer: Writer) -> io::Result<Self> {
        Self::with_heartbeat(writer, HEARTBEAT)
    }

    fn with_heartbeat(writer: Writer, heartbeat: Duration) -> io::Result<Self> {
        let (queue, storms) = (Queue::new(QUEUE_BYTES), Storms::new(writer.retention));
        let recorder = Recorder::new(writer).start(queue.clone(), heartbeat)?;
        Ok(Self {
            queue,
            recorder,
            storms,
        })
    }

    fn push(&self, view: &View, priority: Priority) {
        let entry = Entry::new(view);
        let bytes = entry.line.len();
        if !self.queue.push(entry, bytes, priority).is_empty() {
            self.recorder.note_gap();
        }
    }

    fn push_counts(&mut self, now: Duration) {
        for view in self.storms.take_due(now).into_iter().map(View::new) {
            self.push(&view, Priority::of(&view.event));
        }
    }
}

impl Sink for HistorySink {
    fn send(&mut self, outgoing: &Outgoing) {
        let event = &outgoing.whole.event;
        let priority = match &event.body {
            Body::Loss(loss) if loss.what == Lost::History => Priority::Uncounted,
            _ => Priority::of(event),
        };
        let is_disk_behind = self.queue.bytes() > 0;
        match self.storms.judge(&outgoing.whole, host::uptime()) {
            Verdict::Whole => self.push(&outgoing.whole, priority),
            Verdict::Abridged(view) => self.push(&view, priority),
            Verdict::Counted => return,
        }
        if !is_disk_behind {
            let age = event
                .origin
                .time
                .map(|time| Timestamp::now().duration_since(time));
            self.queue.wait_until_empty(if age > Some(OVERDUE) {
                SYNC_WAIT / 4
            } else {
                SYNC_WAIT
            });
        }
    }

    /// They share their syncs, and are waited for so that the next kill finds the disk free.
    fn store(&mut self, events: &[Event]) {
        let is_disk_behind = self.queue.bytes() > 0;
        for event in events {
            self.push(&View::new(event.clone()), Priority::of(event));
        }
        if !is_disk_behind {
            self.queue.wait_until_empty(SYNC_WAIT);
        }
    }

    fn set_status(&mut self, _: Status) {
        self.push_counts(host::uptime());
    }

    fn take_loss(&mut self) -> Option<Loss> {
        Loss::of(Lost::History, self.queue.take_dropped())
    }

    fn flush(&mut self, deadline: Instant) {
        self.push_counts(Duration::MAX);
        self.queue.flush(deadline);
    }
}

#[cfg(test)]
mod tests {
    use std::{fs, thread};

    use super::*;
    use crate::event::{Origin, Source, Start, Step};
    use crate::history::Retention;

    #[test]
    fn a_quiet_agent_writes_heartbeats() {
        let folder = tempfile::tempdir().unwrap();
        let retention = Retention {
            max_bytes: 1 << 20,
            max_age: Duration::from_hours(72),
            others_max_age: None,
        };
        let writer = Writer::new(folder.path(), "n1", retention);
        let mut sink = HistorySink::with_heartbeat(writer, Duration::from_millis(20)).unwrap();
        let start = Body::Start(Start {
            version: "0".into(),
            kernel: "6".into(),
            step: Step::Fentry,
            hooks: Vec::new(),
        });
        sink.send(&Outgoing::new(Event::new(
            Origin::default(),
            Source::Ebpf,
            start,
        )));
        let vouches = |line: &str| {
            let body = serde_json::from_str(line).map(|event: Event| event.body);
            matches!(body, Ok(Body::Heartbeat(beat)) if beat.watched_ms >= 40)
        };
        let stored = || -> String {
            let files = fs::read_dir(folder.path()).unwrap();
            files
                .map(|file| fs::read_to_string(file.unwrap().path()).unwrap())
                .collect()
        };
        let deadline = Instant::now() + Duration::from_mins(1);
        while !stored().lines().any(vouches) {
            assert!(Instant::now() < deadline, "no heartbeat");
            thread::sleep(Duration::from_millis(10));
        }
        sink.queue.close();
    }
}

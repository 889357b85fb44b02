//! The history, as a sink.

use std::io;

use super::Sink;
use crate::event::{Body, Event, Loss, Lost};
use crate::history::{Recorder, Writer};

pub struct HistorySink {
    recorder: Recorder,
    missed: u64,
}

impl HistorySink {
    pub fn start(writer: Writer) -> io::Result<Self> {
        Ok(Self {
            recorder: Recorder::start(writer)?,
            missed: 0,
        })
    }
}

impl Sink for HistorySink {
    fn send(&mut self, event: &Event) {
        // Counting its own loss events would make one every second, for ever.
        let is_own = matches!(&event.body, Body::Loss(loss) if loss.what == Lost::History);
        self.missed += u64::from(!self.recorder.record(event) && !is_own);
    }

    fn take_loss(&mut self, _is_last_chance: bool) -> Option<Loss> {
        (self.missed > 0).then(|| Loss {
            what: Lost::History,
            count: std::mem::take(&mut self.missed),
        })
    }

    fn close(&mut self) -> io::Result<()> {
        Ok(())
    }
}

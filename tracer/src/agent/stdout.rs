//! Standard output, on a thread of its own: its reader may stop reading at any time.

use std::io::{self, Write};
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::Duration;

use super::Sink;
use super::queue::{Popped, Priority, Queue};
use super::shutdown::Shutdown;
use crate::event::{Body, Event, Loss, Lost};
use crate::output::Renderer;

const QUEUE_BYTES: usize = 8 << 20;
/// At exit, how long a reader has to take what is left.
const FLUSH_WAIT: Duration = Duration::from_secs(3);

pub struct Stdout {
    renderer: Renderer,
    prints_signals: bool,
    queue: Queue<String>,
    dropped: u64,
    outcome: Receiver<io::Result<()>>,
}

impl Stdout {
    /// Asks for a shutdown when it can write no more.
    pub fn spawn(renderer: Renderer, prints_signals: bool, shutdown: Shutdown) -> io::Result<Self> {
        let queue = Queue::new(QUEUE_BYTES);
        let (sender, outcome) = mpsc::channel();
        let texts = queue.clone();
        thread::Builder::new()
            .name("stdout".into())
            .spawn(move || {
                let _ = sender.send(write_all(&texts));
                shutdown.request();
            })?;
        Ok(Self {
            renderer,
            prints_signals,
            queue,
            dropped: 0,
            outcome,
        })
    }
}

fn write_all(texts: &Queue<String>) -> io::Result<()> {
    loop {
        match texts.pop(Duration::MAX) {
            Popped::Item(text) => io::stdout().write_all(text.as_bytes())?,
            Popped::TimedOut => {}
            Popped::Finished => return Ok(()),
        }
    }
}

impl Sink for Stdout {
    fn send(&mut self, event: &Event) {
        let priority = match &event.body {
            Body::Signal(_)
            | Body::Loss(Loss {
                what: Lost::Signals,
                ..
            }) if !self.prints_signals => return,
            Body::Stop(_) => Priority::Final,
            Body::Loss(loss) if loss.what == Lost::Stdout => Priority::Final,
            Body::Kill(_) | Body::Loss(_) => Priority::High,
            _ => Priority::Low,
        };
        let text = self.renderer.render(event);
        let weight = text.len();
        self.dropped += u64::from(!self.queue.push(text, weight, priority));
    }

    fn take_loss(&mut self, is_last_chance: bool) -> Option<Loss> {
        // The reader that missed the events is the one that must hear of it.
        (self.dropped > 0 && (is_last_chance || self.queue.has_room(Priority::Low))).then(|| Loss {
            what: Lost::Stdout,
            count: std::mem::take(&mut self.dropped),
        })
    }

    fn close(&mut self) -> io::Result<()> {
        self.queue.close();
        match self.outcome.recv_timeout(FLUSH_WAIT) {
            Ok(Err(error)) if error.kind() != io::ErrorKind::BrokenPipe => Err(io::Error::new(
                error.kind(),
                format!("can't write to standard output: {error}"),
            )),
            _ => Ok(()),
        }
    }
}

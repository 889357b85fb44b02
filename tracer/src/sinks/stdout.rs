//! Standard output, on a thread of its own: its reader may stop reading at any time.

use std::io::{self, Write};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use bytes::Bytes;

use crate::delivery::{Outgoing, Priority, Queue, Shutdown, Sink};
use crate::event::{Body, Loss, Lost};
use crate::host;
use crate::render::Renderer;

const QUEUE_BYTES: usize = 8 << 20;

pub struct Stdout {
    renderer: Renderer,
    prints_signals: bool,
    queue: Queue<Bytes>,
    is_exiting: bool,
    outcome: Receiver<io::Result<()>>,
}

impl Stdout {
    /// Asks for a shutdown when it can write no more.
    pub fn start(renderer: Renderer, prints_signals: bool, shutdown: Shutdown) -> io::Result<Self> {
        let queue = Queue::new(QUEUE_BYTES);
        let (sender, outcome) = mpsc::channel();
        let texts = queue.clone();
        host::spawn("stdout", move || {
            let _ = sender.send(write_all(&texts));
            shutdown.request();
        })?;
        Ok(Self {
            renderer,
            prints_signals,
            queue,
            is_exiting: false,
            outcome,
        })
    }
}

fn write_all(texts: &Queue<Bytes>) -> io::Result<()> {
    while let Some((text, _receipt)) = texts.pop(Duration::MAX) {
        io::stdout().write_all(&text)?;
    }
    Ok(())
}

impl Sink for Stdout {
    fn send(&mut self, outgoing: &Outgoing) {
        let event = &outgoing.whole.event;
        let priority = match &event.body {
            Body::Signal(_)
            | Body::Loss(Loss {
                what: Lost::Signals,
                ..
            }) if !self.prints_signals => return,
            Body::Loss(loss) if loss.what == Lost::Stdout => Priority::Last,
            _ => Priority::of(event),
        };
        let text = match &self.renderer {
            Renderer::Json => outgoing.whole.json(),
            Renderer::Text(text) => text
                .render(event)
                .into_boxed_str()
                .into_boxed_bytes()
                .into(),
        };
        self.queue.push(text.clone(), text.len(), priority);
    }

    /// The reader that missed the events is the one that must hear of it, so this waits until it
    /// has caught up.
    fn take_loss(&mut self) -> Option<Loss> {
        if !self.is_exiting && self.queue.bytes() > QUEUE_BYTES / 4 {
            return None;
        }
        Loss::of(Lost::Stdout, self.queue.take_dropped())
    }

    /// What is waiting is not counted as lost: whoever reads the count has read that too.
    fn flush(&mut self, _: Instant) {
        self.is_exiting = true;
    }

    fn close(&mut self, deadline: Instant) -> io::Result<()> {
        self.queue.close();
        match self
            .outcome
            .recv_timeout(deadline.saturating_duration_since(Instant::now()))
        {
            Ok(Err(error)) if error.kind() != io::ErrorKind::BrokenPipe => Err(io::Error::new(
                error.kind(),
                format!("can't write to standard output: {error}"),
            )),
            _ => Ok(()),
        }
    }
}

//! `--on-event`: runs a command for each event, on threads of its own.

mod process;
mod program;
mod supervisor;

use std::io;
use std::time::{Duration, Instant};

use bytes::Bytes;

use self::process::Running;
pub use self::program::Program;
pub use self::supervisor::{SUPERVISE_HOOK, supervise};
use crate::delivery::{Outgoing, Queue, Sink, Topics};
use crate::event::{Body, Loss, Lost};
use crate::host;

const QUEUE_BYTES: usize = 2 << 20;
/// How many hooks run at once. One of them is kept for kills, which slow hooks for warnings would
/// otherwise hold up.
const MAX_RUNNING: usize = 4;
const TIME_LIMIT: Duration = Duration::from_mins(1);
/// At the agent's exit, how long the hooks have left.
const EXIT_WAIT: Duration = Duration::from_secs(1);

pub struct Hook {
    topics: Topics,
    queue: Queue<Call>,
    running: Running,
}

struct Call {
    input: Bytes,
    is_kill: bool,
}

impl Hook {
    pub fn start(program: &Program, topics: Topics) -> io::Result<Self> {
        Self::with_time_limit(program, topics, TIME_LIMIT)
    }

    fn with_time_limit(program: &Program, topics: Topics, limit: Duration) -> io::Result<Self> {
        let (queue, running) = (Queue::new(QUEUE_BYTES), Running::default());
        for index in 0..MAX_RUNNING {
            let (queue, running, program) = (queue.clone(), running.clone(), program.clone());
            let is_wanted = move |call: &Call| call.is_kill || index > 0;
            host::spawn("hook", move || {
                while let Some((call, receipt)) = queue.pop_where(Duration::MAX, is_wanted) {
                    if let Err(error) = running.run(&program, &call.input, limit) {
                        receipt.fail();
                        running.complain(&format!("{program} {error:#}"));
                    }
                }
            })?;
        }
        Ok(Self {
            topics,
            queue,
            running,
        })
    }
}

impl Sink for Hook {
    fn send(&mut self, outgoing: &Outgoing) {
        let event = &outgoing.whole.event;
        if let Some(priority) = self.topics.admit(event, &Lost::Hook) {
            let call = Call {
                input: outgoing.whole.json(),
                is_kill: matches!(event.body, Body::Kill(_)),
            };
            let bytes = call.input.len();
            self.queue.push(call, bytes, priority);
        }
    }

    fn take_loss(&mut self) -> Option<Loss> {
        Loss::of(Lost::Hook, self.queue.take_dropped())
    }

    fn flush(&mut self, deadline: Instant) {
        self.queue.flush(deadline.min(Instant::now() + EXIT_WAIT));
    }

    fn close(&mut self, deadline: Instant) -> io::Result<()> {
        self.flush(deadline);
        self.running.end_all();
        self.queue.close();
        Ok(())
    }
}

#[cfg(test)]
mod tests;

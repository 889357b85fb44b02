//! What all that talks to a network shares. Each talker has a thread of its own, which only its
//! flag starts, so that nothing on the way of a kill ever waits for a peer.

use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, Instant};
use std::{io, thread};

use tokio::runtime::Runtime;

/// At exit, how long a peer has to take what is left.
const FLUSH_WAIT: Duration = Duration::from_secs(2);

pub fn runtime() -> io::Result<Runtime> {
    // Name lookups are all that blocks.
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .max_blocking_threads(2)
        .build()
}

pub fn spawn(name: &str, runtime: Runtime, work: impl Future + Send + 'static) -> io::Result<()> {
    let thread = thread::Builder::new().name(name.into());
    thread.spawn(move || drop(runtime.block_on(work))).map(drop)
}

/// Waits a little while for `pending` to reach 0, and returns its last answer.
pub fn flush(pending: impl Fn() -> u64) -> u64 {
    let start = Instant::now();
    while pending() > 0 && start.elapsed() < FLUSH_WAIT {
        thread::sleep(FLUSH_WAIT / 100);
    }
    pending()
}

/// Waits that double, spread at random so that a fleet does not retry in step.
pub struct Backoff(Duration);

impl Default for Backoff {
    fn default() -> Self {
        Self(Duration::from_secs(1))
    }
}

impl Backoff {
    pub const LONGEST: Duration = Duration::from_secs(30);

    pub fn next_wait(&mut self) -> Duration {
        let random = RandomState::new().hash_one(0) as f64 / u64::MAX as f64;
        let wait = self.0.mul_f64(f64::midpoint(random, 1.0));
        self.0 = (self.0 * 2).min(Self::LONGEST);
        wait
    }
}

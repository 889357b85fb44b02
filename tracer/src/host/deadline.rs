//! Reads that can block for ever, such as of a stuck process's memory, run on threads of their own.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

/// With this many stuck, no more are started.
const MAX_THREADS: usize = 16;

static THREADS: AtomicUsize = AtomicUsize::new(0);

struct Permit;

impl Permit {
    fn take() -> Option<Self> {
        let add_one = |threads| (threads < MAX_THREADS).then_some(threads + 1);
        THREADS
            .fetch_update(Relaxed, Relaxed, add_one)
            .ok()
            .map(|_| Self)
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        THREADS.fetch_sub(1, Relaxed);
    }
}

/// The items that `work` yields within `limit`.
pub fn gather_within<T: Send + 'static>(
    limit: Duration,
    mut work: impl Iterator<Item = T> + Send + 'static,
) -> Vec<T> {
    let deadline = Instant::now() + limit;
    let (sender, receiver) = mpsc::channel();
    if let Some(permit) = Permit::take() {
        // If there is no memory for a thread, the sender is dropped and nothing is gathered.
        let _ = thread::Builder::new().name("reader".into()).spawn(move || {
            let _permit = permit;
            work.try_for_each(|item| sender.send(item))
        });
    } else {
        return Vec::new();
    }
    let next = || {
        receiver
            .recv_timeout(deadline.saturating_duration_since(Instant::now()))
            .ok()
    };
    std::iter::from_fn(next).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_came_before_a_hang_is_kept() {
        let (sender, never_ends) = mpsc::channel();
        sender.send(1).unwrap();
        assert_eq!(
            gather_within(Duration::from_secs(2), never_ends.into_iter()),
            [1]
        );
    }
}

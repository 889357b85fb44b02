//! Reads that can block for ever, such as of a stuck process's memory, run on threads of their own.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::{Duration, Instant};

static OF_THE_HOST: Readers = Readers::at_most(16);

/// The items that `work` yields within `limit`.
pub fn gather_within<T: Send + 'static>(
    limit: Duration,
    work: impl Iterator<Item = T> + Send + 'static,
) -> Vec<T> {
    let (deadline, receiver) = (Instant::now() + limit, OF_THE_HOST.start(work));
    let left = || deadline.saturating_duration_since(Instant::now());
    std::iter::from_fn(|| receiver.as_ref()?.recv_timeout(left()).ok()).collect()
}

/// Counts its threads. With all of them stuck, no more are started.
pub struct Readers {
    free: AtomicUsize,
}

struct Permit(&'static Readers);

impl Drop for Permit {
    fn drop(&mut self) {
        self.0.free.fetch_add(1, Relaxed);
    }
}

impl Readers {
    pub const fn at_most(threads: usize) -> Self {
        Self {
            free: AtomicUsize::new(threads),
        }
    }

    /// `None` when all of its threads are stuck, or there is no memory for one.
    pub fn start<T: Send + 'static>(
        &'static self,
        mut work: impl Iterator<Item = T> + Send + 'static,
    ) -> Option<Receiver<T>> {
        self.free
            .fetch_update(Relaxed, Relaxed, |it| it.checked_sub(1))
            .ok()?;
        let (permit, (sender, receiver)) = (Permit(self), mpsc::channel());
        let thread = thread::Builder::new().name("reader".into()).spawn(move || {
            let _permit = permit;
            work.try_for_each(|item| sender.send(item))
        });
        thread.ok().map(|_| receiver)
    }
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

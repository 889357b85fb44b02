//! Reads that can block for ever, such as of a stuck process's memory, run on threads of their own.

use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use crate::incident::Share;

/// The name of these threads.
pub const READER_THREAD: &str = "reader";
/// A workload that makes its reads hang ties up this many threads, and gets no more reads.
const MAX_PER_SHARE: usize = 4;
const MAX_THREADS: usize = 128;

/// The share of each thread that is running.
static RUNNING: Mutex<Vec<Share>> = Mutex::new(Vec::new());

/// The items that `work` yields within `limit`.
pub fn gather_within<T: Send + 'static>(
    limit: Duration,
    share: Share,
    work: impl Iterator<Item = T> + Send + 'static,
) -> Vec<T> {
    gather_each_within(limit, [(share, work)])
}

/// The same for several workloads side by side, so that one that hangs holds up no other.
pub fn gather_each_within<T: Send + 'static>(
    limit: Duration,
    works: impl IntoIterator<Item = (Share, impl Iterator<Item = T> + Send + 'static)>,
) -> Vec<T> {
    let (deadline, (sender, receiver)) = (Instant::now() + limit, mpsc::channel());
    for (share, work) in works {
        spawn(share, work, sender.clone());
    }
    drop(sender);
    let time_left = || deadline.saturating_duration_since(Instant::now());
    std::iter::from_fn(|| receiver.recv_timeout(time_left()).ok()).collect()
}

/// Starts `work` and does not wait. If it can't have a thread, the channel ends at once.
pub fn start_reader<T: Send + 'static>(
    share: Share,
    work: impl Iterator<Item = T> + Send + 'static,
) -> Receiver<T> {
    let (sender, receiver) = mpsc::channel();
    spawn(share, work, sender);
    receiver
}

fn spawn<T: Send + 'static>(
    share: Share,
    mut work: impl Iterator<Item = T> + Send + 'static,
    sender: Sender<T>,
) {
    let Some(permit) = Permit::take(share) else {
        return;
    };
    let spawned = thread::Builder::new()
        .name(READER_THREAD.into())
        .spawn(move || {
            let _ = work.try_for_each(|item| sender.send(item));
            // Before the channel ends, so that whoever waits for that finds the thread free.
            drop(permit);
        });
    if let Err(error) = spawned {
        log::debug!("can't start a thread to read with: {error}");
    }
}

struct Permit(Share);

fn running() -> MutexGuard<'static, Vec<Share>> {
    RUNNING.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Permit {
    fn take(share: Share) -> Option<Self> {
        let mut running = running();
        let own = running.iter().filter(|&&other| other == share).count();
        if own >= MAX_PER_SHARE || running.len() >= MAX_THREADS {
            return None;
        }
        running.push(share);
        Some(Self(share))
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        let mut running = running();
        if let Some(index) = running.iter().position(|&share| share == self.0) {
            running.swap_remove(index);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_came_before_a_hang_is_kept() {
        let (sender, never_ends) = mpsc::channel();
        sender.send(1).unwrap();
        let read = gather_within(
            Duration::from_secs(2),
            Share::of(&"slow"),
            never_ends.into_iter(),
        );
        assert_eq!(read, [1]);
    }

    #[test]
    fn a_workload_whose_reads_hang_takes_none_from_another() {
        let hang = |_| {
            let (sender, never_ends) = mpsc::channel::<u8>();
            (
                sender,
                start_reader(Share::of(&"stuck"), never_ends.into_iter()),
            )
        };
        let _hanging: Vec<_> = (0..2 * MAX_THREADS).map(hang).collect();
        let read = gather_within(
            Duration::from_mins(1),
            Share::of(&"healthy"),
            [7].into_iter(),
        );
        assert_eq!(read, [7]);
    }
}

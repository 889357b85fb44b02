//! The queue between a thread that must not wait and one that may.
//!
//! It is bounded in bytes. Kills keep their order and go ahead of the rest, which gets half of the
//! room at most. When the rest has to give way, the workload that holds the most of it goes first.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};
use tokio::sync::Notify;

use crate::event::{Body, Event};
use crate::incident::QuotaKey;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Priority {
    Kill,
    /// Treated as a kill, and never counted as dropped. For the `loss` event that reports this
    /// queue's own drops, which would otherwise cause another every second.
    Uncounted,
    Other(QuotaKey),
    /// Always finds room, behind all else. Only for what can't come again before it is taken.
    Last,
}

impl Priority {
    pub fn of(event: &Event) -> Self {
        match &event.body {
            Body::Start(_) | Body::Kill(_) | Body::Loss(_) => Self::Kill,
            Body::Stop(_) => Self::Last,
            body => {
                let share = body.cgroup().map_or(QuotaKey::AGENT, QuotaKey::of_cgroup);
                Self::Other(share)
            }
        }
    }
}

pub struct Queue<T>(Arc<SharedQueue<T>>);

struct SharedQueue<T> {
    state: Mutex<QueueState<T>>,
    changed: Condvar,
    /// The same for a consumer on the network's runtime.
    pushed: Notify,
}

struct QueuedItem<T> {
    item: T,
    bytes: usize,
    priority: Priority,
}

struct QueueState<T> {
    capacity: usize,
    kills: VecDeque<QueuedItem<T>>,
    others: VecDeque<QueuedItem<T>>,
    /// This and the next two include what has been taken and is still being delivered.
    bytes: usize,
    other_bytes: usize,
    unfinished: u64,
    /// Only of what is waiting in `others`.
    bytes_by_share: HashMap<QuotaKey, usize>,
    dropped: u64,
    has_turned_away: bool,
    is_closed: bool,
    /// A flush ran out of time, and what was left has been counted as dropped.
    has_given_up: bool,
}

/// Keeps an item's room taken until its delivery is over, which is when this is dropped.
pub struct Receipt<T> {
    queue: Queue<T>,
    bytes: usize,
    priority: Priority,
}

impl<T> Clone for Queue<T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<T> Queue<T> {
    pub fn new(capacity: usize) -> Self {
        let state = QueueState {
            capacity,
            kills: VecDeque::new(),
            others: VecDeque::new(),
            bytes: 0,
            other_bytes: 0,
            unfinished: 0,
            bytes_by_share: HashMap::new(),
            dropped: 0,
            has_turned_away: false,
            is_closed: false,
            has_given_up: false,
        };
        Self(Arc::new(SharedQueue {
            state: Mutex::new(state),
            changed: Condvar::new(),
            pushed: Notify::new(),
        }))
    }

    fn lock(&self) -> MutexGuard<'_, QueueState<T>> {
        self.0.state.lock()
    }

    fn wait_while(
        &self,
        timeout: Duration,
        condition: impl FnMut(&mut QueueState<T>) -> bool,
    ) -> MutexGuard<'_, QueueState<T>> {
        let mut state = self.lock();
        (self.0.changed).wait_while_for(&mut state, condition, timeout);
        state
    }

    /// Never waits. `heap_bytes` is what the item points to. Returns what there was no room for,
    /// which is this item or the ones that gave way to it.
    pub fn push(&self, item: T, heap_bytes: usize, priority: Priority) -> Vec<T> {
        let bytes = heap_bytes + size_of::<QueuedItem<T>>();
        let dropped = self.lock().push(QueuedItem {
            item,
            bytes,
            priority,
        });
        self.0.changed.notify_all();
        self.0.pushed.notify_one();
        dropped
    }

    /// `None` after `timeout`, or once the queue is closed and empty.
    pub fn pop(&self, timeout: Duration) -> Option<(T, Receipt<T>)> {
        self.pop_where(timeout, |_| true)
    }

    pub fn pop_where(
        &self,
        timeout: Duration,
        is_wanted: impl Fn(&T) -> bool,
    ) -> Option<(T, Receipt<T>)> {
        let mut found = None;
        drop(self.wait_while(timeout, |state| {
            found = state.take(&is_wanted);
            found.is_none() && !state.is_closed
        }));
        let QueuedItem {
            item,
            bytes,
            priority,
        } = found?;
        let queue = self.clone();
        Some((
            item,
            Receipt {
                queue,
                bytes,
                priority,
            },
        ))
    }

    pub async fn next(&self) -> (T, Receipt<T>) {
        loop {
            match self.pop(Duration::ZERO) {
                Some(taken) => return taken,
                None => self.0.pushed.notified().await,
            }
        }
    }

    /// What is waiting, and what is being delivered.
    pub fn bytes(&self) -> usize {
        self.lock().bytes
    }

    /// Whether everything was delivered within `timeout`.
    pub fn wait_until_empty(&self, timeout: Duration) -> bool {
        self.wait_while(timeout, |state| state.bytes > 0).bytes == 0
    }

    /// For the exit. What is not delivered by `deadline` counts as dropped, and a consumer that
    /// has missed one deadline is not waited for again.
    pub fn flush(&self, deadline: Instant) {
        let timeout = deadline.saturating_duration_since(Instant::now());
        let mut state = self.wait_while(timeout, |state| state.bytes > 0 && !state.has_given_up);
        if state.bytes > 0 && !state.has_given_up {
            state.dropped += state.unfinished;
            state.has_given_up = true;
        }
    }

    /// How many items were dropped, or failed, since the last call.
    pub fn take_dropped(&self) -> u64 {
        std::mem::take(&mut self.lock().dropped)
    }

    pub fn close(&self) {
        self.lock().is_closed = true;
        self.0.changed.notify_all();
    }

    pub fn has_kill(&self) -> bool {
        !self.lock().kills.is_empty()
    }

    pub fn is_closed(&self) -> bool {
        self.lock().is_closed
    }

    pub fn is_finished(&self) -> bool {
        let state = self.lock();
        state.is_closed && state.kills.is_empty() && state.others.is_empty()
    }
}

impl<T> QueueState<T> {
    fn push(&mut self, entry: QueuedItem<T>) -> Vec<T> {
        let mut dropped = Vec::new();
        while !self.has_room(&entry) {
            let Some(evicted) = self.evict_for(&entry) else {
                // One kill may be larger than the whole queue.
                let may_overfill = self.kills.is_empty() && self.bytes <= self.capacity;
                if matches!(entry.priority, Priority::Other(_)) || !may_overfill {
                    self.has_turned_away = true;
                    self.dropped += u64::from(entry.priority != Priority::Uncounted);
                    dropped.push(entry.item);
                    return dropped;
                }
                break;
            };
            self.release(evicted.bytes, evicted.priority);
            self.dropped += 1;
            dropped.push(evicted.item);
        }
        self.bytes += entry.bytes;
        self.unfinished += u64::from(entry.priority != Priority::Uncounted);
        match entry.priority {
            Priority::Kill | Priority::Uncounted => self.kills.push_back(entry),
            Priority::Last => self.others.push_back(entry),
            Priority::Other(share) => {
                self.other_bytes += entry.bytes;
                *self.bytes_by_share.entry(share).or_default() += entry.bytes;
                self.others.push_back(entry);
            }
        }
        dropped
    }

    fn has_room(&self, entry: &QueuedItem<T>) -> bool {
        let fits = self.bytes + entry.bytes <= self.capacity;
        match entry.priority {
            Priority::Kill | Priority::Uncounted => fits,
            Priority::Other(_) => fits && self.other_bytes + entry.bytes <= self.capacity / 2,
            Priority::Last => true,
        }
    }

    /// The newest item of the largest share, unless the newcomer's own would then be the largest.
    fn evict_for(&mut self, entry: &QueuedItem<T>) -> Option<QueuedItem<T>> {
        let (&largest, &held) = self
            .bytes_by_share
            .iter()
            .max_by_key(|(_, bytes)| **bytes)?;
        if let Priority::Other(own) = entry.priority
            && self.bytes_by_share.get(&own).unwrap_or(&0) + entry.bytes >= held
        {
            return None;
        }
        let is_largest = |other: &QueuedItem<T>| other.priority == Priority::Other(largest);
        let index = self.others.iter().rposition(is_largest)?;
        self.remove_other(index)
    }

    fn take(&mut self, is_wanted: impl Fn(&T) -> bool) -> Option<QueuedItem<T>> {
        let is_wanted = |entry: &QueuedItem<T>| is_wanted(&entry.item);
        match self.kills.iter().position(is_wanted) {
            Some(index) => self.kills.remove(index),
            None => self.remove_other(self.others.iter().position(is_wanted)?),
        }
    }

    fn remove_other(&mut self, index: usize) -> Option<QueuedItem<T>> {
        let entry = self.others.remove(index)?;
        if let Priority::Other(share) = entry.priority
            && let Some(held) = self.bytes_by_share.get_mut(&share)
        {
            *held -= entry.bytes;
            if *held == 0 {
                self.bytes_by_share.remove(&share);
            }
        }
        Some(entry)
    }

    fn release(&mut self, bytes: usize, priority: Priority) {
        self.bytes -= bytes;
        self.unfinished -= u64::from(priority != Priority::Uncounted);
        if matches!(priority, Priority::Other(_)) {
            self.other_bytes -= bytes;
        }
    }
}

impl<T> Receipt<T> {
    /// Whether the queue has had no room for some item since this was last asked of it.
    pub fn is_in_the_way(&self) -> bool {
        std::mem::take(&mut self.queue.lock().has_turned_away)
    }

    /// The item was not delivered, and never will be.
    pub fn fail(self) {
        let mut state = self.queue.lock();
        state.dropped += u64::from(self.priority != Priority::Uncounted && !state.has_given_up);
    }
}

impl<T> Drop for Receipt<T> {
    fn drop(&mut self) {
        self.queue.lock().release(self.bytes, self.priority);
        self.queue.0.changed.notify_all();
    }
}

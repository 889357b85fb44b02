//! A bounded queue between two threads, whose second half is kept for kills.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Priority {
    /// Gives way once the queue is half full.
    Low,
    High,
    /// Always finds room. Only for what can't come again before it has been taken.
    Final,
}

pub enum Popped<T> {
    Item(T),
    TimedOut,
    /// Closed, and empty.
    Finished,
}

pub struct Queue<T>(Arc<(Mutex<State<T>>, Condvar)>);

struct State<T> {
    items: VecDeque<(T, usize)>,
    weight: usize,
    capacity: usize,
    is_closed: bool,
}

impl<T> Clone for Queue<T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<T> Queue<T> {
    /// The last item may take the weight beyond `capacity`, so that none is too heavy to fit.
    pub fn new(capacity: usize) -> Self {
        let state = State {
            items: VecDeque::new(),
            weight: 0,
            capacity,
            is_closed: false,
        };
        Self(Arc::new((Mutex::new(state), Condvar::new())))
    }

    fn lock(&self) -> MutexGuard<'_, State<T>> {
        self.0.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn is_empty(&self) -> bool {
        self.lock().items.is_empty()
    }

    pub fn has_room(&self, priority: Priority) -> bool {
        self.lock().has_room(priority)
    }

    /// Whether there was room. Never waits.
    pub fn push(&self, item: T, weight: usize, priority: Priority) -> bool {
        let mut state = self.lock();
        let has_room = state.has_room(priority);
        if has_room {
            state.weight += weight;
            state.items.push_back((item, weight));
            self.0.1.notify_one();
        }
        has_room
    }

    pub fn pop(&self, timeout: Duration) -> Popped<T> {
        let is_idle = |state: &mut State<T>| state.items.is_empty() && !state.is_closed;
        let waited = self.0.1.wait_timeout_while(self.lock(), timeout, is_idle);
        let (mut state, _) = waited.unwrap_or_else(PoisonError::into_inner);
        match state.items.pop_front() {
            Some((item, weight)) => {
                state.weight -= weight;
                Popped::Item(item)
            }
            None if state.is_closed => Popped::Finished,
            None => Popped::TimedOut,
        }
    }

    pub fn close(&self) {
        self.lock().is_closed = true;
        self.0.1.notify_all();
    }
}

impl<T> State<T> {
    fn has_room(&self, priority: Priority) -> bool {
        match priority {
            Priority::Low => self.weight < self.capacity / 2,
            Priority::High => self.weight < self.capacity,
            Priority::Final => true,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_second_half_is_for_kills() {
        let queue = Queue::new(4);
        let priorities = [
            Priority::Low,
            Priority::Low,
            Priority::High,
            Priority::High,
            Priority::Final,
        ];
        assert_eq!(
            priorities.map(|it| queue.push(it, 2, it)),
            [true, false, true, false, true]
        );
        queue.close();
        for expected in [Priority::Low, Priority::High, Priority::Final] {
            assert!(matches!(queue.pop(Duration::MAX), Popped::Item(it) if it == expected));
        }
        assert!(matches!(queue.pop(Duration::MAX), Popped::Finished));
    }
}

//! Where kills come from.

use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::Duration;

use crate::event::{Event, Loss, Step};
use crate::incident::{EndedCgroup, Exit, Incident, LastWords, LastWordsWanted};

pub enum News {
    Incident(Box<Incident>),
    CgroupEnded(EndedCgroup),
    ProcessExited(Exit),
    LastWords(LastWords),
    /// For the history alone.
    Usage(Vec<Event>),
    Loss(Loss),
    /// Every kill from before this uptime has been passed on.
    CompleteUntil(Duration),
}

/// A source of kills. Its descriptor is readable when it has news. All times are uptimes.
pub trait Feed: AsFd {
    fn step(&self) -> Step;

    fn hooks(&self) -> Vec<String>;

    /// `None` if it has no such news.
    fn last_words(&self) -> Option<Arc<dyn LastWordsWanted>> {
        None
    }

    /// When to call `drain` though the descriptor is not readable.
    fn deadline(&self) -> Option<Duration>;

    /// Passes on all that is ready, without waiting. With `Duration::MAX` for `now`, it gives up on
    /// what is not whole yet.
    fn drain(&mut self, now: Duration, tell: &mut dyn FnMut(News));

    /// After `drain(now)`: the time before which it has passed on every kill.
    fn complete_until(&self, now: Duration) -> Duration;
}

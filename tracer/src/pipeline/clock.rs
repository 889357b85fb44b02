//! The time, as the pipeline sees it. A test that replays records brings its own.

use std::time::Duration;

use crate::event::Origin;
use crate::host::{self, Host};

pub trait Clock: Send {
    /// The time since boot.
    fn uptime(&self) -> Duration;

    /// When and where something was that happened at this uptime.
    fn origin_at(&self, uptime: Duration) -> Origin;
}

impl Clock for Host {
    fn uptime(&self) -> Duration {
        host::uptime()
    }

    fn origin_at(&self, uptime: Duration) -> Origin {
        Self::origin_at(self, uptime)
    }
}

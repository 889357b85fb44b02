//! The last fallback: kills as the kernel logs them.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Duration;

use rustix::event::{EventfdFlags, eventfd};

use super::feed::{Feed, News};
use crate::event::{Loss, Lost, Step};
use crate::host;
use crate::sources::kernel_log::Follower;

/// How often to look, where the log has no descriptor to wait on.
const POLL: Duration = Duration::from_secs(1);

pub struct LogFeed {
    log: Follower,
    /// Stands in where the log has no descriptor.
    never_readable: OwnedFd,
    looked: Duration,
    /// When a report that may still be open last grew.
    grew: Option<Duration>,
    /// The latest look after which no report was open.
    settled: Duration,
}

impl LogFeed {
    pub fn open() -> io::Result<Self> {
        Ok(Self {
            log: Follower::from_now()?,
            never_readable: eventfd(0, EventfdFlags::CLOEXEC)?,
            looked: host::uptime(),
            grew: None,
            settled: Duration::ZERO,
        })
    }
}

impl AsFd for LogFeed {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.log.descriptor().unwrap_or(self.never_readable.as_fd())
    }
}

impl Feed for LogFeed {
    fn step(&self) -> Step {
        Step::KernelLog
    }

    fn hooks(&self) -> Vec<String> {
        Vec::new()
    }

    fn deadline(&self) -> Option<Duration> {
        let poll = self.log.descriptor().is_none().then(|| self.looked + POLL);
        self.grew
            .map(|grew| grew + self.log.settling_time())
            .or(poll)
    }

    fn drain(&mut self, now: Duration, tell: &mut dyn FnMut(News)) {
        self.looked = host::uptime();
        if self.log.read() {
            self.grew = Some(self.looked);
        }
        let grew = self.grew.unwrap_or(self.looked);
        let is_settled = now >= grew + self.log.settling_time();
        if is_settled {
            self.grew = None;
        }
        if self.grew.is_none() {
            self.settled = self.looked;
        }
        for mut incident in self.log.take_kills(is_settled) {
            // The log's clock drifts from the system's, and stops during a suspend.
            incident.uptime = Some(grew);
            tell(News::Incident(Box::new(incident)));
        }
        if let count @ 1.. = self.log.take_overruns() {
            let what = Lost::KernelLog;
            tell(News::Loss(Loss { what, count }));
        }
    }

    fn complete_until(&self, _: Duration) -> Duration {
        self.settled
    }
}

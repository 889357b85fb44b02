//! Which feed `trace` gets, and what it says when that is not the best one.

use anyhow::{Result, bail};

use crate::pipeline::{Feed, LogFeed, ProbeFeed};
use crate::platforms::Platforms;
use crate::sources::probes::Attach;

#[derive(Clone, Copy, PartialEq)]
pub enum FeedChoice {
    /// The probes, or the kernel's log where they can't be loaded.
    Auto,
    Probes,
    KernelLog,
}

pub fn open(choice: FeedChoice, attach: Attach, platforms: Platforms) -> Result<Box<dyn Feed>> {
    if choice == FeedChoice::KernelLog {
        return match LogFeed::open() {
            Ok(feed) => Ok(Box::new(feed)),
            Err(error) => bail!(
                "can't read the kernel's log: {error}.\nRun it with sudo, or grant CAP_SYSLOG."
            ),
        };
    }
    let obstacle = match ProbeFeed::attach(attach, platforms) {
        Ok(feed) => return Ok(Box::new(feed)),
        Err(obstacle) => obstacle,
    };
    let fix = obstacle.fix();
    match (choice == FeedChoice::Auto).then(LogFeed::open) {
        Some(Ok(feed)) => {
            log::warn!(
                "following the kernel's log, since {obstacle}.\n\
                     Kills will lack command lines and the last seconds of their timeline, and \
                     past 10 in 5 s their cgroup and limit.\n{fix}"
            );
            Ok(Box::new(feed))
        }
        Some(Err(_)) => {
            bail!("can't trace: {obstacle}, and the kernel's log is closed too.\n{fix}")
        }
        None => bail!("can't trace: {obstacle}.\n{fix}"),
    }
}

//! Where kills come from.

use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

use crate::assembly::{Assembler, EndedCgroup};
use crate::event::{Loss, Lost, Step};
use crate::host;
use crate::incident::Incident;
use crate::killers;
use crate::probes::{Attach, Obstacle, Probes};

pub enum News {
    Incident(Box<Incident>),
    CgroupEnded(EndedCgroup),
    Loss(Loss),
}

/// A source of kills. Its descriptor is readable when it has news.
pub trait Feed: AsFd {
    fn step(&self) -> Step;

    fn hooks(&self) -> Vec<String>;

    /// The uptime at which to call `drain` though the descriptor is not readable.
    fn deadline(&self) -> Option<Duration>;

    /// Passes on all that is ready, without waiting. `now` is the uptime, or `Duration::MAX` to
    /// give up on what is not whole yet.
    fn drain(&mut self, now: Duration, tell: &mut dyn FnMut(News));
}

pub struct ProbeFeed {
    probes: Probes,
    assembler: Assembler,
}

impl ProbeFeed {
    pub fn attach(how: Attach) -> Result<Self, Obstacle> {
        let probes = Probes::attach(how)?;
        for (feature, state) in &probes.features {
            if let Err(obstacle) = state {
                log::warn!("going without {}: {obstacle}", feature.name);
            }
        }
        Ok(Self {
            probes,
            assembler: Assembler::new(host::page_bytes()),
        })
    }
}

impl AsFd for ProbeFeed {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.probes.as_fd()
    }
}

impl Feed for ProbeFeed {
    fn step(&self) -> Step {
        self.probes.step.clone()
    }

    fn hooks(&self) -> Vec<String> {
        self.probes.hooks()
    }

    fn deadline(&self) -> Option<Duration> {
        self.assembler.deadline()
    }

    fn drain(&mut self, now: Duration, tell: &mut dyn FnMut(News)) {
        let assembler = &mut self.assembler;
        loop {
            let pushed = self
                .probes
                .next(|record| assembler.push(record, host::uptime()));
            // No deadline has passed while records are waiting: the agent may have been frozen.
            let drained_until = if pushed.is_some() {
                Duration::ZERO
            } else {
                now
            };
            while let Some(mut incident) = assembler.pop(drained_until) {
                killers::recognise_daemon(&mut incident);
                tell(News::Incident(Box::new(incident)));
            }
            match pushed {
                Some(Some(ended)) => tell(News::CgroupEnded(ended)),
                Some(None) => {}
                None => break,
            }
        }
        let unassembled = (Lost::Signals, assembler.take_dropped_signals());
        for (what, count) in self.probes.take_losses().into_iter().chain([unassembled]) {
            if count > 0 {
                tell(News::Loss(Loss { what, count }));
            }
        }
    }
}

//! Asks the inspector about one workload's code, for the thread that reads the ring. The samples of all
//! other workloads wait meanwhile, so a workload is waited for only so much.

use std::os::fd::OwnedFd;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use crate::event::Lost;
use crate::host;
use crate::incident::QuotaKey;
use crate::inspector::{self, Question};

const LONGEST_WAIT: Duration = Duration::from_secs(1);
/// Each second of waiting is earned back in this many, and at most `2 * LONGEST_WAIT` are saved up.
const PAYOFF: u32 = 10;
/// An earlier question of the workload's is waited for until it has run this long.
const WAIT_FOR_ANOTHER: Duration = Duration::from_millis(100);
/// The same for a lookup of names that a sample has set off. That holds up the samples of new code
/// alone, so giving those up would skew the shares of the rest.
const WAIT_FOR_NAMES: Duration = Duration::from_millis(500);
/// After a wait in vain, no earlier question of the workload's is waited for during this time. A
/// neighbour that dies during such a wait has no stacks.
const IMPATIENCE: Duration = Duration::from_mins(1);

/// The sample is lost to one of its workload's limits, and has been counted.
pub struct LeftOut;

impl LeftOut {
    pub fn counted() -> Self {
        inspector::count_lost(Lost::Stacks, 1);
        Self
    }
}

pub struct Asker {
    pub share: QuotaKey,
    /// When the time that it has been waited for is earned back.
    in_debt_until: Duration,
    patient_until: Duration,
    impatient_until: Duration,
}

impl Asker {
    pub fn new(share: QuotaKey) -> Self {
        Self {
            share,
            in_debt_until: Duration::ZERO,
            patient_until: Duration::ZERO,
            impatient_until: Duration::ZERO,
        }
    }

    pub fn note_lookup_of_names(&mut self) {
        self.patient_until = host::uptime() + WAIT_FOR_NAMES;
    }

    pub fn is_in_debt(&self, now: Duration) -> bool {
        self.in_debt_until > now
    }

    pub fn answers<Q: Question>(
        &mut self,
        question: &Q,
        handle: Option<Arc<OwnedFd>>,
    ) -> Result<impl Iterator<Item = (Q::Answer, Option<OwnedFd>)> + use<Q>, LeftOut> {
        let began = host::uptime();
        let saved =
            (2 * LONGEST_WAIT).saturating_sub(self.in_debt_until.saturating_sub(began) / PAYOFF);
        if saved < WAIT_FOR_ANOTHER {
            return Err(LeftOut::counted());
        }
        let (sender, answers) = mpsc::channel();
        let pending =
            inspector::ask_with_handle(self.share, question, handle, move |answer, handle| {
                drop(sender.send((answer, handle)));
            });
        let mut deadline = began + saved.min(LONGEST_WAIT);
        if pending.behind_since.is_some() && began < self.impatient_until {
            deadline = began;
        } else if let Some(since) = pending.behind_since {
            deadline = deadline.min(self.patient_until.max(since + WAIT_FOR_ANOTHER));
        }
        let is_answered = pending.wait_until(deadline);
        self.in_debt_until =
            self.in_debt_until.max(began) + host::uptime().saturating_sub(began) * PAYOFF;
        if !is_answered {
            pending.give_up();
            self.impatient_until = began + IMPATIENCE;
            return Err(LeftOut);
        }
        Ok(std::iter::from_fn(move || answers.try_recv().ok()))
    }
}

//! A question as its asker sees it, and the count of those that went unanswered.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use crate::event::{Loss, Lost};
use crate::host;

/// A workload that has kept an inspector for this long is not waited for meanwhile.
const SLOW: Duration = Duration::from_millis(400);

static LOSSES: Mutex<BTreeMap<Lost, u64>> = Mutex::new(BTreeMap::new());

#[derive(Debug, Clone, Copy, PartialEq)]
enum Progress {
    Open,
    Answered,
    Lost,
}

/// Clones are of the same question.
#[derive(Clone)]
pub struct Pending {
    progress: Arc<(Mutex<Progress>, Condvar)>,
    loss: Lost,
    /// When an inspector began on an earlier question of the same workload, if this one had to wait for it.
    pub behind_since: Option<Duration>,
    asked_at: Duration,
}

impl Pending {
    pub(super) fn new(loss: Lost) -> Self {
        Self {
            progress: Arc::new((Mutex::new(Progress::Open), Condvar::new())),
            loss,
            behind_since: None,
            asked_at: host::uptime(),
        }
    }

    /// Whether more answers may still come.
    pub fn is_open(&self) -> bool {
        *self.progress.0.lock() == Progress::Open
    }

    /// Waits until this uptime at most, and says whether every answer has come.
    pub fn wait_until(&self, deadline: Duration) -> bool {
        let is_behind_a_slow_one = self
            .behind_since
            .is_some_and(|since| since + SLOW < self.asked_at);
        let is_waiting =
            |progress: &mut Progress| *progress == Progress::Open && !is_behind_a_slow_one;
        let wait = deadline.saturating_sub(host::uptime());
        let mut progress = self.progress.0.lock();
        (self.progress.1).wait_while_for(&mut progress, is_waiting, wait);
        *progress == Progress::Answered
    }

    /// Counts the question as lost, unless it is over already. If it is still waiting for an
    /// inspector, it will not be asked.
    pub fn give_up(&self) {
        if self.close(Progress::Lost) {
            count_lost(self.loss.clone(), 1);
        }
    }

    pub(super) fn note_answered(&self) {
        self.close(Progress::Answered);
    }

    fn close(&self, outcome: Progress) -> bool {
        let mut progress = self.progress.0.lock();
        let was_open = *progress == Progress::Open;
        if was_open {
            *progress = outcome;
            self.progress.1.notify_all();
        }
        was_open
    }
}

/// Counts what was left out of a workload's details for a limit.
pub fn count_lost(what: Lost, count: u64) {
    *LOSSES.lock().entry(what).or_default() += count;
}

/// What has been counted since the last call.
pub fn take_losses() -> Vec<Loss> {
    let losses = std::mem::take(&mut *LOSSES.lock());
    losses
        .into_iter()
        .filter_map(|(what, count)| Loss::of(what, count))
        .collect()
}

//! What the thread that reads the ring shares with those that ask it for answers.

use std::collections::HashMap;
use std::time::Duration;

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::deaths::Deaths;
use super::mirror::{Counted, Mirror};
use super::probes::Probes;
use crate::event::Lost;
use crate::{host, inspector};

pub struct Shared {
    state: Mutex<State>,
    /// Notified for each census that was asked for.
    pub answered: Condvar,
}

/// Nothing that can block is done while it is locked.
pub struct State {
    pub probes: Probes,
    pub mirror: Mirror,
    pub deaths: Deaths,
    /// The censuses that have arrived, while someone waits for them.
    pub answers: Option<Answers>,
}

pub struct Answers {
    /// An earlier census is a late answer to an earlier question.
    pub asked_at: Duration,
    pub tables: HashMap<u32, Vec<Counted>>,
}

impl Shared {
    pub fn new(probes: Probes) -> Self {
        Self {
            state: Mutex::new(State {
                probes,
                mirror: Mirror::default(),
                deaths: Deaths::default(),
                answers: None,
            }),
            answered: Condvar::new(),
        }
    }

    pub fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    /// Takes a census of each table now, and returns what arrives within `limit`. The ring is
    /// in order, so by then the reader has also seen all that came before.
    pub fn take_censuses(&self, tables: &[u32], limit: Duration) -> Vec<Counted> {
        let mut state = self.lock();
        state.answers = Some(Answers {
            asked_at: host::uptime(),
            tables: HashMap::new(),
        });
        let asked = tables
            .iter()
            .filter(|&&table| state.probes.take_census(table));
        let expected = asked.count();
        let is_waiting = |state: &mut State| {
            (state.answers.as_ref()).is_some_and(|answers| answers.tables.len() < expected)
        };
        let wait = self.answered.wait_while_for(&mut state, is_waiting, limit);
        inspector::count_lost(Lost::Stacks, wait.timed_out().into());
        let answers = state.answers.take().into_iter();
        (answers.flat_map(|answers| answers.tables.into_values().flatten())).collect()
    }
}

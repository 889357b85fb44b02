//! The memory that the agent spends on knowing one workload's code: its mappings, files and names.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// A workload may take this much, and only `ASSURED_BYTES` once all together take `MAX_TOTAL_BYTES`.
const MAX_WORKLOAD_BYTES: usize = 2 << 20;
const ASSURED_BYTES: usize = 32 << 10;
const MAX_TOTAL_BYTES: usize = 6 << 20;

/// How much a workload may have of one kind of memory, when all workloads together have `total`.
pub fn allowance(total: usize) -> usize {
    match total {
        ..MAX_TOTAL_BYTES => MAX_WORKLOAD_BYTES,
        _ => ASSURED_BYTES,
    }
}

/// Clones are of the same workload.
#[derive(Debug, Clone, Default)]
pub struct Budget {
    own: Arc<AtomicUsize>,
    total: Arc<AtomicUsize>,
}

/// Bytes that count against a budget until this is dropped.
#[derive(Debug)]
pub struct Charge(Budget, usize);

impl Budget {
    /// For another workload, with the same total.
    pub fn sibling(&self) -> Self {
        Self {
            own: Arc::default(),
            total: self.total.clone(),
        }
    }

    pub fn has_room(&self, bytes: usize) -> bool {
        self.own.load(Relaxed) + bytes <= allowance(self.total.load(Relaxed))
    }

    pub fn charge(&self, bytes: usize) -> Option<Charge> {
        self.has_room(bytes).then(|| {
            self.own.fetch_add(bytes, Relaxed);
            self.total.fetch_add(bytes, Relaxed);
            Charge(self.clone(), bytes)
        })
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.0.own.fetch_sub(self.1, Relaxed);
        self.0.total.fetch_sub(self.1, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn workloads_that_take_all_they_can_leave_another_its_assured_part() {
        let quiet = Budget::default();
        let fill = |budget: Budget| std::iter::from_fn(move || budget.charge(1 << 10));
        let taken: Vec<_> = (0..10).flat_map(|_| fill(quiet.sibling())).collect();
        assert_eq!(taken.len() << 10, MAX_TOTAL_BYTES + 7 * ASSURED_BYTES);
        assert!(quiet.has_room(ASSURED_BYTES) && !quiet.has_room(2 * ASSURED_BYTES));
        drop(taken);
        assert!(quiet.has_room(MAX_WORKLOAD_BYTES));
    }
}

//! Whether a workload's latest Slurm jobs failed. A job that fails on one of its nodes can look
//! whole on the others, and the nodes' events come in any order.

const KEPT: usize = 4;

/// Each job's id and whether it failed anywhere, highest id first.
#[derive(Default)]
pub struct LatestJobs(Vec<(u32, bool)>);

impl LatestJobs {
    pub fn add(&mut self, id: u64, has_failed: bool) {
        // Slurm's ids have 32 bits.
        let id = u32::try_from(id).unwrap_or(u32::MAX);
        match self.0.binary_search_by(|(other, _)| id.cmp(other)) {
            Ok(index) => self.0[index].1 |= has_failed,
            Err(index @ ..KEPT) => {
                self.0.truncate(KEPT - 1);
                self.0.reserve_exact(1);
                self.0.insert(index, (id, has_failed));
            }
            Err(_) => {}
        }
    }

    pub fn have_all_failed(&self) -> bool {
        !self.0.is_empty() && self.0.iter().all(|&(_, has_failed)| has_failed)
    }
}

//! A change, in the words of whoever owns the limit.

mod kubernetes;
mod plain;
mod ray;
mod slurm;

pub use self::slurm::smaller_request;
use super::causes::Workers;
use super::{Case, Finding};
use crate::event::Level;

/// A new limit.
pub struct Change {
    /// Completes "Try …".
    pub phrase: String,
    pub command: Option<String>,
    pub fragment: Option<String>,
}

impl Change {
    fn in_words(phrase: String) -> Self {
        Self {
            phrase,
            command: None,
            fragment: None,
        }
    }
}

pub fn set_limit(case: &Case, bytes: u64) -> Change {
    let workload = case.incident.workload.clone().unwrap_or_default();
    match case.level() {
        Some(Level::Container | Level::Pod) if workload.kubernetes.is_some() => {
            kubernetes::set_limit(case, bytes)
        }
        Some(Level::SlurmJob | Level::SlurmStep) => slurm::set_limit(case, bytes),
        _ => plain::set_limit(case, &workload, bytes),
    }
}

/// Whose limit the user knows it as, where that is not the cgroup that the kernel names.
pub fn owner(case: &Case) -> Option<&'static str> {
    plain::is_run(case).then_some("the command")
}

/// What to do when no higher limit fits this node.
pub fn larger_node(case: &Case) -> &'static str {
    match case.level() {
        Some(Level::SlurmJob | Level::SlurmStep) => {
            "spread the job over more nodes, or ask for larger ones"
        }
        _ => "use less, or move it to a larger one",
    }
}

/// How to run only as many workers as fit.
pub fn fewer_workers(case: &Case, workers: &Workers) -> Option<String> {
    ray::fewer_workers(workers).or_else(|| slurm::fewer_workers(case, workers))
}

/// What else the workload's own system would have its users know.
pub fn add_notes(case: &Case, finding: &mut Finding) {
    kubernetes::add_notes(case, finding);
    slurm::add_notes(case, finding);
    ray::add_notes(case, finding);
}

//! Python's `multiprocessing`, and the batches of PyTorch's DataLoader.

use crate::diagnosis::facts::Facts;
use crate::diagnosis::finding::{Finding, Premise, Strength};
use crate::event::{Cause, WarningKind};
use crate::incident::{DATA_LOADER, Kind, Process};

pub fn batches(facts: &Facts) -> Option<Finding> {
    let incident = facts.incident;
    let has_loader =
        incident.processes().any(Process::is_data_loader) || facts.runtime() == Some(&DATA_LOADER);
    // PyTorch unlinks its files at once, so one that has a name is something else.
    let mut files = facts.memory().into_iter().flat_map(|memory| &memory.files);
    if !has_loader || !files.all(|file| file.path.contains("/torch_")) {
        return None;
    }
    // A /dev/shm that is too small should be made larger first.
    let (premise, strength) = match incident.kind {
        Kind::Failure(WarningKind::ShmFull) => (Premise::Always, Strength::Aside),
        _ => (Premise::If(&[Cause::SharedMemory]), Strength::Inferred),
    };
    let text = "Lower the DataLoader's num_workers, its prefetch_factor or the batch size: each \
                batch that waits is in shared memory.";
    Some(Finding::new(premise).advise(strength, "num_workers", text))
}

pub fn lost_task(facts: &Facts) -> Option<Finding> {
    let [victim] = &facts.incident.victims[..] else {
        return None;
    };
    let mut consumers = facts.incident.consumers.iter();
    let parent = consumers.find(|parent| victim.is_forked_from(parent))?;
    // A server such as gunicorn has a name of its own, and replaces its workers.
    let is_plain = parent.facts.comm.as_ref()?.starts_with("python");
    let text = "Its parent lives on. A multiprocessing.Pool waits for ever for the task of a worker \
                that was killed.";
    let finding = Finding::new(Premise::If(&[Cause::Spike, Cause::SteadyGrowth]));
    (is_plain && !victim.is_data_loader() && facts.incident.is_kill())
        .then(|| finding.observe("lost_task", text))
}

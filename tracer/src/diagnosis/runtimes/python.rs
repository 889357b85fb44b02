//! Python: forked workers, and PyTorch's DataLoader.

use crate::diagnosis::{Case, Finding, Forks, Workers};
use crate::event::{Cause, Setting};
use crate::format::count;
use crate::incident::Process;

pub fn advise(case: &Case, finding: &mut Finding) -> Option<()> {
    match finding.cause {
        Cause::CopyOnWrite => {
            let forks = Forks::of(case)?;
            let has_loaders = name_data_loaders(&forks.children, finding);
            if has_loaders || is_python(forks.parent) {
                finding.advise(
                    "share_arrays",
                    "Python writes to an object's page even to read it, to count the reference. \
                     Keep the shared data in numpy or Arrow arrays, not in lists or dicts, and \
                     call gc.freeze() before the fork.",
                );
            }
        }
        Cause::TooManyWorkers => drop(name_data_loaders(&Workers::of(case)?.members, finding)),
        Cause::SharedMemory => batches(case, finding),
        Cause::Spike | Cause::SteadyGrowth => lost_task(case, finding)?,
        _ => {}
    }
    Some(())
}

fn is_python(process: &Process) -> bool {
    process
        .program()
        .is_some_and(|name| name.starts_with("python"))
}

/// `workers` are the ones that hold the memory. Returns whether they are a DataLoader's.
fn name_data_loaders(workers: &[&Process], finding: &mut Finding) -> bool {
    if !workers.iter().all(|worker| worker.is_data_loader()) {
        return false;
    }
    let text = format!(
        "They are {}. Each comes to hold its own copy of the dataset's Python objects: lower \
         num_workers.",
        count(workers.len(), "PyTorch DataLoader worker")
    );
    finding.advise("num_workers", text);
    let settings = finding
        .advice
        .iter_mut()
        .flat_map(|advice| &mut advice.settings);
    for Setting { name, .. } in settings.filter(|setting| setting.name == "workers") {
        *name = "num_workers".into();
    }
    true
}

fn batches(case: &Case, finding: &mut Finding) {
    let files = case.memory().map_or(&[][..], |memory| &memory.files);
    let consumers = case.incident.consumers.iter();
    let workers = consumers.filter(|process| process.is_data_loader()).count();
    // PyTorch unlinks its files at once, so one that has a name is something else.
    if workers > 0 && files.iter().all(|file| file.path.contains("/torch_")) {
        let text = format!(
            "It ran {}, whose batches wait in shared memory: lower num_workers, prefetch_factor \
             or the batch size.",
            count(workers, "PyTorch DataLoader worker")
        );
        finding.advise_first("num_workers", text);
    }
}

fn lost_task(case: &Case, finding: &mut Finding) -> Option<()> {
    let [victim] = &case.incident.victims[..] else {
        return None;
    };
    let mut consumers = case.incident.consumers.iter();
    let parent = consumers.find(|parent| victim.is_forked_from(parent))?;
    // A server such as gunicorn has a name of its own, and replaces its workers.
    let is_plain = parent.facts.comm.as_ref()?.starts_with("python");
    if is_plain && !victim.is_data_loader() && case.incident.is_kill() {
        finding.observe(
            "child_kill",
            "Its parent lives on. A multiprocessing.Pool waits for ever for the task of a worker \
             that was killed.",
        );
    }
    Some(())
}

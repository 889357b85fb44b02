//! The job that a message is about, and what its owner can do.

use std::sync::Arc;

use crate::diagnosis::{Remedy, Strength};
use crate::event::{Level, Process, Slurm, Workload};
use crate::incident::{Job, Request};
use crate::sources::messages::{Hit, Message};

/// From the groups `job`, `step` and, for `123_4`, `task`.
pub fn named_in(hit: &Hit) -> Option<Slurm> {
    let step = hit.get("step").map(|step| match step {
        "4294967294" => "batch",
        "4294967295" => "extern",
        _ => step,
    });
    let (id, task) = (hit.number("job")?, hit.number("task"));
    Some(Slurm {
        job_id: task.is_none().then_some(id),
        array_job_id: task.map(|_| id),
        array_task_id: task,
        step: step.map(Into::into),
        ..Slurm::default()
    })
}

pub fn member_of(job: Option<Slurm>) -> Process {
    Process {
        workload: job.map(|job| Workload {
            slurm: Some(job),
            ..Workload::default()
        }),
        ..Process::default()
    }
}

/// Sets the job's limit on one node, so that advice can scale the option that the job used.
pub fn with_limit(mut message: Message, limit: Option<u64>, request: Option<Request>) -> Message {
    // A request of 0 is for all of a node's memory.
    let Some(limit) = limit.filter(|&bytes| bytes > 0) else {
        return message;
    };
    message.incident.workload = message.workload().cloned();
    message.incident.scope.level = Some(Level::SlurmJob);
    message.incident.job = Some(Arc::new(Job {
        limit: Some(limit),
        request,
        ..Job::default()
    }));
    message.at_limit(Some(limit), None)
}

/// What to do about a kill. Where the limit is known, the diagnosis has a size in place of the first.
pub fn with_advice(message: Message) -> Message {
    let job = message
        .workload()
        .and_then(|workload| workload.slurm.as_ref());
    let command = job.map(|job| format!("seff {} | oomwhy explain", job.typed_id()));
    let raise =
        "Ask for more with --mem or --mem-per-cpu, or run fewer tasks or workers on each node.";
    let find = "What the job asked for gives a size to try. Without seff, use `sacct -j JOB -o \
                JobID,State,ReqMem,MaxRSS,NNodes`.";
    let measure = "To measure the true peak, put `oomwhy run --` before the command.";
    message
        .raise_to(None, raise)
        .propose(Strength::Check, "find_limit", Remedy::run(command), find)
        .propose(Strength::Check, "measure", Remedy::Described(None), measure)
}

//! Whom an event is about: what its repeats are counted by, and what a list calls it.

use crate::event::{Body, Event, Level, Process, Workload, WorkloadKey};
use crate::fingerprint::fingerprint;
use crate::format::{process_name, recurring_name, workload_name};

/// What stays the same when a workload dies again: never a pid, nor the name of a replaced pod.
pub fn key(event: &Event) -> u64 {
    let of_victims = |victims: &[Process]| {
        let victim = victims.first();
        let workload = victim.and_then(|victim| victim.workload.as_ref());
        workload_key(
            workload,
            victim,
            victim.and_then(|victim| victim.cgroup.as_deref()),
        )
    };
    match &event.body {
        Body::Kill(kill) => of_victims(&kill.victims),
        Body::Warning(warning) => {
            let cgroup = warning.situation.scope.cgroup.as_deref();
            let workload = workload_key(warning.workload.as_ref(), None, cgroup);
            fingerprint(&(&warning.kind, workload))
        }
        Body::Signal(signal) => {
            let sender = signal
                .sender
                .as_ref()
                .map(|sender| (&sender.comm, sender.uid));
            fingerprint(&(
                sender,
                signal.may_be_for_memory,
                of_victims(&signal.victims),
            ))
        }
        _ => 0,
    }
}

fn workload_key(
    workload: Option<&Workload>,
    victim: Option<&Process>,
    cgroup: Option<&str>,
) -> u64 {
    let name = victim.map(process_name);
    let actor = workload
        .and_then(|workload| workload.ray.as_ref())
        .and(name);
    match workload.and_then(Workload::key) {
        Some(key) if key.is_passing_unit() => {
            fingerprint(&victim.map_or((cgroup, None), |victim| (name, victim.uid)))
        }
        Some(key) => fingerprint(&(key, actor)),
        None => fingerprint(&(cgroup, name)),
    }
}

/// A warning is about the same thing as a kill if they share one of these: the workload, or the limit.
pub fn marks(event: &Event) -> [u64; 2] {
    let scope = event.body.situation().map(|it| &it.scope);
    let limit = scope
        .filter(|it| it.cgroup.is_some() || it.level == Some(Level::Node))
        .map(|it| fingerprint(&(&event.origin.node, &it.level, &it.cgroup)));
    let workload = event.body.workload().and_then(Workload::key);
    let workload = workload.map(|key| fingerprint(&key));
    let first = workload.or(limit).unwrap_or_else(|| key(event));
    [first, limit.unwrap_or(first)]
}

pub fn name(event: &Event) -> String {
    let (workload, process) = (
        event.body.workload(),
        event.body.first_victim().map(process_name),
    );
    let whose = workload.and_then(|it| match it.slurm {
        Some(_) => workload_name(it),
        None => recurring_name(it),
    });
    let whose = whose.or_else(|| Some(format!("cgroup {}", event.body.cgroup()?)));
    // Where the process is part of the key, it is part of the name.
    let process = process.filter(|_| match workload.and_then(Workload::key) {
        Some(key @ WorkloadKey::Unit { .. }) => key.is_passing_unit(),
        Some(_) => workload.is_some_and(|it| it.ray.is_some()),
        None => true,
    });
    match (process, whose) {
        (Some(process), Some(whose)) => format!("{process} in {whose}"),
        (Some(process), None) => process.into(),
        (None, whose) => whose.unwrap_or("the node".into()),
    }
}

//! Whether two messages are about the same death.

use crate::event::{Process, Workload};
use crate::sources::messages::Message;

/// What two messages agree on, the most telling first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Likeness {
    Process,
    Owner,
    /// Neither says anything that the other could contradict.
    Nothing,
}

/// `None` if they contradict each other.
pub fn likeness(lead: &Message, other: &Message) -> Option<Likeness> {
    let nodes = (&lead.incident.origin.node, &other.incident.origin.node);
    if let (Some(one), Some(other)) = nodes
        && are_different_machines(one, other)
    {
        return None;
    }
    let (Some(first), Some(victim)) = (lead.victim(), other.victim()) else {
        return Some(Likeness::Nothing);
    };
    let owners = compare_owners(first, victim);
    if owners.contains(&Some(false)) {
        return None;
    }
    let mut victims = lead.incident.victims.iter();
    let pids = (first.pid.and(victim.pid)).map(|pid| victims.any(|one| one.facts.pid == Some(pid)));
    let names = agree(first.comm.as_ref(), victim.comm.as_ref());
    if pids == Some(true) {
        Some(Likeness::Process)
    } else if owners.contains(&Some(true)) {
        Some(Likeness::Owner)
    } else if names == Some(true) && (pids.is_none() || first.tid.is_some()) {
        // The kernel's pid for a process is not the one that its container knows.
        Some(Likeness::Owner)
    } else if pids.or(names).is_some() || first.cgroup.is_some() && names_owner(victim) {
        None
    } else {
        Some(Likeness::Nothing)
    }
}

pub fn names_owner(victim: &Process) -> bool {
    compare_owners(victim, victim).iter().any(Option::is_some)
}

fn agree<T: PartialEq>(one: Option<T>, other: Option<T>) -> Option<bool> {
    Some(one? == other?)
}

/// For each name of an owner that both have, whether it is the same.
fn compare_owners(first: &Process, other: &Process) -> Vec<Option<bool>> {
    let none = Workload::default();
    let [one, two] = [first, other].map(|process| process.workload.as_ref().unwrap_or(&none));
    let mut names = Vec::new();
    if let (Some(one), Some(two)) = (&one.slurm, &two.slurm) {
        names.extend([
            agree(one.job_id, two.job_id),
            agree(
                one.array_job_id.zip(one.array_task_id),
                two.array_job_id.zip(two.array_task_id),
            ),
            agree(one.step.as_ref(), two.step.as_ref()).filter(|is_same| !is_same),
        ]);
    }
    let known = |text| Some(text).filter(|text: &&String| !text.is_empty());
    if let (Some(one), Some(two)) = (&one.kubernetes, &two.kubernetes) {
        names.extend([
            agree(known(&one.pod_uid), known(&two.pod_uid)),
            agree(one.pod.as_ref(), two.pod.as_ref()),
            agree(one.container.as_ref(), two.container.as_ref()).filter(|is_same| !is_same),
        ]);
    }
    if let (Some(one), Some(two)) = (&one.container, &two.container) {
        // An id may be shortened.
        let ids = known(&one.id).zip(known(&two.id));
        let ids = ids.map(|(one, two)| one.starts_with(two) || two.starts_with(one));
        names.push(ids.or(agree(one.name.as_ref(), two.name.as_ref())));
    }
    if let Some(unit) = two.systemd.as_ref().map(|systemd| &systemd.unit) {
        let in_path = (first.cgroup.as_ref()).map(|path| path.split('/').any(|name| name == unit));
        names.push(in_path.or(one.systemd.as_ref().map(|systemd| systemd.unit == *unit)));
    }
    names
}

/// One program gives a machine's short name, another its full one, and a third its address.
fn are_different_machines(one: &str, other: &str) -> bool {
    let is_address = |name: &str| name.parse::<std::net::IpAddr>().is_ok();
    match (is_address(one), is_address(other)) {
        (true, true) => one != other,
        (false, false) => one.split('.').next() != other.split('.').next(),
        _ => false,
    }
}

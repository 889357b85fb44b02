//! Talos's OOM controller, which kills a whole pod when the node is under memory pressure.

use crate::diagnosis::{Facts, Finding, Remedy, Strength};
use crate::event::KillerKind;
use crate::incident::{Incident, Kind, Process};

/// The controller runs in the node's first process. That also stops Talos's own services, but those
/// are no pods, and it ends other processes with kill(2).
pub fn is_its_kill(signal: &Incident) -> bool {
    let is_controller = |sender: &Process| {
        sender.facts.pid == Some(1) && sender.facts.cgroup.as_deref() == Some("/init")
    };
    let died_with_its_pod = |victim: &Process| {
        let cgroup = victim.facts.cgroup.as_deref().unwrap_or_default();
        cgroup.starts_with("/kubepods/") && victim.signalled.is_some_and(|how| how.without_a_call)
    };
    signal.sender.as_ref().is_some_and(is_controller)
        && signal.victims.iter().all(died_with_its_pod)
}

pub fn advise(facts: &Facts) -> Option<Finding> {
    let text = "By default Talos chooses among the pods that have no memory limit, BestEffort ones \
                first, so this pod need not be the one at fault. Give each container a request and \
                a limit. The command shows what set Talos off.";
    let remedy = Remedy::Run("talosctl get oomactions -o yaml".into());
    (facts.incident.kind == Kind::Kill(KillerKind::Talos))
        .then(|| Finding::default().propose(Strength::Usual, "raise_request", remedy, text))
}

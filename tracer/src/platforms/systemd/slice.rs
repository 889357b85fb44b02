//! A slice's limit, which people take for that of the unit that was killed.

use crate::diagnosis::{Facts, Finding};
use crate::event::{KillerKind, Level};
use crate::format::Size;
use crate::incident::Kind;

pub fn shared_limit(facts: &Facts) -> Option<Finding> {
    let incident = facts.incident;
    let slice = &incident.workload.as_ref()?.systemd.as_ref()?.unit;
    let is_slice = facts.level() == Some(&Level::Unit) && slice.rsplit('.').next() == Some("slice");
    let size = facts
        .limit
        .map(|bytes| format!("{} ", Size(bytes)))
        .unwrap_or_default();
    let mut finding = Finding::default();
    finding.opening = Some(format!(
        "The units in {slice} reached the {size}limit that they share"
    ));
    (is_slice && incident.kind == Kind::Kill(KillerKind::Kernel)).then_some(finding)
}

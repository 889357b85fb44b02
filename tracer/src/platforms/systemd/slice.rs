//! A slice's limit, which people take for that of the unit that was killed.

use crate::diagnosis::{Case, Finding};
use crate::event::{KillerKind, Level};
use crate::format::Size;
use crate::incident::Kind;

pub fn add_notes(case: &Case, finding: &mut Finding) -> Option<()> {
    let incident = case.incident;
    let slice = &incident.workload.as_ref()?.systemd.as_ref()?.unit;
    let is_slice = case.level() == Some(&Level::Unit) && slice.rsplit('.').next() == Some("slice");
    if is_slice && incident.kind == Kind::Kill(KillerKind::Kernel) {
        let size = case.limit.map(|bytes| format!("{} ", Size(bytes)));
        finding.summary = Some(format!(
            "The units in {slice} reached the {}limit that they share{}.",
            size.unwrap_or_default(),
            finding.clause
        ));
    }
    Some(())
}

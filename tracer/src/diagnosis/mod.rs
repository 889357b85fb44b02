//! Why it happened and what to change. Pure rules over the incident: `docs/diagnosis.md` has them
//! in one table.
//!
//! A rule in `causes` finds the cause, `notes` add what holds whatever the cause, and `terms` puts
//! a change in the words of whoever owns the limit.

mod case;
mod causes;
mod notes;
mod sizing;
mod summary;
mod terms;

use self::case::Case;
pub use self::terms::smaller_request;
use crate::event::{Advice, Cause, Diagnosis, Evidence};
use crate::incident::{Incident, Kind, Stall};

pub fn diagnose(incident: &mut Incident) {
    let case = Case::new(incident);
    let mut finding = match incident.kind {
        // No shortage lies behind these.
        Kind::ForcedKill | Kind::StuckVictim { .. } | Kind::Stalled(Stall::Idle { .. }) => {
            Finding::new(Cause::Unknown, "")
        }
        _ => {
            let mut finding = causes::find(&case);
            notes::add(&case, &mut finding);
            finding
        }
    };
    notes::add_for_kind(&case, &mut finding);
    terms::add_notes(&case, &mut finding);
    incident.diagnosis = Some(Diagnosis {
        summary: summary::sentence(&case, &finding),
        cause: finding.cause,
        evidence: finding.evidence,
        advice: finding.advice,
    });
}

/// A diagnosis in the making.
pub struct Finding {
    cause: Cause,
    /// How the summary ends: ` after growing for 14 min`.
    clause: String,
    evidence: Vec<Evidence>,
    advice: Vec<Advice>,
}

impl Finding {
    fn new(cause: Cause, ending: impl Into<String>) -> Self {
        Self {
            cause,
            clause: ending.into(),
            evidence: Vec::new(),
            advice: Vec::new(),
        }
    }

    fn observe(&mut self, kind: &str, text: impl Into<String>) {
        self.evidence.push(Evidence {
            kind: kind.into(),
            text: text.into(),
        });
    }

    fn advise(&mut self, kind: &str, text: impl Into<String>) {
        self.advice.push(Advice::new(kind, text));
    }

    /// For what must be changed before any size can help.
    fn advise_first(&mut self, kind: &str, text: impl Into<String>) {
        self.advice.insert(0, Advice::new(kind, text));
    }
}

#[cfg(test)]
mod tests;

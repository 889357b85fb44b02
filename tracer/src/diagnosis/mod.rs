//! Why it happened and what to change. Pure rules over the incident: `docs/diagnosis.md` has them
//! in one table.
//!
//! A rule in `causes` finds the cause, `runtimes` add their own settings, `notes` add what holds
//! whatever the cause, and each platform's `Advisor` puts a change in the words of whoever owns the
//! limit.

mod case;
mod causes;
mod change;
mod code;
mod finding;
mod forks;
mod notes;
mod plain_limit;
mod refusals;
mod runtimes;
pub mod sizing;
mod summary;
mod throttle;
mod worker_flag;
mod worker_search;
mod workers;

pub use self::case::{Advisor, Case, named};
pub use self::change::{Change, HighChange};
pub use self::finding::Finding;
use self::forks::Forks;
pub use self::plain_limit::is_run;
pub use self::workers::Workers;
use crate::event::Cause;
use crate::incident::{Incident, Kind, Stall};

/// `advisors` are in the order in which their workloads nest, outermost first.
pub fn diagnose(incident: &mut Incident, advisors: &[&dyn Advisor]) {
    let case = Case::new(incident, advisors);
    let mut finding = match incident.kind {
        _ if let Some(refusal) = &incident.refusal => refusals::explain(&case, refusal),
        // No shortage lies behind these.
        Kind::ForcedKill | Kind::StuckVictim { .. } | Kind::Stalled(Stall::Idle { .. }) => {
            Finding::new(Cause::Unknown, "")
        }
        _ => {
            let mut finding = causes::find(&case);
            runtimes::advise(&case, &mut finding);
            notes::add(&case, &mut finding);
            finding
        }
    };
    notes::add_for_kind(&case, &mut finding);
    // The platforms' notes are about kills and limits, and a refusal has neither.
    for advisor in advisors.iter().filter(|_| incident.refusal.is_none()) {
        advisor.add_notes(&case, &mut finding);
    }
    code::advise(&case, &mut finding);
    let summary = summary::sentence(&case, &finding);
    incident.diagnosis = Some(finding.into_diagnosis(summary));
}

#[cfg(test)]
mod tests;

//! The first rule that holds names the cause.

mod composition;
mod exhaustion;
mod shape;
mod workers;

pub use self::workers::Workers;
use super::{Case, Finding, sizing};
use crate::event::Cause;
use crate::words::{Size, span, whole};

const RULES: &[fn(&Case) -> Option<Finding>] = &[
    exhaustion::node,
    exhaustion::numa,
    composition::shared_memory,
    composition::kernel_memory,
    workers::too_many,
    shape::startup,
    shape::spike,
    shape::steady_growth,
];

pub fn find(case: &Case) -> Finding {
    RULES
        .iter()
        .find_map(|rule| rule(case))
        .unwrap_or_else(|| unknown(case))
}

fn unknown(case: &Case) -> Finding {
    let mut finding = Finding::new(Cause::Unknown, "");
    match case
        .curve
        .as_ref()
        .and_then(|curve| Some((curve, curve.whole()?)))
    {
        Some((curve, _)) if curve.is_sawtooth() => {
            finding.observe(
                "timeline",
                "It rose and fell again and again, and the troughs did not keep rising.",
            );
        }
        Some((_, seen)) => {
            let (from, to) = (Size(whole(seen.from.bytes)), Size(whole(seen.to.bytes)));
            let text = format!(
                "It went from {from} to {to} in {}, with no clear pattern.",
                span(seen.duration())
            );
            finding.observe("timeline", text);
        }
        None => finding.observe(
            "timeline",
            "No timeline shows whether it was a leak, a spike or its plain need.",
        ),
    }
    // Without the level it may be the limit of all pods together, which no tenant should raise.
    if case.level().is_some() {
        sizing::advise_multiple(case, &mut finding, "", 3);
    }
    finding
}

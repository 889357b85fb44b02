//! What the timeline says: too big to start, a spike, or growth.

use std::time::Duration;

use crate::diagnosis::{Case, Finding, sizing};
use crate::event::Cause;
use crate::format::{Size, process_name, span, whole};
use crate::incident::{Curve, Growth, Pattern, Rise};

pub fn find(case: &Case) -> Finding {
    let mut finding = match case.shape.map(|shape| shape.pattern) {
        Some(Pattern::Startup { age, rise }) => startup(case, age, rise),
        Some(Pattern::Spike { rise, after }) => spike(case, rise, after),
        Some(Pattern::Growth(Growth { rise, is_sawtooth })) if is_sawtooth => growth(
            case,
            rise,
            "It freed memory again and again, and the troughs rose",
        ),
        Some(Pattern::Growth(Growth { rise, .. })) => growth(case, rise, "The working set rose"),
        Some(Pattern::Steps(rise)) => growth(case, rise, "In uneven steps, the working set rose"),
        Some(Pattern::Level(seen)) => level(case, seen),
        None => unknown(
            case,
            "No timeline shows whether it was a leak, a spike or its plain need.".into(),
        ),
    };
    if let Some(plateau) = case.shape.and_then(|shape| shape.plateau) {
        let text = format!("It then stayed at about that size for {}.", span(plateau));
        finding.observe("plateau", text);
    }
    finding
}

fn startup(case: &Case, age: Duration, rise: Option<Rise>) -> Finding {
    let has_levelled_off = case.shape.is_some_and(|shape| shape.plateau.is_some());
    let lead = match (case.incident.is_kill(), has_levelled_off) {
        (true, _) => "It needs more than this just to start.",
        (false, true) => "It needs all of this just to start.",
        (false, false) => "It is still starting, and may yet level off.",
    };
    let ending = if case.incident.is_kill() || has_levelled_off {
        format!(" within {} of starting", span(age))
    } else {
        format!("; it started {} ago", span(age))
    };
    let mut finding = Finding::new(Cause::Startup, ending);
    if let Some(rise) = rise.filter(|rise| rise.bytes() > 0.0) {
        let text = format!("From its start it rose {}.", described(rise));
        finding.observe("startup", text);
    }
    // Only here is there nothing at all to tell how much further it would have gone.
    sizing::advise_limit(case, &mut finding, lead, case.times_limit(4), |_| {
        (!has_levelled_off).then(|| "what it had reached is only a lower bound on its need".into())
    });
    finding
}

fn spike(case: &Case, rise: Rise, after: Option<Growth>) -> Finding {
    let clause = format!(
        " in a spike of {} in {}",
        Size(whole(rise.bytes())),
        span(rise.duration())
    );
    let mut finding = Finding::new(Cause::Spike, clause);
    finding.observe("spike", format!("It rose {}.", described(rise)));
    if let Some(Growth { rise, .. }) = after {
        let text = format!(
            "Before that it had grown {}: a leak, or rising load.",
            described(rise)
        );
        finding.observe("growth", text);
    }
    let text = format!(
        "Look at what {} was doing just then, such as a large request, batch or file, and bound it.",
        grower_name(case).unwrap_or("it")
    );
    finding.advise("find_spike", text);
    let lead = "If that work is normal, make room for it.";
    sizing::advise_limit(case, &mut finding, lead, case.times_limit(4), |_| None);
    finding
}

fn growth(case: &Case, rise: Rise, what_rose: &str) -> Finding {
    let clause = format!(" after growing for {}", span(rise.duration()));
    let mut finding = Finding::new(Cause::SteadyGrowth, clause);
    finding.observe("growth", format!("{what_rose} {}.", described(rise)));
    let lead = format!(
        "{} grew: a leak, or rising load.",
        grower_name(case).unwrap_or("It")
    );
    sizing::advise_limit(case, &mut finding, &lead, case.times_limit(3), |size| {
        let room = size.saturating_sub(case.limit?);
        let longer = Duration::try_from_secs_f64(room as f64 / rise.rate()).ok()?;
        Some(format!(
            "if it is a leak, that lasts {} longer",
            span(longer)
        ))
    });
    finding
}

fn level(case: &Case, seen: Rise) -> Finding {
    let curve = case.curve.as_ref();
    let text = if curve.is_some_and(Curve::is_sawtooth) {
        "It rose and fell again and again, and the troughs did not keep rising.".into()
    } else {
        format!(
            "It was already at {} {} earlier, with no sign of a leak or a spike since.",
            Size(whole(seen.from.bytes)),
            span(seen.duration())
        )
    };
    unknown(case, text)
}

fn unknown(case: &Case, what_is_known: String) -> Finding {
    let mut finding = Finding::new(Cause::Unknown, "");
    finding.observe("timeline", what_is_known);
    // Without the level it may be the limit of all pods together, which no tenant should raise.
    if case.level().is_some() {
        sizing::advise_limit(case, &mut finding, "", case.times_limit(3), |_| None);
    }
    finding
}

fn grower_name<'a>(case: &Case<'a>) -> Option<&'a str> {
    Some(process_name(&case.grower()?.0.facts))
}

/// `from 310 MiB to 2.0 GiB in 14 min (2.1 MiB/s)`
fn described(rise: Rise) -> String {
    let per = |seconds: f64| Size(whole(rise.rate() * seconds));
    let rate = match rise.seconds() {
        ..1.0 => String::new(),
        ..3600.0 => format!(" ({}/s)", per(1.0)),
        _ => format!(" ({}/h)", per(3600.0)),
    };
    let (from, to) = (Size(whole(rise.from.bytes)), Size(whole(rise.to.bytes)));
    format!("from {from} to {to} in {}{rate}", span(rise.duration()))
}

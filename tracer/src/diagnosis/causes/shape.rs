//! What the timeline says: too big to start, a spike, or steady growth.

use std::time::Duration;

use crate::diagnosis::case::named;
use crate::diagnosis::{Case, Finding, sizing};
use crate::event::Cause;
use crate::incident::{Growth, Rise};
use crate::words::{Size, process_name, span, whole};

const STARTUP: Duration = Duration::from_secs(30);

pub fn startup(case: &Case) -> Option<Finding> {
    let largest = case.largest()?;
    let age = Duration::from_millis(largest.facts.age_ms?);
    let rise = case
        .curve
        .as_ref()?
        .unbroken_rise(age)
        .filter(|_| age <= STARTUP)?;

    let (ending, lead) = if case.incident.is_kill() {
        (
            format!(" within {} of starting", span(age)),
            "It needs more than this just to start.",
        )
    } else {
        (
            format!("; it started {} ago", span(age)),
            "It is still starting, and may yet level off.",
        )
    };
    let mut finding = Finding::new(Cause::Startup, ending);
    finding.observe(
        "startup",
        format!(
            "From the start of {} it rose {}, and never levelled off.",
            named(largest),
            described(rise)
        ),
    );
    sizing::advise_multiple(case, &mut finding, lead, 4);
    Some(finding)
}

pub fn spike(case: &Case) -> Option<Finding> {
    let curve = case.curve.as_ref()?;
    let rise = curve.spike()?;
    let clause = format!(
        " in a spike of {} in {}",
        Size(whole(rise.bytes())),
        span(rise.duration())
    );
    let mut finding = Finding::new(Cause::Spike, clause);
    finding.observe(
        "spike",
        format!(
            "It rose {}, over ten times as fast as before.",
            described(rise)
        ),
    );
    if let Some(Growth { rise, .. }) = curve.until(rise.from.time).growth() {
        finding.observe(
            "growth",
            format!(
                "Before that it had grown {}: a leak, or rising load.",
                described(rise)
            ),
        );
    }
    let who = name_grower(case, &mut finding);
    finding.advise(
        "find_spike",
        format!("Look at what {} was doing just then, such as a large request, batch or file, and bound it.", who.unwrap_or("it")),
    );
    sizing::advise_multiple(
        case,
        &mut finding,
        "If that work is normal, make room for it.",
        4,
    );
    Some(finding)
}

pub fn steady_growth(case: &Case) -> Option<Finding> {
    let limit = case.limit?;
    let Growth { rise, is_sawtooth } = case.curve.as_ref()?.growth()?;
    let mut finding = Finding::new(
        Cause::SteadyGrowth,
        format!(" after growing for {}", span(rise.duration())),
    );
    let what = if is_sawtooth {
        "It freed memory again and again, and the troughs rose"
    } else {
        "The working set rose"
    };
    finding.observe("growth", format!("{what} {}.", described(rise)));

    let lead = format!(
        "{} grew: a leak, or rising load.",
        name_grower(case, &mut finding).unwrap_or("It")
    );
    sizing::advise_limit(case, &mut finding, &lead, limit / 2 * 3, |size| {
        let longer = Duration::try_from_secs_f64((size - limit) as f64 / rise.rate()).ok()?;
        Some(format!(
            "if it is a leak, that lasts {} longer",
            span(longer)
        ))
    });
    Some(finding)
}

fn name_grower<'a>(case: &Case<'a>, finding: &mut Finding) -> Option<&'a str> {
    let (grower, bytes) = case.grower()?;
    let mut text = format!("{} grew by {}", named(grower), Size(bytes));
    if let Some(largest) = case.largest().filter(|it| it.facts.pid != grower.facts.pid) {
        text = format!(
            "{text}; {} is larger, and grew less or not at all",
            named(largest)
        );
    }
    finding.observe("grower", text + ".");
    Some(process_name(&grower.facts))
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

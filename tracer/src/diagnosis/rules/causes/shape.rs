//! What the timeline says: too big to start, a spike, or growth.

use std::time::Duration;

use crate::diagnosis::facts::Facts;
use crate::diagnosis::finding::{Finding, Strength};
use crate::diagnosis::remedy::Outlook;
use crate::event::{Cause, Source};
use crate::format::{Size, process_name, span, whole};
use crate::incident::{Curve, Growth, Pattern, Rise};

#[expect(clippy::unnecessary_wraps, reason = "it is a rule")]
pub fn find(facts: &Facts) -> Option<Finding> {
    let finding = match facts.shape.map(|shape| shape.pattern) {
        Some(Pattern::Startup { age, rise }) => startup(facts, age, rise),
        Some(Pattern::Spike { rise, after }) => spike(facts, rise, after),
        Some(Pattern::Growth(Growth {
            rise, is_sawtooth, ..
        })) if is_sawtooth => growth(
            facts,
            rise,
            "It freed memory again and again, and the troughs rose",
        ),
        Some(Pattern::Growth(Growth { rise, .. })) => growth(facts, rise, "The working set rose"),
        Some(Pattern::Steps(rise)) => growth(facts, rise, "In uneven steps, the working set rose"),
        Some(Pattern::Level(seen)) => unknown(facts).observe("timeline", level(facts, seen)),
        // Nobody expects a timeline from a message.
        None if facts.incident.source == Source::Message => unknown(facts),
        None => unknown(facts).observe(
            "timeline",
            "No timeline shows whether it was a leak, a spike or its plain need.",
        ),
    };
    let plateau = facts.shape.and_then(|shape| shape.plateau);
    let plateau =
        plateau.map(|time| format!("It then stayed at about that size for {}.", span(time)));
    Some(finding.observe_any("plateau", plateau))
}

fn startup(facts: &Facts, age: Duration, rise: Option<Rise>) -> Finding {
    let has_levelled_off = facts.shape.is_some_and(|shape| shape.plateau.is_some());
    let within = format!(" within {} of starting", span(age));
    let (clause, why) = match (facts.incident.is_kill(), has_levelled_off) {
        (true, _) => (within, "It needs more than this just to start."),
        (false, true) => (within, "It needs all of this just to start."),
        (false, false) => (
            format!("; it started {} ago", span(age)),
            "It is still starting, and may yet level off.",
        ),
    };
    let rise = rise.filter(|rise| rise.bytes() > 0.0);
    let rise = rise.map(|rise| format!("From its start it rose {}.", described(rise)));
    let outlook = if has_levelled_off {
        Outlook::Unknown
    } else {
        Outlook::LowerBound
    };
    Finding::naming(Cause::Startup, clause)
        .observe_any("startup", rise)
        .make_room(facts, why, facts.limit_times(2.0), outlook)
}

fn spike(facts: &Facts, rise: Rise, after: Option<Growth>) -> Finding {
    let (size, time) = (Size(whole(rise.bytes())), span(rise.duration()));
    let before = after.map(|growth| {
        let rise = described(growth.rise);
        format!("Before that it had grown {rise}: a leak, or rising load.")
    });
    let look = format!(
        "Look at what {} was doing just then, such as a large request, batch or file, and bound it.",
        grower_name(facts).unwrap_or("it")
    );
    let why = "If that work is normal, make room for it.";
    Finding::naming(Cause::Spike, format!(" in a spike of {size} in {time}"))
        .observe("spike", format!("It rose {}.", described(rise)))
        .observe_any("growth", before)
        .advise(Strength::Fallback, "find_spike", look)
        .make_room(facts, why, facts.limit_times(2.0), Outlook::Unknown)
}

fn growth(facts: &Facts, rise: Rise, what_rose: &str) -> Finding {
    let clause = format!(" after growing for {}", span(rise.duration()));
    let name = grower_name(facts).unwrap_or("It");
    let why = format!("{name} grew: a leak, or rising load.");
    Finding::naming(Cause::SteadyGrowth, clause)
        .observe("growth", format!("{what_rose} {}.", described(rise)))
        .try_larger(facts, &why, Outlook::Growing(rise.rate()))
}

fn level(facts: &Facts, seen: Rise) -> String {
    if facts.curve.as_ref().is_some_and(Curve::is_sawtooth) {
        return "It rose and fell again and again, and the troughs did not keep rising.".into();
    }
    format!(
        "It was already at {} {} earlier, with no sign of a leak or a spike since.",
        Size(whole(seen.from.bytes)),
        span(seen.duration())
    )
}

fn unknown(facts: &Facts) -> Finding {
    let finding = Finding::naming(Cause::Unknown, "");
    // Without the level it may be the limit of all pods together, which no tenant should raise.
    match facts.level() {
        Some(_) => finding.try_larger(facts, "", Outlook::Unknown),
        None => finding,
    }
}

fn grower_name<'a>(facts: &Facts<'a>) -> Option<&'a str> {
    Some(process_name(&facts.grower()?.0.facts))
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

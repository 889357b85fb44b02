//! What Ray's memory monitor tells the driver, and writes to raylet's log.

use super::{Meaning, field, leading_size};
use crate::event::{Advice, Event, KillerKind, Level, Process, Scope, WarningKind};
use crate::ray::Report;
use crate::words::Size;

/// An `OutOfMemoryError`.
pub fn kill(mut report: Report) -> Event {
    let usage = match report.usage {
        Some((used, all)) => format!("{} of {} in use", Size(used), Size(all)),
        None => "little memory left".into(),
    };
    if report.victims.is_empty() {
        report.victims.push(Process::default());
    }
    let meaning = Meaning {
        node: report.address,
        scope: scope(report.usage),
        threshold_bytes: report.threshold_bytes,
        summary: format!(
            "Ray's memory monitor killed a worker because its node or container had {usage}. \
             The kernel killed nothing, and the worker need not be the one that used most."
        ),
        advice: less_at_once(),
    };
    meaning.kill(
        &report.identity.unwrap_or_default(),
        KillerKind::Ray,
        report.victims,
    )
}

/// `RayOutOfMemoryError: More than 95% of the memory on node n1 is used (7.6 / 8.0 GB).`
pub fn refusal(line: &str) -> Option<Event> {
    let (_, message) = line.split_once("RayOutOfMemoryError: More than")?;
    let usage = || {
        let (used, all) = field(message, "is used (", &[')'])?.split_once('/')?;
        leading_size(&format!("{used}GB")).zip(leading_size(all))
    };
    let meaning = Meaning {
        node: field(message, "on node ", &[' ']).map(Into::into),
        scope: scope(usage()),
        threshold_bytes: None,
        summary: "Ray refused to start a task because the node's memory was nearly full. Nothing \
                  was killed, and the task that got the error need not be the one at fault."
            .into(),
        advice: less_at_once(),
    };
    Some(meaning.warning(message, WarningKind::NearLimit, None))
}

/// Ray's node may be a container.
fn scope(usage: Option<(u64, u64)>) -> Scope {
    Scope {
        level: Some(Level::Node),
        usage_bytes: usage.map(|(used, _)| used),
        limit_bytes: usage.map(|(_, all)| all),
        ..Scope::default()
    }
}

fn less_at_once() -> Vec<Advice> {
    vec![
        Advice::new(
            "check",
            "Ray lists the largest processes after its message. Start with the first of them.",
        ),
        Advice::new(
            "fewer_workers",
            "To run fewer on each node, declare memory= or a higher num_cpus on the task or \
             actor. Ray schedules by what is declared, and enforces neither.",
        ),
        Advice::new(
            "raise_limit",
            "Or give the node, or its container, more memory.",
        ),
    ]
}

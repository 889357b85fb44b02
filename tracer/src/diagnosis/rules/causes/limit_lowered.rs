//! Somebody set the limit below what the workload was using.

use std::path::Path;
use std::time::Duration;

use crate::diagnosis::facts::{Facts, named};
use crate::diagnosis::finding::Finding;
use crate::diagnosis::remedy::Outlook;
use crate::event::{Cause, Constraint};
use crate::format::Size;
use crate::incident::Process;

/// For this long, the kills of a workload that starts again are put down to the change too.
const RECENT: Duration = Duration::from_mins(10);

pub fn find(facts: &Facts) -> Option<Finding> {
    let incident = facts.incident;
    if !incident.is_kill() || incident.scope.constraint != Some(Constraint::Memcg) {
        return None;
    }
    let limit = incident.scope.limit_bytes?;
    let earlier = incident.background.higher_limit;
    let earlier = earlier.filter(|earlier| earlier.ago <= RECENT);
    let writer = writer(facts, limit);
    let recent = incident.timeline.iter().filter(|point| {
        earlier.is_some() && u128::from(point.offset_ms.unsigned_abs()) <= RECENT.as_millis()
    });
    let used = recent.filter_map(|point| point.working_set_bytes);
    let used = used.chain(incident.scope.usage_bytes).max()?;
    // Some charges can't fail, and take the usage past any limit: alone, that proves nothing.
    if used <= limit.saturating_add(limit / 50) || earlier.is_none() && writer.is_none() {
        return None;
    }

    let from = earlier.map(|earlier| format!(" from {}", Size(earlier.bytes)));
    let from = from.unwrap_or_default();
    let by = writer.map(|process| match process.facts.uid {
        Some(uid) => format!(" by {}, run by uid {uid},", named(process)),
        None => format!(" by {},", named(process)),
    });
    let text = format!(
        "The limit was lowered{from} to {}{} while it used {}.",
        Size(limit),
        by.unwrap_or_default(),
        Size(used)
    );
    let finding = Finding::naming(
        Cause::LimitLowered,
        format!(", which had been lowered{from}"),
    )
    .observe("limit_lowered", text);
    let why = "Undo that change, or stop the workload before making it.";
    Some(match earlier.filter(|earlier| earlier.bytes > used) {
        Some(earlier) => finding.restore_limit(facts, why, earlier.bytes),
        None => finding.make_room(facts, why, used.saturating_add(used / 4), Outlook::Unknown),
    })
}

/// Whoever writes a limit below the usage does the killing, and so shows as the trigger.
fn writer<'a>(facts: &Facts<'a>, limit: u64) -> Option<&'a Process> {
    let scope = &facts.incident.scope;
    let trigger = facts.incident.trigger.as_ref()?;
    let is_inside = Path::new(trigger.facts.cgroup.as_ref()?).starts_with(scope.cgroup.as_ref()?);
    (!is_inside && scope.usage_bytes? > limit).then_some(trigger)
}

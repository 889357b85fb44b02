//! A message becomes an event, through the diagnosis that a live kill gets.

use std::path::Path;

use crate::event::{Advice, Cause, Diagnosis, Event, Source, WarningKind, derive_id};
use crate::incident::{CmdlinePolicy, Incident, Kind};
use crate::platforms::Platforms;
use crate::sources::messages::Message;

/// For what the kernel's log says.
pub fn message_of(incident: Incident, at: usize) -> Message {
    let mut message = Message::of(incident, at);
    let incident = &message.incident;
    // A driver can fail the same allocation thousands of times, which is told once.
    if incident.kind == Kind::Failure(WarningKind::AllocationRefused) {
        let order = (incident.node.as_ref()).and_then(|node| Some(node.request?.order));
        message.id = Some(derive_id(&(&incident.origin.node, order)));
        message.is_tied_to_file = true;
    }
    message
}

/// `file` is where it was read, unless that was standard input.
pub fn answer(message: Message, platforms: &Platforms, file: Option<&Path>) -> Event {
    let mut incident = *message.incident;
    let is_pasted = incident.source == Source::Message;
    if incident.is_kill() || !is_pasted {
        platforms.diagnose(&mut incident);
    }
    let is_limit_known = incident.scope.limit_bytes.is_some();
    let diagnosis = incident.diagnosis.get_or_insert_with(|| Diagnosis {
        cause: Cause::Unknown,
        summary: String::new(),
        evidence: Vec::new(),
        advice: Vec::new(),
    });
    if let Some(summary) = message.summary {
        diagnosis.summary = summary;
    }
    if is_pasted {
        // Nobody expects a timeline from a message.
        diagnosis
            .evidence
            .retain(|evidence| evidence.kind != "timeline");
    }
    for evidence in message.evidence {
        if diagnosis
            .evidence
            .iter()
            .all(|other| other.kind != evidence.kind)
        {
            diagnosis.evidence.push(evidence);
        }
    }
    if !message.advice.is_empty() {
        let mut own = message.advice;
        own.retain(|advice| advice.kind != "find_limit" || !is_limit_known);
        let diagnosed = std::mem::take(&mut diagnosis.advice);
        // The kernel's report knows more than the message that came with it.
        let all = if is_pasted {
            [own, diagnosed]
        } else {
            [diagnosed, own]
        };
        diagnosis.advice = one_of_each_kind(all.concat());
    }

    let mut event = incident.publish(CmdlinePolicy::default());
    if let Some(id) = message.id {
        event.id = match file.filter(|_| message.is_tied_to_file) {
            Some(file) => derive_id(&(id, file.to_string_lossy())),
            None => id,
        };
    }
    event
}

/// The first of each kind, or the first that has a size. Changes come before things to look at.
fn one_of_each_kind(all: Vec<Advice>) -> Vec<Advice> {
    const LAST: [&str; 6] = [
        "ray_group",
        "ray_autoscaler",
        "find_cause",
        "find_limit",
        "check",
        "measure",
    ];
    let mut chosen = Vec::<Advice>::new();
    for advice in all {
        match chosen.iter_mut().find(|other| other.kind == advice.kind) {
            Some(other) if other.suggested_bytes.is_none() && advice.suggested_bytes.is_some() => {
                *other = advice;
            }
            Some(_) => {}
            None => chosen.push(advice),
        }
    }
    chosen.sort_by_key(|advice| LAST.iter().position(|kind| *kind == advice.kind));
    chosen
}

//! A message becomes an event, through the diagnosis that a live kill gets.

use std::path::Path;

use crate::diagnosis::diagnose;
use crate::event::{Event, WarningKind, derive_id};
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
pub fn answer(mut message: Message, platforms: &Platforms, file: Option<&Path>) -> Event {
    let stated = message.take_findings();
    let mut incident = *message.incident;
    incident.diagnosis = Some(diagnose(&incident, &platforms.advisors(), stated));
    let mut event = incident.publish(CmdlinePolicy::default());
    if let Some(id) = message.id {
        event.id = match file.filter(|_| message.is_tied_to_file) {
            Some(file) => derive_id(&(id, file.to_string_lossy())),
            None => id,
        };
    }
    event
}

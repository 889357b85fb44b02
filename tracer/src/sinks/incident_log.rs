//! Logs each incident whole, so that the tests can record a live run and replay it. It masks
//! nothing, and waits for standard error.

use crate::delivery::{Outgoing, Sink};
use crate::render::json_line;

pub struct IncidentLog;

impl Sink for IncidentLog {
    fn send(&mut self, outgoing: &Outgoing) {
        if let Some(incident) = outgoing.incident {
            let id = &outgoing.whole.event.id;
            log::info!("incident {id} {}", json_line(incident));
        }
    }
}

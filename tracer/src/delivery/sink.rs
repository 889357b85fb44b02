//! Somewhere that events go, and what it is given.

use std::cell::{LazyCell, OnceCell};
use std::io;
use std::time::Instant;

use bytes::Bytes;

use crate::event::{Event, Loss};
use crate::incident::{Incident, Job};
use crate::render::json_line;

/// Sinks are served in order, so one that stores comes before one that announces. Whatever can
/// block goes behind a `Queue`.
pub trait Sink: Send {
    /// Takes or drops the event, within a second.
    fn send(&mut self, outgoing: &Outgoing);

    /// Takes events that are only for a history, within a second.
    fn store(&mut self, _events: &[Event]) {}

    /// Called about once a second, for as long as the pipeline is not stuck.
    fn set_status(&mut self, _status: Status) {}

    /// What it has dropped since the last answer.
    fn take_loss(&mut self) -> Option<Loss> {
        None
    }

    /// Called at the exit, before the last `take_loss`. What is not delivered by `deadline` is lost.
    fn flush(&mut self, _deadline: Instant) {}

    /// Called after the `stop` event.
    fn close(&mut self, deadline: Instant) -> io::Result<()> {
        self.flush(deadline);
        Ok(())
    }
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Status {
    /// Set when the agent was asked to watch a cluster's API.
    pub is_watching_api: Option<bool>,
}

/// An event as one kind of reader may see it. It is serialised once, however many sinks ask.
pub struct View {
    pub event: Event,
    json: OnceCell<Bytes>,
}

impl View {
    pub fn new(event: Event) -> Self {
        Self {
            event,
            json: OnceCell::new(),
        }
    }

    /// One line, with its line feed.
    pub fn json(&self) -> Bytes {
        self.json
            .get_or_init(|| json_line(&self.event).into())
            .clone()
    }
}

type TenantView<'a> = Box<dyn FnOnce() -> Option<View> + 'a>;

/// An event on its way out.
pub struct Outgoing<'a> {
    /// All that is known, for the node's administrators.
    pub whole: View,
    /// What a kill, a warning or a signal was made from. A sink that tells a tenant starts from
    /// this and `Incident::as_seen_by`, and never edits an event.
    pub incident: Option<&'a Incident>,
    /// What a summary is about.
    pub job: Option<&'a Job>,
    of_tenant: LazyCell<Option<View>, TenantView<'a>>,
}

impl<'a> Outgoing<'a> {
    pub fn new(event: Event) -> Self {
        Self {
            whole: View::new(event),
            incident: None,
            job: None,
            of_tenant: LazyCell::new(Box::new(|| None)),
        }
    }

    /// `of_tenant` is only called if a sink asks.
    pub fn of_incident(
        event: Event,
        incident: &'a Incident,
        of_tenant: impl FnOnce() -> Option<Event> + 'a,
    ) -> Self {
        Self {
            incident: Some(incident),
            of_tenant: LazyCell::new(Box::new(|| of_tenant().map(View::new))),
            ..Self::new(event)
        }
    }

    pub fn of_job(summary: Event, job: &'a Job) -> Self {
        Self {
            job: Some(job),
            ..Self::new(summary)
        }
    }

    /// For a receiver that routes events to tenants: it names no other tenant than its own.
    pub fn for_tenant(&self) -> &View {
        self.of_tenant.as_ref().unwrap_or(&self.whole)
    }
}

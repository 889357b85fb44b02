//! `--otlp-endpoint`: every event as an OTLP log record, over HTTP.

mod exporter;
mod record;

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use anyhow::Result;
use hyper::Uri;
use prost::Message;
use tokio::sync::mpsc::{self, UnboundedSender};

use self::exporter::Exporter;
pub use self::exporter::{Header, parse_endpoint, parse_header};
use crate::agent::Sink;
use crate::cluster::tenant_view;
use crate::event::{Body, Event, Loss, Lost};
use crate::incident::{CmdlinePolicy, Incident};
use crate::net;

/// The second half is kept for kills.
const BACKLOG_BYTES: usize = 4 << 20;

pub struct Otlp {
    cluster_name: Option<String>,
    policy: CmdlinePolicy,
    /// Each is a whole request. Joined end to end, they are one request with all their records.
    requests: UnboundedSender<Vec<u8>>,
    backlog: Arc<Backlog>,
}

#[derive(Default)]
struct Backlog {
    bytes: AtomicUsize,
    events: AtomicU64,
    dropped: AtomicU64,
}

impl Otlp {
    pub fn start(
        endpoint: Uri,
        headers: Vec<Header>,
        cluster_name: Option<String>,
        policy: CmdlinePolicy,
    ) -> Result<Self> {
        let (requests, queue) = mpsc::unbounded_channel();
        let backlog = Arc::<Backlog>::default();
        net::spawn(
            "otlp",
            net::runtime()?,
            Exporter::new(endpoint, headers)?.run(queue, backlog.clone()),
        )?;
        Ok(Self {
            cluster_name,
            policy,
            requests,
            backlog,
        })
    }

    fn push(&self, event: &Event) {
        let room = if matches!(event.body, Body::Kill(_)) {
            BACKLOG_BYTES
        } else {
            BACKLOG_BYTES / 2
        };
        if self.backlog.bytes.load(Relaxed) >= room {
            self.backlog.dropped.fetch_add(1, Relaxed);
            return;
        }
        let request = record::request(event, self.cluster_name.as_deref()).encode_to_vec();
        self.backlog.bytes.fetch_add(request.len(), Relaxed);
        self.backlog.events.fetch_add(1, Relaxed);
        // Without its receiver, the backlog fills up and the rest is counted.
        let _ = self.requests.send(request);
    }
}

impl Sink for Otlp {
    fn send(&mut self, event: &Event) {
        match &event.body {
            // If this were dropped in turn, the count would never end.
            Body::Loss(loss) if loss.what == Lost::Otlp => {}
            Body::Start(_) | Body::Stop(_) | Body::Loss(_) | Body::Summary(_) => self.push(event),
            // The others come again, with their incident.
            _ => {}
        }
    }

    /// A record with a namespace is routed to that tenant, and so must name no other.
    fn overhear(&mut self, incident: &Incident) {
        let view = tenant_view(incident).unwrap_or_else(|| incident.clone());
        self.push(&view.publish(self.policy));
    }

    fn take_loss(&mut self, is_last_chance: bool) -> Option<Loss> {
        let unsent = if is_last_chance {
            net::flush(|| self.backlog.events.load(Relaxed))
        } else {
            0
        };
        let count = unsent + self.backlog.dropped.swap(0, Relaxed);
        (count > 0).then_some(Loss {
            what: Lost::Otlp,
            count,
        })
    }

    fn close(&mut self) -> io::Result<()> {
        // Only `stop` is new since the last chance: a receiver that is behind gets no second wait.
        if self.backlog.events.load(Relaxed) == 1 {
            net::flush(|| self.backlog.events.load(Relaxed));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests;

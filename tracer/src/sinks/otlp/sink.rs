//! Turns each event into a request, and queues it for the exporter.

use std::time::Instant;

use anyhow::Result;
use bytes::Bytes;
use prost::Message;

use super::exporter::Exporter;
use super::receiver::Options;
use super::record;
use crate::delivery::{Outgoing, Priority, Queue, Sink, network};
use crate::event::{Body, Loss, Lost};

const QUEUE_BYTES: usize = 4 << 20;

pub struct Otlp {
    cluster_name: Option<String>,
    /// Each is a whole request. Joined end to end, they are one request with all their records.
    pub(super) requests: Queue<Bytes>,
}

impl Otlp {
    pub fn start(options: Options) -> Result<Self> {
        let requests = Queue::new(QUEUE_BYTES);
        let exporter = Exporter::new(options.receiver)?;
        network::runtime()?.spawn(exporter.run(requests.clone()));
        Ok(Self {
            cluster_name: options.cluster_name,
            requests,
        })
    }
}

impl Sink for Otlp {
    fn send(&mut self, outgoing: &Outgoing) {
        // A record with a namespace is routed to that tenant, and so must name no other.
        let view = outgoing.for_tenant();
        // If this were dropped in turn, the count would never end.
        if matches!(&view.event.body, Body::Loss(loss) if loss.what == Lost::Otlp) {
            return;
        }
        let request = record::request(view, self.cluster_name.as_deref()).encode_to_vec();
        let bytes = request.capacity();
        self.requests
            .push(request.into(), bytes, Priority::of(&view.event));
    }

    fn take_loss(&mut self) -> Option<Loss> {
        Loss::of(Lost::Otlp, self.requests.take_dropped())
    }

    fn flush(&mut self, deadline: Instant) {
        self.requests.flush(deadline);
    }
}

//! Writes the pending Events to the API server.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::Notify;

use super::notice::{PodEvents, notices};
use super::pending_events::{PendingEvent, PendingEvents};
use crate::delivery::network::Backoff;
use crate::delivery::{Outgoing, Sink};
use crate::event::{Loss, Lost};
use crate::platforms::kubernetes::api::{self, Api};
use crate::platforms::platform::Platforms;

/// The least time between two writes from one node.
const PACE: Duration = Duration::from_millis(200);
const DUE_POLL: Duration = Duration::from_secs(5);
const FLUSH_POLL: Duration = Duration::from_millis(20);
const MAX_INSTANCE_CHARS: usize = 128;

#[derive(Clone)]
pub struct EventSink {
    wanted: PodEvents,
    platforms: Platforms,
    pending: Arc<Mutex<PendingEvents>>,
    news: Arc<Notify>,
}

impl EventSink {
    pub(super) fn new(wanted: PodEvents, platforms: Platforms) -> Self {
        Self {
            wanted,
            platforms,
            pending: Arc::default(),
            news: Arc::default(),
        }
    }

    pub(super) async fn deliver(self, api: Api, node: String) {
        let (mut backoff, mut has_warned) = (Backoff::default(), false);
        loop {
            let Some(entry) = self.pending.lock().next(Instant::now()) else {
                let _ = tokio::time::timeout(DUE_POLL, self.news.notified()).await;
                continue;
            };
            let outcome = write(&api, &node, &entry).await;
            if let Err(error) = &outcome {
                if !std::mem::replace(&mut has_warned, true) {
                    log::warn!("can't write an Event: {}", api::cause(error));
                }
                if !api::is_refusal(error) {
                    tokio::time::sleep(backoff.next_wait()).await;
                    self.pending.lock().postpone(&entry, Instant::now() + PACE);
                    continue;
                }
            }
            (backoff, has_warned) = (Backoff::default(), outcome.is_err());
            self.pending
                .lock()
                .settle(&entry, outcome.is_ok(), Instant::now());
            tokio::time::sleep(PACE).await;
        }
    }
}

async fn write(api: &Api, node: &str, entry: &PendingEvent) -> Result<()> {
    let notice = &entry.notice;
    let path = format!(
        "/apis/events.k8s.io/v1/namespaces/{}/events",
        notice.namespace
    );
    let series = (entry.count > 1)
        .then(|| json!({ "count": entry.count, "lastObservedTime": format!("{:.6}", entry.last) }));
    let (own_path, update) = (
        format!("{path}/{}", entry.name),
        json!({ "series": series }),
    );
    if entry.is_created {
        match api.merge(&own_path, &update).await {
            // Events expire.
            Err(error) if api::status(&error) == Some(404) => {}
            outcome => return outcome,
        }
    }
    let mut regarding = json!(notice.regarding);
    regarding["namespace"] = json!(notice.namespace);
    let event = json!({
        "apiVersion": "events.k8s.io/v1",
        "kind": "Event",
        "metadata": { "name": entry.name },
        "type": "Warning",
        "action": "Diagnose",
        "reason": notice.reason,
        "regarding": regarding,
        "note": notice.note,
        "eventTime": format!("{:.6}", entry.first),
        "series": series,
        "reportingController": "oomwhy",
        "reportingInstance": format!("{node:.MAX_INSTANCE_CHARS$}"),
    });
    match api.create(&path, &event).await {
        // An earlier try got through, and its answer did not.
        Err(error) if api::status(&error) == Some(409) => api.merge(&own_path, &update).await,
        outcome => outcome,
    }
}

impl Sink for EventSink {
    fn send(&mut self, outgoing: &Outgoing) {
        let Some(incident) = outgoing.incident else {
            return;
        };
        let time = incident.origin.time.unwrap_or_else(Timestamp::now);
        for notice in notices(incident, self.wanted, &self.platforms)
            .into_iter()
            .flatten()
        {
            self.pending.lock().add(notice, time, Instant::now());
            self.news.notify_one();
        }
    }

    fn take_loss(&mut self) -> Option<Loss> {
        Loss::of(Lost::PodEvents, self.pending.lock().take_dropped())
    }

    fn flush(&mut self, deadline: Instant) {
        self.pending.lock().close();
        self.news.notify_one();
        while self.pending.lock().unsent() > 0 && Instant::now() < deadline {
            std::thread::sleep(FLUSH_POLL);
        }
        self.pending.lock().give_up();
    }
}

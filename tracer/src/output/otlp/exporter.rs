//! Posts batches, and retries exactly what the OTLP specification says may be retried.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::{Context, Result};
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Bytes;
use hyper::header::{self, HeaderName, HeaderValue};
use hyper::{Request, Uri};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use jiff::Timestamp;
use opentelemetry_proto::tonic::collector::logs::v1::ExportLogsServiceResponse;
use prost::Message;
use tokio::sync::mpsc::UnboundedReceiver;

use super::Backlog;
use crate::net::Backoff;

const LOGS_PATH: &str = "/v1/logs";
const BATCH_BYTES: usize = 512 << 10;
const MAX_ANSWER_BYTES: usize = 64 << 10;
const POST_WAIT: Duration = Duration::from_secs(30);
const LONGEST_RETRY_AFTER: Duration = Duration::from_hours(1);

pub type Header = (HeaderName, HeaderValue);

pub struct Exporter {
    client: Client<HttpsConnector<HttpConnector>, Full<Bytes>>,
    endpoint: Uri,
    headers: Vec<Header>,
}

enum Outcome {
    /// How many records the receiver will never take.
    Done {
        rejected: u64,
    },
    Retry {
        after: Duration,
    },
}

/// A receiver's base URL, or the whole one for logs.
pub fn parse_endpoint(text: &str) -> Result<Uri, String> {
    let base = text.trim().trim_end_matches('/');
    let url = format!(
        "{}{LOGS_PATH}",
        base.strip_suffix(LOGS_PATH).unwrap_or(base)
    );
    let url = url.parse::<Uri>().ok().filter(|it| {
        matches!(it.scheme_str(), Some("http" | "https"))
            && it.query().is_none()
            && it.host().is_some_and(|it| !it.is_empty())
    });
    match url {
        Some(url) if url.authority().is_some_and(|it| it.as_str().contains('@')) => {
            Err("credentials go in --otlp-header, not in the URL".into())
        }
        Some(url) => Ok(url),
        None => Err("an endpoint is an http or https URL, such as http://collector:4318".into()),
    }
}

pub fn parse_header(text: &str) -> Result<Header, String> {
    let parts = text.split_once('=');
    let header = parts
        .and_then(|(name, value)| Some((name.trim().parse().ok()?, value.trim().parse().ok()?)));
    header.ok_or_else(|| "a header is NAME=VALUE, such as X-Scope-OrgID=platform".into())
}

impl Exporter {
    pub fn new(endpoint: Uri, headers: Vec<Header>) -> Result<Self> {
        let mut roots = rustls::RootCertStore::empty();
        if endpoint.scheme_str() == Some("https") {
            roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
            // The image has no files but the binary.
            if roots.is_empty() {
                roots.extend(webpki_roots::TLS_SERVER_ROOTS.iter().cloned());
            }
        }
        #[expect(
            deprecated,
            reason = "the other provider is far larger, and slow to build"
        )]
        let tls = rustls::ClientConfig::builder_with_provider(
            rustls::crypto::ring::default_provider().into(),
        )
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots)
        .with_no_client_auth();
        let connector = HttpsConnectorBuilder::new()
            .with_tls_config(tls)
            .https_or_http()
            .enable_http1()
            .build();
        // Events are rare, and a connection kept that long would only have gone stale.
        let client = Client::builder(TokioExecutor::new())
            .pool_max_idle_per_host(0)
            .build(connector);
        Ok(Self {
            client,
            endpoint,
            headers,
        })
    }

    pub async fn run(self, mut queue: UnboundedReceiver<Vec<u8>>, backlog: Arc<Backlog>) {
        let mut last_complaint = None;
        while let Some(mut batch) = queue.recv().await {
            let mut events = 1;
            while batch.len() < BATCH_BYTES
                && let Ok(more) = queue.try_recv()
            {
                batch.extend(more);
                events += 1;
            }
            let (batch, mut backoff) = (Bytes::from(batch), Backoff::default());
            let rejected = loop {
                let posted = tokio::time::timeout(POST_WAIT, self.post(batch.clone())).await;
                let (outcome, complaint) =
                    posted
                        .context("no answer")
                        .flatten()
                        .unwrap_or_else(|error| {
                            (
                                Outcome::Retry {
                                    after: Duration::ZERO,
                                },
                                Some(error.root_cause().to_string()),
                            )
                        });
                if let Some(text) = complaint.as_ref().filter(|_| complaint != last_complaint) {
                    log::warn!("exporting to {}: {text:.200}", self.endpoint);
                }
                last_complaint = complaint;
                match outcome {
                    Outcome::Done { rejected } => break rejected.min(events),
                    Outcome::Retry { after } => {
                        tokio::time::sleep(after.max(backoff.next_wait())).await;
                    }
                }
            };
            backlog.dropped.fetch_add(rejected, Relaxed);
            backlog.bytes.fetch_sub(batch.len(), Relaxed);
            backlog.events.fetch_sub(events, Relaxed);
        }
    }

    /// Also gives what the receiver had to complain of.
    async fn post(&self, batch: Bytes) -> Result<(Outcome, Option<String>)> {
        let mut request = Request::post(&self.endpoint)
            .header(header::CONTENT_TYPE, "application/x-protobuf")
            .header(
                header::USER_AGENT,
                concat!("oomwhy/", env!("CARGO_PKG_VERSION")),
            )
            .body(Full::new(batch))?;
        request.headers_mut().extend(self.headers.iter().cloned());
        let (head, body) = self.client.request(request).await?.into_parts();
        let complaint = Some(head.status.to_string());
        Ok(match head.status.as_u16() {
            200..300 => {
                let body = Limited::new(body, MAX_ANSWER_BYTES).collect().await.ok();
                let answer =
                    body.and_then(|it| ExportLogsServiceResponse::decode(it.to_bytes()).ok());
                let partial = answer.and_then(|it| it.partial_success).unwrap_or_default();
                let rejected = partial.rejected_log_records.try_into().unwrap_or(0);
                (
                    Outcome::Done { rejected },
                    Some(partial.error_message).filter(|it| !it.is_empty()),
                )
            }
            429 | 502..=504 => {
                let after = head.headers.get(header::RETRY_AFTER).and_then(retry_after);
                (
                    Outcome::Retry {
                        after: after.unwrap_or_default().min(LONGEST_RETRY_AFTER),
                    },
                    complaint,
                )
            }
            _ => (Outcome::Done { rejected: u64::MAX }, complaint),
        })
    }
}

/// Seconds, or a date.
fn retry_after(value: &HeaderValue) -> Option<Duration> {
    let text = value.to_str().ok()?;
    text.parse().map(Duration::from_secs).ok().or_else(|| {
        let date = jiff::fmt::rfc2822::parse(text).ok()?.timestamp();
        date.duration_since(Timestamp::now()).try_into().ok()
    })
}

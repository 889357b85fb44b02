//! `--webhook`: posts each event to a URL, as it is or as a message for Slack.

mod asking;
mod repeats;
mod slack;

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use hyper::Uri;

pub use self::asking::Asking;
use self::repeats::{Notice, Repeats};
use crate::delivery::courier::{Post, deliver};
use crate::delivery::http::{Endpoint, Poster, parse_url};
use crate::delivery::{Outgoing, Priority, Queue, Receipt, Sink, Status, Topics, network};
use crate::event::{self, Event, Heartbeat, Loss, Lost, Origin, Source};
use crate::render::json_line;

const QUEUE_BYTES: usize = 2 << 20;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Format {
    Json,
    Slack,
}

pub struct Options {
    pub url: Uri,
    pub format: Format,
    pub topics: Topics,
    /// `None` where there is no history to ask.
    pub asking: Option<Asking>,
}

pub struct Webhook {
    format: Format,
    topics: Topics,
    asking: Option<Asking>,
    repeats: Repeats,
    bodies: Queue<Body>,
}

struct Body {
    bytes: Bytes,
    /// If it is the first of a crash loop.
    notice: Option<Notice>,
}

/// No error quotes the URL, since whoever knows it can post.
pub fn parse_webhook_url(text: &str) -> Result<Uri> {
    let url = parse_url(text.trim()).context("it is not an http or https URL")?;
    ensure!(
        url.authority()
            .is_none_or(|host| !host.as_str().contains('@')),
        "a user and a password can't be sent; put a token in the path or the query"
    );
    Ok(url)
}

fn poster(url: Uri) -> Result<Poster> {
    Poster::new(Endpoint {
        url,
        content_type: "application/json",
        headers: Vec::new(),
        activity: "posting to the webhook".into(),
        retries_500: true,
    })
}

/// Posts once. In JSON it is a heartbeat, which the webhook otherwise never gets.
pub fn send_test(url: Uri, format: Format, origin: Origin) -> Result<()> {
    let node = origin.node.clone().unwrap_or_default();
    let body = match format {
        Format::Slack => {
            slack::message(&[format!("A test of oomwhy on {node}. Nothing was killed.")])
        }
        Format::Json => {
            let beat = event::Body::Heartbeat(Heartbeat { watched_ms: 0 });
            json_line(&Event::new(origin, Source::Sampler, beat)).into()
        }
    };
    network::runtime()?.block_on(poster(url)?.post_once(body))
}

impl Webhook {
    pub fn start(options: Options) -> Result<Self> {
        let poster = poster(options.url)?;
        let bodies = Queue::new(QUEUE_BYTES);
        let waiting = bodies.clone();
        network::runtime()?.spawn(async move { deliver(poster, || waiting.next()).await });
        Ok(Self {
            format: options.format,
            topics: options.topics,
            asking: options.asking,
            repeats: Repeats::default(),
            bodies,
        })
    }

    fn push(&self, bytes: Bytes, notice: Option<Notice>, priority: Priority) {
        let len = bytes.len();
        self.bodies.push(Body { bytes, notice }, len, priority);
    }

    fn push_notices(&self, notices: impl IntoIterator<Item = (Bytes, Option<Notice>)>) {
        for (bytes, notice) in notices {
            self.push(bytes, notice, Priority::Kill);
        }
    }
}

impl Post for (Body, Receipt<Body>) {
    fn body(&self) -> Bytes {
        self.0.bytes.clone()
    }

    fn is_in_the_way(&self) -> bool {
        self.1.is_in_the_way()
    }

    fn finish(self, answer: Option<Bytes>, poster: &mut Poster) {
        let (body, receipt) = self;
        let Some(_) = answer else {
            drop(body);
            return receipt.fail();
        };
        body.notice.into_iter().for_each(Notice::note_delivered);
        poster.complain(None);
    }
}

impl Sink for Webhook {
    fn send(&mut self, outgoing: &Outgoing) {
        let event = &outgoing.whole.event;
        let Some(priority) = self.topics.admit(event, &Lost::Webhook) else {
            return;
        };
        match self.format {
            Format::Json => self.push(outgoing.whole.json(), None, priority),
            Format::Slack => {
                let text = || slack::notice(event, self.asking.as_ref());
                if let Some((bytes, notice)) = self.repeats.announce(event, text, Instant::now()) {
                    self.push(bytes, Some(notice), priority);
                }
            }
        }
    }

    fn set_status(&mut self, _: Status) {
        let due = self.repeats.take_due(Instant::now());
        self.push_notices(due);
    }

    fn take_loss(&mut self) -> Option<Loss> {
        Loss::of(Lost::Webhook, self.bodies.take_dropped())
    }

    fn flush(&mut self, deadline: Instant) {
        let due = self.repeats.take_all(Instant::now());
        self.push_notices(due);
        self.bodies.flush(deadline);
    }
}

#[cfg(test)]
mod tests;

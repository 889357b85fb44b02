//! `--webhook`: posts each event to a URL, as it is or as a message for Slack.

mod repeats;
mod slack;

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use hyper::Uri;

use self::repeats::{Notice, Repeats};
use crate::delivery::courier::{Post, deliver};
use crate::delivery::http::{Endpoint, Poster, parse_url};
use crate::delivery::{Outgoing, Priority, Queue, Receipt, Sink, Status, Topics, network};
use crate::event::{Loss, Lost};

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
}

pub struct Webhook {
    format: Format,
    topics: Topics,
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

impl Webhook {
    pub fn start(options: Options) -> Result<Self> {
        let poster = Poster::new(Endpoint {
            url: options.url,
            content_type: "application/json",
            headers: Vec::new(),
            activity: "posting to the webhook".into(),
            retries_500: true,
        })?;
        let bodies = Queue::new(QUEUE_BYTES);
        let waiting = bodies.clone();
        network::runtime()?.spawn(async move { deliver(poster, || waiting.next()).await });
        Ok(Self {
            format: options.format,
            topics: options.topics,
            repeats: Repeats::default(),
            bodies,
        })
    }

    fn push(&self, bytes: Bytes, notice: Option<Notice>, priority: Priority) {
        let len = bytes.len();
        self.bodies.push(Body { bytes, notice }, len, priority);
    }

    fn push_counts(&self, counts: Vec<String>) {
        for count in counts {
            self.push(slack::message(&[count]), None, Priority::Kill);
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
                if let Some(notice) = self.repeats.announce(event, Instant::now()) {
                    self.push(slack::notice(event), Some(notice), priority);
                }
            }
        }
    }

    fn set_status(&mut self, _: Status) {
        let counts = self.repeats.take_due(Instant::now());
        self.push_counts(counts);
    }

    fn take_loss(&mut self) -> Option<Loss> {
        Loss::of(Lost::Webhook, self.bodies.take_dropped())
    }

    fn flush(&mut self, deadline: Instant) {
        let counts = self.repeats.take_all(Instant::now());
        self.push_counts(counts);
        self.bodies.flush(deadline);
    }
}

#[cfg(test)]
mod tests;

//! Posts the waiting records in batches, and counts those that the receiver rejects.

use std::io::Read;
use std::time::Duration;

use anyhow::Result;
use bytes::Bytes;
use flate2::Compression;
use flate2::read::GzEncoder;
use hyper::header::{CONTENT_ENCODING, HeaderValue};
use opentelemetry_proto::tonic::collector::logs::v1::ExportLogsServiceResponse;
use prost::Message;

use super::receiver::Receiver;
use crate::delivery::courier::{Post, deliver};
use crate::delivery::http::{Endpoint, Poster};
use crate::delivery::{Queue, Receipt};

const BATCH_BYTES: usize = 512 << 10;

pub struct Exporter {
    poster: Poster,
    wants_gzip: bool,
}

impl Exporter {
    pub fn new(receiver: Receiver) -> Result<Self> {
        let Receiver {
            url,
            mut headers,
            wants_gzip,
            transport,
        } = receiver;
        if wants_gzip {
            headers.push((CONTENT_ENCODING, HeaderValue::from_static("gzip")));
        }
        // A query may hold a token.
        let shown = url.to_string();
        let endpoint = Endpoint {
            activity: format!(
                "exporting to {}",
                shown.split('?').next().unwrap_or_default()
            ),
            url,
            content_type: "application/x-protobuf",
            headers,
            retries_500: false,
        };
        let poster = Poster::with_transport(endpoint, &transport)?;
        Ok(Self { poster, wants_gzip })
    }

    pub async fn run(self, queue: Queue<Bytes>) {
        deliver(self.poster, || Batch::next(&queue, self.wants_gzip)).await;
    }
}

struct Batch {
    body: Bytes,
    /// One for each record.
    receipts: Vec<Receipt<Bytes>>,
}

impl Batch {
    async fn next(queue: &Queue<Bytes>, wants_gzip: bool) -> Self {
        let (first, receipt) = queue.next().await;
        let (mut body, mut receipts) = (Vec::from(first), vec![receipt]);
        while body.len() < BATCH_BYTES
            && let Some((more, receipt)) = queue.pop(Duration::ZERO)
        {
            body.extend(more);
            receipts.push(receipt);
        }
        if wants_gzip {
            let mut packed = Vec::new();
            // Reading from memory can't fail.
            let _ = GzEncoder::new(&body[..], Compression::fast()).read_to_end(&mut packed);
            body = packed;
        }
        Self {
            body: body.into(),
            receipts,
        }
    }
}

impl Post for Batch {
    fn body(&self) -> Bytes {
        self.body.clone()
    }

    fn is_in_the_way(&self) -> bool {
        self.receipts.first().is_some_and(Receipt::is_in_the_way)
    }

    fn finish(self, answer: Option<Bytes>, poster: &mut Poster) {
        let rejected = answer.map_or(usize::MAX, |answer| {
            let answer = ExportLogsServiceResponse::decode(answer).unwrap_or_default();
            let partial = answer.partial_success.unwrap_or_default();
            poster.complain(Some(partial.error_message).filter(|text| !text.is_empty()));
            partial.rejected_log_records.try_into().unwrap_or(0)
        });
        self.receipts
            .into_iter()
            .take(rejected)
            .for_each(Receipt::fail);
    }
}

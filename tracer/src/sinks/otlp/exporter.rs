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
        };
        let poster = Poster::with_transport(endpoint, &transport)?;
        Ok(Self { poster, wants_gzip })
    }

    pub async fn run(mut self, queue: Queue<Bytes>) {
        loop {
            let (first, receipt) = queue.next().await;
            let (mut batch, mut receipts) = (Vec::from(first), vec![receipt]);
            while batch.len() < BATCH_BYTES
                && let Some((more, receipt)) = queue.pop(Duration::ZERO)
            {
                batch.extend(more);
                receipts.push(receipt);
            }
            let rejected = self.export(batch.into()).await;
            receipts.into_iter().take(rejected).for_each(Receipt::fail);
        }
    }

    /// Returns how many records the receiver will never take.
    async fn export(&mut self, mut batch: Bytes) -> usize {
        if self.wants_gzip {
            let mut packed = Vec::new();
            if GzEncoder::new(&batch[..], Compression::fast())
                .read_to_end(&mut packed)
                .is_err()
            {
                return usize::MAX;
            }
            batch = packed.into();
        }
        let Some(answer) = self.poster.post(batch).await else {
            return usize::MAX;
        };
        let answer = ExportLogsServiceResponse::decode(answer).unwrap_or_default();
        let partial = answer.partial_success.unwrap_or_default();
        let complaint = Some(partial.error_message).filter(|text| !text.is_empty());
        self.poster.complain(complaint);
        partial.rejected_log_records.try_into().unwrap_or(0)
    }
}

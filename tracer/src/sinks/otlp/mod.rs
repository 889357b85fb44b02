//! `--otlp` and `--otlp-endpoint`: every event as an OTLP log record, over HTTP.

#[cfg(feature = "otlp")]
mod exporter;
mod receiver;
#[cfg(feature = "otlp")]
mod record;
#[cfg(feature = "otlp")]
mod sink;
pub mod variables;

use anyhow::Result;

pub use self::receiver::{Options, Receiver, parse_endpoint, parse_header};
use crate::delivery::Sink;

#[cfg(feature = "otlp")]
pub fn start(options: Options) -> Result<Box<dyn Sink>> {
    Ok(Box::new(sink::Otlp::start(options)?))
}

#[cfg(not(feature = "otlp"))]
pub fn start(_: Options) -> Result<Box<dyn Sink>> {
    anyhow::bail!("can't export: this oomwhy was built without the feature `otlp`")
}

#[cfg(test)]
#[cfg(feature = "otlp")]
mod tests;

//! The standard `OTEL_EXPORTER_OTLP_*` variables. No error quotes a value, which may be a secret.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use hyper::Uri;
use hyper::header::HeaderValue;
use percent_encoding::percent_decode_str;

use super::receiver::{LOGS_PATH, Receiver, has_credentials};
use crate::delivery::http::{Header, Transport, parse_url};

const PREFIX: &str = "OTEL_EXPORTER_OTLP_";
const DEFAULT_ENDPOINT: &str = "http://localhost:4318";
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);

struct Variable {
    name: String,
    value: String,
}

/// The receiver that the variables describe. `endpoint` replaces theirs.
pub fn receiver(
    endpoint: Option<Uri>,
    environment: impl Fn(&str) -> Option<String>,
) -> Result<Receiver> {
    // An empty one counts as unset.
    let exact = |setting: &str| {
        let name = format!("{PREFIX}{setting}");
        let value = environment(&name)?.trim().to_owned();
        (!value.is_empty()).then_some(Variable { name, value })
    };
    // The one for logs replaces the general one.
    let get = |setting: &str| exact(&format!("LOGS_{setting}")).or_else(|| exact(setting));

    if let Some(Variable { name, value }) = get("PROTOCOL") {
        ensure!(
            value.eq_ignore_ascii_case("http/protobuf"),
            "{name}: oomwhy speaks only http/protobuf, usually on port 4318"
        );
    }
    let url = match (endpoint, exact("LOGS_ENDPOINT"), exact("ENDPOINT")) {
        (Some(url), ..) => url,
        (None, Some(whole), _) => whole.read(url)?,
        (None, None, Some(base)) => base.read(below)?,
        (None, None, None) => below(DEFAULT_ENDPOINT)?,
    };
    let identity = match (get("CLIENT_CERTIFICATE"), get("CLIENT_KEY")) {
        (Some(certificate), Some(key)) => Some((certificate.value.into(), key.value.into())),
        (None, None) => None,
        _ => bail!("{PREFIX}CLIENT_CERTIFICATE and {PREFIX}CLIENT_KEY go together"),
    };
    Ok(Receiver {
        url,
        headers: get("HEADERS").map_or(Ok(Vec::new()), |list| list.read(headers))?,
        wants_gzip: get("COMPRESSION").map_or(Ok(false), |kind| kind.read(is_gzip))?,
        transport: Transport {
            timeout: get("TIMEOUT").map_or(Ok(DEFAULT_TIMEOUT), |time| time.read(timeout))?,
            roots: get("CERTIFICATE").map(|file| file.value.into()),
            identity,
        },
    })
}

impl Variable {
    fn read<T>(self, parse: fn(&str) -> Result<T>) -> Result<T> {
        parse(&self.value).context(self.name)
    }
}

fn url(text: &str) -> Result<Uri> {
    let url = parse_url(text).context("it is not an http or https URL")?;
    ensure!(
        !has_credentials(&url),
        "credentials go in {PREFIX}HEADERS, not in the URL"
    );
    Ok(url)
}

fn below(base: &str) -> Result<Uri> {
    ensure!(
        !base.contains(['?', '#']),
        "a URL with a query goes in {PREFIX}LOGS_ENDPOINT"
    );
    url(&format!("{}{LOGS_PATH}", base.trim_end_matches('/')))
}

fn headers(list: &str) -> Result<Vec<Header>> {
    let header = |pair: &str| {
        let (name, value) = pair.split_once('=')?;
        let value: Vec<u8> = percent_decode_str(value.trim()).collect();
        Some((
            name.trim().parse().ok()?,
            HeaderValue::from_bytes(&value).ok()?,
        ))
    };
    let pairs = list.split(',').filter(|pair| !pair.trim().is_empty());
    let headers: Option<_> = pairs.map(header).collect();
    headers.context("headers are NAME=VALUE,NAME=VALUE, with the values percent-encoded")
}

fn is_gzip(text: &str) -> Result<bool> {
    match text.to_ascii_lowercase().as_str() {
        "gzip" => Ok(true),
        "none" => Ok(false),
        _ => bail!("it is neither gzip nor none"),
    }
}

fn timeout(text: &str) -> Result<Duration> {
    match text.parse() {
        Ok(0) => Ok(Duration::MAX),
        Ok(milliseconds) => Ok(Duration::from_millis(milliseconds)),
        Err(_) => Err(anyhow!("it is not a number of milliseconds")),
    }
}

//! Where records go, as the flags give it.

use hyper::Uri;

use crate::delivery::http::{Header, Transport, parse_url};

pub const LOGS_PATH: &str = "/v1/logs";

pub struct Options {
    pub receiver: Receiver,
    pub cluster_name: Option<String>,
}

pub struct Receiver {
    pub url: Uri,
    pub headers: Vec<Header>,
    pub wants_gzip: bool,
    pub transport: Transport,
}

impl Receiver {
    pub fn at(url: Uri) -> Self {
        Self {
            url,
            headers: Vec::new(),
            wants_gzip: false,
            transport: Transport::default(),
        }
    }

    /// Each replaces those that it has of the same name.
    pub fn with_headers(mut self, headers: Vec<Header>) -> Self {
        self.headers
            .retain(|(name, _)| headers.iter().all(|(other, _)| other != name));
        self.headers.extend(headers);
        self
    }
}

/// A receiver's base URL, or the whole one for logs.
pub fn parse_endpoint(text: &str) -> Result<Uri, String> {
    let base = text.trim().trim_end_matches('/');
    let base = base.strip_suffix(LOGS_PATH).unwrap_or(base);
    let url = parse_url(&format!("{base}{LOGS_PATH}")).filter(|url| url.query().is_none());
    match url {
        Some(url) if has_credentials(&url) => {
            Err("credentials go in --otlp-header, not in the URL".into())
        }
        Some(url) => Ok(url),
        None => Err("an endpoint is an http or https URL, such as http://collector:4318".into()),
    }
}

pub fn has_credentials(url: &Uri) -> bool {
    (url.authority()).is_some_and(|host| host.as_str().contains('@'))
}

pub fn parse_header(text: &str) -> Result<Header, String> {
    let parts = text.split_once('=');
    let header = parts
        .and_then(|(name, value)| Some((name.trim().parse().ok()?, value.trim().parse().ok()?)));
    header.ok_or_else(|| "a header is NAME=VALUE, such as X-Scope-OrgID=platform".into())
}

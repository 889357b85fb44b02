//! Posts to one URL, and says what a failure means.

use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use bytes::Bytes;
use http_body_util::{BodyExt, Limited};
use hyper::Uri;
use hyper::header::{self, HeaderName, HeaderValue};
use jiff::Timestamp;
use reqwest::Client;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

const MAX_ANSWER_BYTES: usize = 64 << 10;
const POST_WAIT: Duration = Duration::from_secs(30);
/// Once a receiver has said that it took a request, a slow answer is no reason to send it again.
const ANSWER_WAIT: Duration = Duration::from_secs(5);
const LONGEST_RETRY_AFTER: Duration = Duration::from_hours(1);

pub type Header = (HeaderName, HeaderValue);

pub struct Endpoint {
    pub url: Uri,
    pub content_type: &'static str,
    pub headers: Vec<Header>,
    /// How the log speaks of a post, such as "posting to the webhook". The URL may be a secret.
    pub activity: String,
    /// The OTLP specification forbids it.
    pub retries_500: bool,
}

pub struct Transport {
    /// How long a receiver has to answer.
    pub timeout: Duration,
    /// A PEM file with the certificates to trust, in place of the system's.
    pub roots: Option<PathBuf>,
    /// The PEM files of a client's certificate and its key.
    pub identity: Option<(PathBuf, PathBuf)>,
}

impl Default for Transport {
    fn default() -> Self {
        Self {
            timeout: POST_WAIT,
            roots: None,
            identity: None,
        }
    }
}

pub struct Poster {
    client: Client,
    endpoint: Endpoint,
    timeout: Duration,
    last_complaint: Option<String>,
}

pub enum Outcome {
    /// With the receiver's answer.
    Accepted(Bytes),
    Refused,
    /// The receiver can't be reached or asks for time, whatever is posted. It may say how much.
    Away(Duration),
    /// It failed in a way that this post may be the cause of, such as by hanging up.
    Failed,
}

/// An http or https URL with a host.
pub fn parse_url(text: &str) -> Option<Uri> {
    text.parse::<Uri>().ok().filter(|url| {
        matches!(url.scheme_str(), Some("http" | "https"))
            && url.host().is_some_and(|host| !host.is_empty())
    })
}

impl Poster {
    pub fn new(endpoint: Endpoint) -> Result<Self> {
        Self::with_transport(endpoint, &Transport::default())
    }

    pub fn with_transport(endpoint: Endpoint, transport: &Transport) -> Result<Self> {
        let mut roots = rustls::RootCertStore::empty();
        if let Some(file) = &transport.roots {
            roots.add_parsable_certificates(certificates_in(file)?);
        } else if endpoint.url.scheme_str() == Some("https") {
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
        .with_root_certificates(roots);
        let tls = match &transport.identity {
            Some((certificate, key)) => {
                let key = PrivateKeyDer::from_pem_file(key)
                    .with_context(|| format!("can't read a key from {}", key.display()))?;
                tls.with_client_auth_cert(certificates_in(certificate)?, key)?
            }
            None => tls.with_no_client_auth(),
        };
        let client = Client::builder()
            .tls_backend_preconfigured(tls)
            .user_agent(concat!("oomwhy/", env!("CARGO_PKG_VERSION")))
            .redirect(reqwest::redirect::Policy::none())
            // Events are rare, and a connection kept that long would only have gone stale.
            .pool_max_idle_per_host(0);
        // The client follows HTTPS_PROXY and the like. To a proxy, this machine would be its own.
        let client = if is_loopback(&endpoint.url) {
            client.no_proxy()
        } else {
            client
        };
        Ok(Self {
            client: client.build()?,
            endpoint,
            timeout: transport.timeout,
            last_complaint: None,
        })
    }

    /// Tries once, and logs a failure.
    pub async fn post(&mut self, body: Bytes) -> Outcome {
        let (outcome, complaint) =
            (self.try_once(body).await).unwrap_or_else(|error| self.unanswered(&error));
        if complaint.is_some() {
            self.complain(complaint);
        }
        outcome
    }

    /// Tries once, and returns a failure.
    pub async fn post_once(&self, body: Bytes) -> Result<()> {
        match (self.try_once(body).await).unwrap_or_else(|error| self.unanswered(&error)) {
            (Outcome::Accepted(_), _) => Ok(()),
            (_, complaint) => bail!(complaint.unwrap_or_default()),
        }
    }

    /// Logs a complaint unless it repeats the last one. `None` says that all is well again.
    pub fn complain(&mut self, complaint: Option<String>) {
        if let Some(text) = &complaint
            && complaint != self.last_complaint
        {
            log::warn!("{}: {text:.200}", self.endpoint.activity);
        }
        self.last_complaint = complaint;
    }

    fn unanswered(&self, error: &anyhow::Error) -> (Outcome, Option<String>) {
        // An error about a certificate quotes the host, which some services make the secret.
        let host = format!("{:?}", self.endpoint.url.host().unwrap_or_default());
        let is_away = error.downcast_ref().is_some_and(reqwest::Error::is_connect);
        let outcome = if is_away {
            Outcome::Away(Duration::ZERO)
        } else {
            Outcome::Failed
        };
        (
            outcome,
            Some(error.root_cause().to_string().replace(&host, "in the URL")),
        )
    }

    async fn try_once(&self, body: Bytes) -> Result<(Outcome, Option<String>)> {
        let request = (self.client.post(self.endpoint.url.to_string()))
            .header(header::CONTENT_TYPE, self.endpoint.content_type)
            .body(body);
        let mut request = request.build().map_err(reqwest::Error::without_url)?;
        (request.headers_mut()).extend(self.endpoint.headers.iter().cloned());
        let response = tokio::time::timeout(self.timeout, self.client.execute(request)).await;
        let response = response.map_err(|_| anyhow!("no answer"))?;
        let response = response.map_err(reqwest::Error::without_url)?;
        let (head, answer) = hyper::Response::from(response).into_parts();
        if head.status.is_success() {
            let answer = Limited::new(answer, MAX_ANSWER_BYTES).collect();
            let answer = tokio::time::timeout(ANSWER_WAIT, answer)
                .await
                .ok()
                .and_then(Result::ok);
            return Ok((
                Outcome::Accepted(answer.unwrap_or_default().to_bytes()),
                None,
            ));
        }
        let wait = head.headers.get(header::RETRY_AFTER).and_then(retry_after);
        let outcome = match (head.status.as_u16(), wait) {
            (429, _) | (502..=504, Some(_)) => {
                Outcome::Away(wait.unwrap_or_default().min(LONGEST_RETRY_AFTER))
            }
            (502..=504, None) => Outcome::Failed,
            (500, _) if self.endpoint.retries_500 => Outcome::Failed,
            _ => Outcome::Refused,
        };
        Ok((outcome, Some(head.status.to_string())))
    }
}

fn is_loopback(url: &Uri) -> bool {
    let host = url.host().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|it: IpAddr| it.is_loopback())
}

fn certificates_in(file: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let all: Vec<_> = CertificateDer::pem_file_iter(file)
        .and_then(Iterator::collect)
        .with_context(|| format!("can't read {}", file.display()))?;
    ensure!(!all.is_empty(), "{} holds no certificate", file.display());
    Ok(all)
}

/// Seconds, or a date.
fn retry_after(value: &HeaderValue) -> Option<Duration> {
    let text = value.to_str().ok()?;
    text.parse().map(Duration::from_secs).ok().or_else(|| {
        let date = jiff::fmt::rfc2822::parse(text).ok()?.timestamp();
        date.duration_since(Timestamp::now()).try_into().ok()
    })
}

//! Calls to the API server, with deadlines, into types that hold only the fields needed.

use std::pin::pin;
use std::time::Duration;

use anyhow::{Context, Result};
use futures_util::AsyncReadExt;
use hyper::{Request, header};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::access::Access;
use super::list_reader::ListReader;

const CALL_WAIT: Duration = Duration::from_secs(30);
const PAGE_ITEMS: usize = 50;
const PIECE_BYTES: usize = 32 << 10;
const TOO_SLOW: &str = "the API server did not answer in time";
const UNREADABLE: &str = "can't read the API server's answer";
/// Has the server answer from its cache, and spare etcd. The answer may be a little old, and is
/// not cut into pages.
pub const FROM_CACHE: &str = "resourceVersion=0";

/// Selects the pods of the chart.
pub const AGENTS: &str = "labelSelector=app.kubernetes.io/name%3Doomwhy";

#[derive(Clone)]
pub struct Api(pub Client);

#[derive(Deserialize)]
struct Page {
    metadata: PageMetadata,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PageMetadata {
    resource_version: String,
    r#continue: String,
}

impl Api {
    /// From the user's kubeconfig, or else the pod's service account. Contacts nothing yet.
    pub async fn configure(access: &Access) -> Result<Self> {
        let kubeconfig = match (&access.kubeconfig, &access.context) {
            (Some(path), _) => Some(Kubeconfig::read_from(path)),
            (None, Some(_)) => Some(Kubeconfig::read()),
            (None, None) => None,
        };
        let mut config = if let Some(kubeconfig) = kubeconfig {
            let options = KubeConfigOptions {
                context: access.context.clone(),
                ..KubeConfigOptions::default()
            };
            let kubeconfig = kubeconfig.context("can't read the kubeconfig")?;
            let config = Config::from_custom_kubeconfig(kubeconfig, &options).await;
            config.context("can't use the kubeconfig")?
        } else {
            (Config::infer().await).context("found neither a kubeconfig nor a service account")?
        };
        // Each caller knows better when to try again.
        config.default_retry = false;
        Ok(Self(config.try_into().context("can't use the kubeconfig")?))
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        self.call(Request::get(path).body(Vec::new())?).await
    }

    /// Passes on each item as it arrives, and returns the list's resource version.
    pub async fn list<T: DeserializeOwned>(
        &self,
        path: &str,
        query: &str,
        mut take: impl FnMut(T),
    ) -> Result<String> {
        let mut token = String::new();
        loop {
            let url = format!(
                "{path}?limit={PAGE_ITEMS}&continue={}&{query}",
                escape(&token)
            );
            let page = tokio::time::timeout(CALL_WAIT, self.page(&url, &mut take)).await;
            let page = page.context(TOO_SLOW)??;
            token = page.metadata.r#continue;
            if token.is_empty() {
                return Ok(page.metadata.resource_version);
            }
        }
    }

    async fn page<T: DeserializeOwned>(&self, url: &str, take: &mut impl FnMut(T)) -> Result<Page> {
        let request = Request::get(url).body(Vec::new())?;
        let mut body = pin!(self.0.request_stream(request).await?);
        let (mut reader, mut piece) = (ListReader::default(), vec![0; PIECE_BYTES]);
        while let len @ 1.. = body.read(&mut piece).await? {
            let parse = |item: &[u8]| serde_json::from_slice(item).map(&mut *take);
            reader.push(&piece[..len], parse).context(UNREADABLE)?;
        }
        serde_json::from_slice(reader.envelope()).context(UNREADABLE)
    }

    pub async fn create(&self, path: &str, object: &Value) -> Result<()> {
        self.write(
            Request::post(path).header(header::CONTENT_TYPE, "application/json"),
            object,
        )
        .await
    }

    pub async fn merge(&self, path: &str, changes: &Value) -> Result<()> {
        let request =
            Request::patch(path).header(header::CONTENT_TYPE, "application/merge-patch+json");
        self.write(request, changes).await
    }

    async fn write(&self, request: hyper::http::request::Builder, body: &Value) -> Result<()> {
        let answer = self.call::<serde::de::IgnoredAny>(request.body(body.to_string().into())?);
        answer.await.map(drop)
    }

    async fn call<T: DeserializeOwned>(&self, request: Request<Vec<u8>>) -> Result<T> {
        let text = tokio::time::timeout(CALL_WAIT, self.0.request_text(request)).await;
        let text = text.context(TOO_SLOW)??;
        serde_json::from_str(&text).context(UNREADABLE)
    }
}

/// The HTTP status, if the server answered at all.
pub fn status(error: &anyhow::Error) -> Option<u16> {
    match error.downcast_ref()? {
        kube::Error::Api(status) => Some(status.code),
        _ => None,
    }
}

/// Whether the same call would only fail again.
pub fn is_refusal(error: &anyhow::Error) -> bool {
    matches!(status(error), Some(400 | 403..=407 | 409..=428))
}

/// The cause, without the layers of the client that it passed through.
pub fn cause(error: &anyhow::Error) -> String {
    match error.downcast_ref() {
        Some(kube::Error::Api(status)) => status.message.clone(),
        _ => error.root_cause().to_string(),
    }
}

/// `text` as one segment of a path, or one value of a query.
pub fn escape(text: &str) -> impl std::fmt::Display {
    const RESERVED: &percent_encoding::AsciiSet =
        &percent_encoding::NON_ALPHANUMERIC.remove(b'-').remove(b'.');
    percent_encoding::utf8_percent_encode(text, RESERVED)
}

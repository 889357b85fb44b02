//! Calls to the API server, with deadlines, into types that hold only the fields needed.

use std::time::Duration;

use anyhow::{Context, Result};
use hyper::{Request, header};
use kube::Client;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

const CALL_WAIT: Duration = Duration::from_secs(30);
/// A pod is some 20 KiB of JSON, and a page is read whole.
const PAGE_ITEMS: usize = 50;

#[derive(Clone)]
pub struct Api(pub Client);

#[derive(Deserialize)]
struct Page<T> {
    metadata: PageMetadata,
    items: Option<Vec<T>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PageMetadata {
    resource_version: String,
    r#continue: String,
}

impl Api {
    /// From the user's kubeconfig, or else the pod's service account. Contacts nothing yet.
    pub async fn configure() -> Result<Self> {
        let config = kube::Config::infer().await;
        let mut config = config.context("found neither a kubeconfig nor a service account")?;
        // Each caller knows better when to try again.
        config.default_retry = false;
        Ok(Self(config.try_into().context("can't use the kubeconfig")?))
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        self.call(Request::get(path).body(Vec::new())?).await
    }

    /// Passes on each item, a page at a time, and returns the list's resource version.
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
            let page: Page<T> = self.get(&url).await?;
            page.items.into_iter().flatten().for_each(&mut take);
            token = page.metadata.r#continue;
            if token.is_empty() {
                return Ok(page.metadata.resource_version);
            }
        }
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
        let text = text.context("the API server did not answer in time")??;
        serde_json::from_str(&text).context("can't read the API server's answer")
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

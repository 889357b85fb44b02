//! Lists this node's pods, and then watches them.

use std::pin::pin;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use futures_util::StreamExt;
use hyper::Request;
use kube::core::WatchEvent;

use super::evictions::Evictions;
use super::objects::{ApiNode, ApiPod};
use super::store::Store;
use crate::delivery::network::{Backoff, spread};
use crate::format::parse_quantity;
use crate::platforms::kubernetes::api::{self, Api, FROM_CACHE, escape};

const PODS: &str = "/api/v1/pods";
/// Every node's agent starts at once when the chart is installed, so each waits for up to this long.
const START_SPREAD: Duration = Duration::from_secs(2);
/// The server is asked to end a watch within this time. One that lasts much longer has lost its server.
const LONGEST_WATCH: Duration = Duration::from_secs(290);
const WATCH_WAIT: Duration = Duration::from_secs(LONGEST_WATCH.as_secs() + 15);

struct PodWatch {
    api: Api,
    store: Store,
    node: String,
    evictions: Evictions,
    /// The evicted pods so far, until the first list is whole.
    found_evicted: Option<Vec<String>>,
    /// Where to resume, without which the pods are listed.
    version: Option<String>,
    has_warned: bool,
}

pub async fn follow(api: Api, store: Store, node: String, evictions: Evictions) {
    let mut watch = PodWatch {
        api,
        store,
        node,
        evictions,
        found_evicted: Some(Vec::new()),
        version: None,
        has_warned: false,
    };
    tokio::time::sleep(spread(Duration::ZERO, START_SPREAD)).await;
    let mut backoff = Backoff::default();
    loop {
        let start = Instant::now();
        if let Err(error) = watch.round().await {
            watch.fail(&error);
        }
        if start.elapsed() > Backoff::LONGEST * 2 {
            backoff = Backoff::default();
        }
        tokio::time::sleep(backoff.next_wait()).await;
    }
}

impl PodWatch {
    async fn round(&mut self) -> Result<()> {
        let selector = format!("fieldSelector=spec.nodeName%3D{}", escape(&self.node));
        let version = match self.version.clone() {
            Some(version) => version,
            None => self.list(&selector).await?,
        };
        // Or agents that began together would come back together for ever.
        let seconds = spread(LONGEST_WATCH / 2, LONGEST_WATCH).as_secs();
        let url = format!(
            "{PODS}?watch=1&allowWatchBookmarks=1&timeoutSeconds={seconds}&resourceVersion={}&{selector}",
            escape(&version)
        );
        self.version = Some(version);
        let watched = tokio::time::timeout(WATCH_WAIT, self.watch(url)).await;
        watched.context("the API server has gone silent")?
    }

    fn take(&mut self, pod: ApiPod, is_deleted: bool) {
        match (self.store.put(pod, is_deleted), &mut self.found_evicted) {
            (Some(uid), Some(found)) => found.push(uid),
            (Some(uid), None) => self.evictions.report(&self.store, uid),
            (None, _) => {}
        }
    }

    async fn list(&mut self, selector: &str) -> Result<String> {
        let (start, api) = (Instant::now(), self.api.clone());
        // What the cache lacks, the watch brings.
        let query = format!("{FROM_CACHE}&{selector}");
        let version = api.list(PODS, &query, |pod| self.take(pod, false)).await?;
        self.store.delete_unlisted(start);
        self.read_node_size().await;
        if let Some(uids) = self.found_evicted.take() {
            tokio::spawn(self.evictions.clone().catch_up(self.store.clone(), uids));
        }
        crate::host::release_free_memory();
        Ok(version)
    }

    async fn read_node_size(&self) {
        let path = format!("/api/v1/nodes/{}?{FROM_CACHE}", escape(&self.node));
        match self.api.get::<ApiNode>(&path).await {
            Ok(node) => {
                let memory = node.status.allocatable.get("memory");
                self.store
                    .set_node_allocatable(memory.and_then(|quantity| parse_quantity(quantity)));
            }
            Err(error) if api::status(&error) == Some(404) => {
                log::warn!(
                    "the cluster has no node {}: give its name there with --node-name",
                    self.node
                );
            }
            Err(error) => log::debug!("going without the node's size: {}", api::cause(&error)),
        }
    }

    async fn watch(&mut self, url: String) -> Result<()> {
        let request = Request::get(url).body(Vec::new())?;
        let client = self.api.0.clone();
        let mut events = pin!(client.request_events::<ApiPod>(request).await?);
        self.store.set_current(true);
        if std::mem::take(&mut self.has_warned) {
            log::info!("watching pods again");
        }
        while let Some(event) = events.next().await.transpose()? {
            let (pod, is_deleted) = match event {
                WatchEvent::Added(pod) | WatchEvent::Modified(pod) => (pod, false),
                WatchEvent::Deleted(pod) => (pod, true),
                WatchEvent::Bookmark(mark) => {
                    self.version = Some(mark.metadata.resource_version);
                    continue;
                }
                WatchEvent::Error(status) => return Err(kube::Error::Api(status).into()),
            };
            self.version = Some(pod.metadata.resource_version.clone());
            self.take(pod, is_deleted);
        }
        Ok(())
    }

    fn fail(&mut self, error: &anyhow::Error) {
        self.store.set_current(false);
        let status = api::status(error);
        // 410: the version is too old. 504: it is too new, for a server restored from a backup.
        if matches!(status, Some(410 | 504)) {
            self.version = None;
        }
        if status != Some(410) && !std::mem::replace(&mut self.has_warned, true) {
            log::warn!(
                "can't watch pods, so new ones are named from the node's files: {}",
                api::cause(error)
            );
        }
    }
}

//! Finds a cluster's agents, and runs `oomwhy` beside one of them, with the caller's own rights.

use std::collections::BTreeSet;
use std::fmt;
use std::io::Write;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use k8s_openapi::api::core::v1::Pod;
use kube::api::AttachParams;
use serde::Deserialize;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::time::timeout;

use super::access::Access;
use super::api::{self, AGENTS, Api, escape};
use crate::format::span;

/// Where the manual installs the chart.
const USUAL_NAMESPACE: &str = "oomwhy";
const CONTAINER: &str = "oomwhy";
const PROGRAM: &str = "/usr/bin/oomwhy";
const PIECE_BYTES: usize = 16 << 10;
const MAX_STDOUT: u64 = 1 << 30;
const MAX_STDERR: u64 = 4 << 20;

pub struct Agents {
    api: Api,
    /// One for each node, by its name.
    pub all: Vec<Agent>,
}

pub struct Agent {
    pub node: String,
    namespace: String,
    pod: String,
    is_running: bool,
}

pub struct Exit {
    pub code: u8,
    pub stderr: String,
}

/// The error for a caller who may not ask, which no other node would answer either.
#[derive(Debug)]
pub struct Forbidden(String);

impl fmt::Display for Forbidden {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[derive(Deserialize)]
struct AgentPod {
    metadata: Metadata,
    spec: Spec,
    #[serde(default)]
    status: Status,
}

#[derive(Deserialize)]
struct Metadata {
    name: String,
    namespace: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spec {
    node_name: Option<String>,
}

#[derive(Default, Deserialize)]
struct Status {
    phase: Option<String>,
}

impl Agents {
    /// Any tenant can give a pod the agents' label, so pods of several namespaces are never mixed.
    pub async fn find(access: &Access, namespace: Option<&str>) -> Result<Self> {
        let api = Api::configure(access).await?;
        let mut found = list(&api, Some(namespace.unwrap_or(USUAL_NAMESPACE))).await;
        let looks_further = match &found {
            Ok(agents) => agents.is_empty(),
            Err(error) => api::status(error) == Some(403),
        };
        if looks_further && namespace.is_none() {
            found = list(&api, None).await;
        }
        let mut all = found.map_err(|error| match api::status(&error) {
            Some(403) => forbidden(namespace, &error),
            _ => anyhow!("can't list the agents: {}", api::cause(&error)),
        })?;
        let namespaces: BTreeSet<_> = all.iter().map(|agent| &*agent.namespace).collect();
        match Vec::from_iter(namespaces)[..] {
            [] => bail!("found no pod with the label app.kubernetes.io/name=oomwhy"),
            [_] => {}
            ref several => bail!(
                "there are agents in {}; choose with --agent-namespace",
                several.join(" and ")
            ),
        }
        // While the chart is upgraded, a node may have two.
        all.sort_by(|one, other| (&one.node, other.is_running).cmp(&(&other.node, one.is_running)));
        all.dedup_by(|later, earlier| later.node == earlier.node);
        Ok(Self { api, all })
    }

    /// Gives up when the program has printed nothing for the time of `silence`.
    pub async fn run(
        &self,
        agent: &Agent,
        arguments: &[&str],
        silence: Duration,
        stdout: &mut impl Write,
    ) -> Result<Exit> {
        ensure!(agent.is_running, "its agent is not running");
        let silent = || format!("no answer for {}", span(silence));
        let pods = kube::Api::<Pod>::namespaced(self.api.0.clone(), &agent.namespace);
        let options = (AttachParams::default().container(CONTAINER))
            .max_stdout_buf_size(PIECE_BYTES)
            .max_stderr_buf_size(PIECE_BYTES);
        let command = [&[PROGRAM], arguments].concat();
        let process = timeout(silence, pods.exec(&agent.pod, command, &options)).await;
        let mut process = process.ok().with_context(silent)?.map_err(|error| {
            let error = error.into();
            match api::status(&error) {
                Some(403) => forbidden(Some(&agent.namespace), &error),
                _ => anyhow!(api::cause(&error)),
            }
        })?;
        let streams = (process.stdout(), process.stderr(), process.take_status());
        let (Some(output), Some(errors), Some(status)) = streams else {
            bail!("the API server opened no streams");
        };
        let copy = async {
            let (mut output, mut piece) = (output.take(MAX_STDOUT), vec![0; PIECE_BYTES]);
            loop {
                let length = timeout(silence, output.read(&mut piece)).await;
                match length.ok().with_context(silent)?? {
                    0 if output.limit() == 0 => bail!("its answer is over 1 GiB"),
                    0 => return Ok(()),
                    length => {
                        (stdout.write_all(&piece[..length])).context("can't keep its answer")?;
                    }
                }
            }
        };
        let ((), stderr) = tokio::try_join!(copy, text_of(errors))?;
        let status = status.await.context("the connection broke off")?;
        let mut causes = status
            .details
            .iter()
            .flat_map(|it| it.causes.iter().flatten());
        let code = causes.find(|cause| cause.reason.as_deref() == Some("ExitCode"));
        let code = match code.and_then(|cause| cause.message.as_ref()?.parse().ok()) {
            Some(code) => code,
            None if status.status.as_deref() == Some("Success") => 0,
            None => bail!(status.message.unwrap_or_default()),
        };
        Ok(Exit { code, stderr })
    }
}

async fn list(api: &Api, namespace: Option<&str>) -> Result<Vec<Agent>> {
    let path = match namespace {
        Some(name) => format!("/api/v1/namespaces/{}/pods", escape(name)),
        None => "/api/v1/pods".into(),
    };
    let mut agents = Vec::new();
    let take = |pod: AgentPod| {
        agents.extend(pod.spec.node_name.map(|node| Agent {
            node,
            namespace: pod.metadata.namespace,
            pod: pod.metadata.name,
            is_running: pod.status.phase.as_deref() == Some("Running"),
        }));
    };
    api.list(&path, &format!("{AGENTS}&{}", api::FROM_CACHE), take)
        .await?;
    Ok(agents)
}

async fn text_of(stream: impl AsyncRead + Unpin) -> Result<String> {
    let mut bytes = Vec::new();
    stream.take(MAX_STDERR).read_to_end(&mut bytes).await?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

fn forbidden(namespace: Option<&str>, error: &anyhow::Error) -> anyhow::Error {
    let place = match namespace {
        Some(name) => format!("the namespace {name}"),
        None => format!(
            "the agents' namespace; if that is not {USUAL_NAMESPACE}, add --agent-namespace"
        ),
    };
    anyhow!(Forbidden(format!(
        "--cluster needs the rights to list pods, and to get and create pods/exec, in {place}.\n\
         The API server says: {}",
        api::cause(error)
    )))
}

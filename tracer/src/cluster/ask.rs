//! The caller's side. One thread talks to many nodes at once, and keeps each answer until it is whole.
//! The caller's own thread reads the answers one after another.

use std::collections::{BTreeSet, HashMap};
use std::io::{self, IsTerminal, Seek};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use futures_util::{StreamExt, TryStreamExt, stream};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tempfile::SpooledTempFile;
use tokio::sync::mpsc::{self, Sender};
use tokio::time::{Instant, sleep, timeout};

use super::options::Cluster;
use super::protocol::{
    ANSWER, BUSY, Closing, Command, LONGEST_ANSWER, OTHER_VERSION, Question, VERSION,
};
use super::silence::Silence;
use crate::fingerprint::fingerprint;
use crate::format::span;
use crate::history::file_name;
use crate::input::Input;
use crate::platforms::kubernetes::agents::{Agent, Agents, Forbidden};

/// Each takes a socket and may take a file, and macOS allows 256 of those.
const AT_ONCE: usize = 96;
/// A longer answer waits in a temporary file.
const KEPT_IN_MEMORY: usize = 128 << 10;
const BUSY_PAUSE: Duration = Duration::from_millis(500);
/// An agent that is busy is tried again for this many times the `timeout`.
const BUSY_TIMEOUTS: u32 = 4;
const LOG_PREFIX: &str = "oomwhy: ";

struct Arrival<Learned> {
    node: String,
    /// How many nodes are known to need asking.
    total: usize,
    answer: Result<Answer<Learned>>,
}

struct Answer<Learned> {
    lines: SpooledTempFile,
    log: Vec<String>,
    closing: Closing<Learned>,
}

struct Asking<'a, About, Learned> {
    agents: Agents,
    command: Command,
    about: &'a About,
    timeout: Duration,
    arrivals: Sender<Arrival<Learned>>,
}

/// Passes on each node's name, its lines, and what it learned.
pub fn ask<About: Serialize + Sync, Learned: DeserializeOwned + Send>(
    cluster: &Cluster,
    command: Command,
    about: &About,
    is_wanted: impl Fn(&str) -> bool + Sync,
    mut take: impl FnMut(&str, Input, Learned) -> Result<()>,
) -> Result<Silence> {
    let runtime = (tokio::runtime::Builder::new_current_thread().enable_all()).build()?;
    let (sender, mut arrivals) = mpsc::channel(4);
    let talk = async || {
        let agents = Agents::find(&cluster.access, cluster.agent_namespace.as_deref()).await?;
        let asking = Asking {
            agents,
            command,
            about,
            timeout: cluster.timeout,
            arrivals: sender,
        };
        tokio::select! {
            outcome = asking.all(&is_wanted) => outcome,
            () = asking.arrivals.closed() => Ok(()),
        }
    };
    thread::scope(|scope| {
        let talking = thread::Builder::new().spawn_scoped(scope, || runtime.block_on(talk()))?;
        let (mut silence, shows_progress) = (Silence::default(), io::stderr().is_terminal());
        // The other thread stops when the receiver is dropped, also at an error here.
        for arrival in std::iter::from_fn(move || arrivals.blocking_recv()) {
            let (node, total) = (arrival.node, arrival.total);
            match arrival.answer {
                Ok(answer) => {
                    (answer.log.iter()).for_each(|line| log::warn!("{node}: {line:.500}"));
                    take(&node, Input::new(answer.lines)?, answer.closing.learned)?;
                }
                Err(error) => silence.add(&node, &format!("{error:#}")),
            }
            silence.asked += 1;
            if shows_progress {
                eprint!("\x1b[K{} of {total} nodes\r", silence.asked);
            }
        }
        if shows_progress {
            eprint!("\x1b[K");
        }
        let outcome = talking.join();
        outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
        Ok(silence)
    })
}

impl<About: Serialize, Learned: DeserializeOwned> Asking<'_, About, Learned> {
    async fn all(&self, is_wanted: &impl Fn(&str) -> bool) -> Result<()> {
        let agents = &self.agents.all;
        let mut first: Vec<_> = agents.iter().map(|it| (it, it.node.clone())).collect();
        // If no agent is on the wanted node, any of them may have its files.
        if first.iter().any(|(_, node)| is_wanted(node)) {
            first.retain(|(_, node)| is_wanted(node));
        }
        let asked = first.len();
        let mut gone = self.round(first, asked).await?;
        for agent in agents {
            gone.remove(&file_name(&agent.node));
        }
        gone.retain(|node, _| is_wanted(node));
        let second: Vec<_> = gone.into_iter().map(|(node, it)| (it, node)).collect();
        let total = asked + second.len();
        self.round(second, total).await.map(drop)
    }

    /// Asks each agent about a node. Returns the other nodes whose files they have, with one agent for each.
    async fn round<'a>(
        &self,
        questions: Vec<(&'a Agent, String)>,
        total: usize,
    ) -> Result<HashMap<String, &'a Agent>> {
        let ask_one = async |(agent, node): (&'a Agent, String)| {
            let answer = timeout(LONGEST_ANSWER, self.one(agent, &node)).await;
            let too_long = |_| Err(anyhow!("not done after {}", span(LONGEST_ANSWER)));
            let mut answer = match answer.unwrap_or_else(too_long) {
                Err(error) if error.is::<Forbidden>() => return Err(error),
                answer => answer,
            };
            let others = answer.as_mut().map(|it| &mut it.closing.other_nodes);
            let others: BTreeSet<_> = others.map(std::mem::take).unwrap_or_default();
            let arrival = Arrival {
                node,
                total,
                answer,
            };
            // Without a receiver, all the asking is about to be dropped.
            let _ = self.arrivals.send(arrival).await;
            Ok((agent, others))
        };
        let answers = stream::iter(questions)
            .map(ask_one)
            .buffer_unordered(AT_ONCE);
        let choose = async |mut chosen: HashMap<_, &'a Agent>,
                            (agent, others): (_, BTreeSet<String>)| {
            for node in others {
                // A choice by lot spreads the nodes over the agents.
                let lot = |agent: &Agent| fingerprint(&(&node, &agent.node));
                if chosen.get(&node).is_none_or(|&it| lot(agent) < lot(it)) {
                    chosen.insert(node, agent);
                }
            }
            Ok(chosen)
        };
        answers.try_fold(HashMap::new(), choose).await
    }

    async fn one(&self, agent: &Agent, node: &str) -> Result<Answer<Learned>> {
        let question = serde_json::to_string(&Question {
            version: VERSION,
            command: self.command,
            node: node.into(),
            about: self.about,
        })?;
        let started = Instant::now();
        loop {
            let (mut lines, arguments) =
                (SpooledTempFile::new(KEPT_IN_MEMORY), [ANSWER, &question]);
            let exit = self
                .agents
                .run(agent, &arguments, self.timeout, &mut lines)
                .await?;
            let log = exit
                .stderr
                .lines()
                .filter_map(|it| it.strip_prefix(LOG_PREFIX));
            let mut log: Vec<_> = log.map(String::from).collect();
            match exit.code {
                0 => {
                    let closing = exit.stderr.lines().last().unwrap_or_default();
                    let closing = serde_json::from_str(closing).ok();
                    lines.rewind()?;
                    return Ok(Answer {
                        lines,
                        log,
                        closing: closing.context("its answer can't be read")?,
                    });
                }
                BUSY if started.elapsed() / BUSY_TIMEOUTS < self.timeout => sleep(BUSY_PAUSE).await,
                BUSY => bail!("it is busy with another question"),
                OTHER_VERSION => bail!("its agent is of another version"),
                code => bail!(
                    log.pop()
                        .unwrap_or(format!("it ended with exit code {code}"))
                ),
            }
        }
    }
}

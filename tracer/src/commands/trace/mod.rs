//! `oomwhy trace`: starts the agent's threads, and stops them.
//!
//! The main thread only drains the feed, and never waits for anything else. All that can block
//! happens beyond a bounded queue, and what a queue drops is counted in a `loss` event.

mod feed;

use std::net::SocketAddr;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;
use std::{io, process, thread};

use anyhow::{Context, Result, bail};
use rustix::event::{PollFd, PollFlags};

pub use self::feed::FeedChoice;
use crate::delivery::{Shutdown, Sink, Topics};
use crate::event::{Start, Step};
use crate::history::{Files, Retention, Writer};
use crate::host::{self, Hierarchy, Host};
use crate::incident::CmdlinePolicy;
use crate::inspector;
use crate::pipeline::{
    Enricher, Feed, Inbox, News, Past, Pipeline, Recovery, UsageNotices, UsageRecorder,
};
use crate::platforms::{self, Agent, Platforms};
use crate::render::{Format, Renderer};
use crate::sinks::history::HistorySink;
use crate::sinks::hook::{Hook, Program};
use crate::sinks::incident_log::IncidentLog;
use crate::sinks::metrics::Metrics;
use crate::sinks::otlp;
use crate::sinks::stdout::Stdout;
use crate::sinks::webhook::{self, Webhook};
use crate::sources::contents::{ContentsReader, LimitWatches};
use crate::sources::probes::Attach;
use crate::sources::sampler::Sampler;
use crate::sources::stacks::{Sampling, Stacks};
use crate::watcher::{AGENT_WAIT_PER_CGROUP, CgroupWatcher, Thresholds};

/// How often the pipeline is told how far the feed has come.
const PROGRESS_INTERVAL: Duration = Duration::from_secs(1);
/// Kubernetes gives a pod 30 s to stop, and systemd gives a service 90.
const SHUTDOWN_DEADLINE: Duration = Duration::from_secs(20);
/// How long the main thread has to say that the deadline has passed.
const LAST_MESSAGE_WAIT: Duration = Duration::from_secs(2);

pub struct Trace {
    pub output: Format,
    /// Whether standard output gets `signal` events. The other sinks always do.
    pub prints_signals: bool,
    pub logs_incidents: bool,
    pub policy: CmdlinePolicy,
    pub attach: Attach,
    pub stacks: Sampling,
    pub reads_contents: bool,
    pub feed: FeedChoice,
    pub node_name: Option<String>,
    pub history: Option<PathBuf>,
    pub retention: Retention,
    pub thresholds: Thresholds,
    pub platforms: platforms::Options,
    pub listen: Option<SocketAddr>,
    pub otlp: Option<otlp::Options>,
    pub hook: Option<(Program, Topics)>,
    pub webhook: Option<webhook::Options>,
}

impl Trace {
    /// Runs until SIGTERM, SIGINT, the end of standard output's reader, or a thread's panic.
    pub fn run(mut self) -> Result<()> {
        host::refuse_huge_pages();
        let (shutdown, requests) = Shutdown::new()?;
        shutdown
            .request_on_signals()
            .context("can't handle signals")?;
        shutdown.request_on_panic();
        enforce_deadline(requests.try_clone()?)?;

        let host = Host::new(self.node_name.clone());
        let platforms = Platforms::new(std::mem::take(&mut self.platforms));
        let inbox = Inbox::new(platforms.clone()).warning_only_of(&self.thresholds.kinds);
        let agent = self.agent(&host, &platforms, inbox.clone());
        let sinks = self.start_sinks(&agent, &shutdown)?;
        let mut enricher =
            Enricher::new(host.procfs.clone(), platforms.clone()).following_kernel_log();
        let mut feed = feed::open(self.feed, self.attach, platforms.clone())?;

        // From here on no kill can be missed.
        let stacks = self.stacks.auto_only_if(feed.step() == Step::Fentry);
        enricher.stacks = Stacks::start(stacks, &host.procfs, None)?;
        inspector::start();
        let usage = self.start_watcher(&agent, &host, &mut enricher, &inbox, &*feed)?;
        let heaps = enricher.heaps.clone();
        let past = self.history.map(|folder| Past {
            files: Files::new(&folder, &host.node),
            max_age: self.retention.max_age,
        });
        let recovery = past
            .map(|past| Recovery::start(past, host.clone(), enricher.earlier_kills.clone()))
            .transpose()?;
        let start = Start {
            version: env!("CARGO_PKG_VERSION").into(),
            kernel: host.kernel.clone(),
            step: feed.step(),
            hooks: (feed.hooks().into_iter())
                .chain(enricher.stacks.iter().flat_map(Stacks::hooks))
                .collect(),
        };
        let pipeline = Pipeline::new(host, enricher, self.policy, sinks).with_recovery(recovery);
        let outcome = spawn_pipeline(pipeline, start, inbox.clone())?;

        follow(&mut *feed, requests.as_fd(), &mut |news| {
            if let Some(usage) = &usage {
                usage.note(&news);
            }
            if let (News::LastWords(words), Some(heaps)) = (&news, &heaps) {
                heaps.end(words);
            }
            inbox.post(news);
        })?;
        // The end of standard output's reader is no request yet, and needs the deadline too.
        shutdown.request();
        if let Some(usage) = usage {
            usage.finish();
        }
        inbox.close();
        let outcome = wait_for_pipeline(&outcome, SHUTDOWN_DEADLINE);
        match shutdown.failed_thread() {
            Some(name) => bail!("the agent's {name} thread failed"),
            None => outcome,
        }
    }

    /// Starts the thread that samples cgroups, for the platforms, the warnings and the history.
    fn start_watcher(
        &self,
        agent: &Agent,
        host: &Host,
        enricher: &mut Enricher,
        inbox: &Inbox,
        feed: &dyn Feed,
    ) -> io::Result<Option<UsageNotices>> {
        let mut subscribers = Vec::new();
        for tracker in &mut enricher.trackers {
            tracker.watch()?;
            subscribers.extend(tracker.subscriber(agent));
        }
        // Ahead of the sampler, so that a reading is under way when its warning comes.
        if self.reads_contents {
            let platforms = agent.platforms.clone();
            let is_private = move |cgroup: &str| platforms.keeps_contents_private(cgroup);
            let reader = ContentsReader::new(host.procfs.clone(), is_private);
            subscribers.push(Box::new(LimitWatches::new(reader.clone())));
            let (thresholds, post) = (self.thresholds.clone(), agent.post.clone());
            let heaps = enricher.read_contents(reader, thresholds, post, feed.last_words());
            subscribers.push(Box::new(heaps));
        }
        subscribers.push(Box::new(Sampler::new(
            host.procfs.clone(),
            enricher.samples.clone(),
            enricher.aftermath.clone(),
            self.thresholds.clone(),
            agent.post.clone(),
        )));
        let record = |_| UsageRecorder::new(host, &agent.platforms, enricher, inbox);
        let (recorder, notices) = self.history.as_ref().and_then(record).unzip();
        subscribers.extend(recorder.map(|recorder| Box::new(recorder) as _));
        let watcher = CgroupWatcher::new(Hierarchy::find(&host.procfs), AGENT_WAIT_PER_CGROUP);
        host::spawn("sampler", move || watcher.run(subscribers))?;
        Ok(notices)
    }

    fn agent(&self, host: &Host, platforms: &Platforms, inbox: Inbox) -> Agent {
        Agent {
            platforms: platforms.clone(),
            node: host.node.clone(),
            procfs: host.procfs.clone(),
            policy: self.policy,
            thresholds: self.thresholds.clone(),
            history_folder: self.history.clone(),
            history_max_age: self.retention.max_age,
            post: Arc::new(move |incident| inbox.post(News::Incident(Box::new(incident)))),
        }
    }

    /// The history is first and standard output last, so that what was announced has been stored.
    fn start_sinks(&mut self, agent: &Agent, shutdown: &Shutdown) -> Result<Vec<Box<dyn Sink>>> {
        let mut sinks: Vec<Box<dyn Sink>> = Vec::new();
        if let Some(folder) = &self.history {
            let writer = Writer::new(folder, &agent.node, self.retention);
            sinks.push(Box::new(HistorySink::start(writer)?));
        }
        sinks.extend(agent.platforms.connect(agent)?);
        if let Some(address) = self.listen {
            sinks.push(Box::new(Metrics::listen(address)?));
        }
        if let Some(options) = self.otlp.take() {
            sinks.push(otlp::start(options)?);
        }
        if let Some((program, topics)) = self.hook.take() {
            sinks.push(Box::new(Hook::start(&program, topics)?));
        }
        if let Some(options) = self.webhook.take() {
            sinks.push(Box::new(Webhook::start(options)?));
        }
        if self.logs_incidents {
            sinks.push(Box::new(IncidentLog));
        }
        let renderer = Renderer::new(self.output, io::stdout());
        sinks.push(Box::new(Stdout::start(
            renderer,
            self.prints_signals,
            shutdown.clone(),
        )?));
        Ok(sinks)
    }
}

fn spawn_pipeline(
    pipeline: Pipeline,
    start: Start,
    inbox: Inbox,
) -> io::Result<Receiver<io::Result<()>>> {
    let (sender, outcome) = mpsc::channel();
    host::spawn("pipeline", move || sender.send(pipeline.run(start, &inbox)))?;
    Ok(outcome)
}

fn wait_for_pipeline(outcome: &Receiver<io::Result<()>>, deadline: Duration) -> Result<()> {
    match outcome.recv_timeout(deadline) {
        Ok(outcome) => Ok(outcome?),
        Err(RecvTimeoutError::Timeout) => bail!(
            "gave up after {} s on the events that were still to be written",
            deadline.as_secs()
        ),
        Err(RecvTimeoutError::Disconnected) => bail!("the agent's pipeline failed"),
    }
}

/// Any thread can hang, even the main one if standard error does. This one only ends the process.
fn enforce_deadline(requests: UnixStream) -> io::Result<()> {
    host::spawn("deadline", move || {
        let mut watched = [PollFd::new(&requests, PollFlags::IN)];
        if rustix::io::retry_on_intr(|| rustix::event::poll(&mut watched, None)).is_ok() {
            thread::sleep(SHUTDOWN_DEADLINE + LAST_MESSAGE_WAIT);
            process::exit(1);
        }
    })?;
    Ok(())
}

/// Drains the feed until it is time to stop.
fn follow(feed: &mut dyn Feed, requests: BorrowedFd, post: &mut dyn FnMut(News)) -> io::Result<()> {
    let mut next_progress = Duration::ZERO;
    while !wait(feed, requests, next_progress)? {
        let now = host::uptime();
        feed.drain(now, post);
        if now >= next_progress {
            post(News::CompleteUntil(feed.complete_until(now)));
            next_progress = now + PROGRESS_INTERVAL;
        }
    }
    feed.drain(Duration::MAX, post);
    Ok(())
}

/// Waits for news, the feed's deadline or `until`, and says whether it is time to stop instead.
fn wait(feed: &dyn Feed, requests: BorrowedFd, until: Duration) -> io::Result<bool> {
    let stdout = io::stdout();
    let mut watched = [
        PollFd::from_borrowed_fd(feed.as_fd(), PollFlags::IN),
        PollFd::new(&requests, PollFlags::IN),
        // A pipe without a reader reports an error, so `trace | head -1` ends at once.
        PollFd::new(&stdout, PollFlags::empty()),
    ];
    let until = feed
        .deadline()
        .map_or(until, |deadline| deadline.min(until));
    let timeout = until.saturating_sub(host::uptime()).try_into().ok();
    rustix::io::retry_on_intr(|| rustix::event::poll(&mut watched, timeout.as_ref()))?;
    Ok(watched[1..].iter().any(|file| !file.revents().is_empty()))
}

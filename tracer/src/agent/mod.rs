//! Wires the stages together for a live machine.
//!
//! The main thread only drains the feed, and never waits for anything else. All that can block
//! happens beyond a bounded queue, and what a queue drops is counted in a `loss` event.

mod explainer;
mod feed;
mod history;
mod log_feed;
mod queue;
mod recovery;
mod reporter;
mod shutdown;
mod stdout;

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use rustix::event::{PollFd, PollFlags};

pub use self::explainer::Explainer;
pub use self::feed::{Feed, News, ProbeFeed};
pub use self::history::HistorySink;
pub use self::log_feed::LogFeed;
pub use self::recovery::Past;
use self::recovery::Recovery;
use self::reporter::Reporter;
pub use self::reporter::{Inbox, Sink};
use self::shutdown::{Shutdown, Vital};
use self::stdout::Stdout;
use crate::cluster::Names;
use crate::event::{Loss, Lost, Source, Start, Step};
use crate::host::{self, Host};
use crate::incident::CmdlinePolicy;
use crate::jobs::Scout;
use crate::killers::Triage;
use crate::output::Renderer;
use crate::sampler::{Sampler, Thresholds};

pub struct Agent {
    pub host: Host,
    pub policy: CmdlinePolicy,
    pub thresholds: Thresholds,
    pub names: Names,
    /// Also takes incidents from elsewhere than the feed, such as the kubelet's evictions.
    pub inbox: Inbox,
    /// With it, kills that no agent saw are recovered.
    pub past: Option<Past>,
    pub renderer: Renderer,
    /// Whether standard output gets `signal` events. The sinks always do.
    pub prints_signals: bool,
    /// Served in this order, and before standard output.
    pub sinks: Vec<Box<dyn Sink>>,
}

impl Agent {
    /// Runs until SIGTERM, SIGINT or the end of standard output's reader.
    pub fn run(mut self, open_feed: impl FnOnce() -> Result<Box<dyn Feed>>) -> Result<()> {
        let (shutdown, requests) = Shutdown::listen().context("can't handle signals")?;
        // The log is followed first, so that it has every kill that the feed will.
        let mut explainer = Explainer::new(self.host.clone(), self.policy);
        explainer.names = self.names;
        let mut feed = open_feed()?;
        if self.host.procfs.shows_all_processes() {
            explainer.ray.watch()?;
        }

        let start = Start {
            version: env!("CARGO_PKG_VERSION").into(),
            kernel: self.host.kernel.clone(),
            step: feed.step(),
            hooks: feed.hooks(),
        };
        self.sinks.push(Box::new(Stdout::spawn(
            self.renderer,
            self.prints_signals,
            shutdown.clone(),
        )?));
        let inbox = self.inbox;
        let jobs = explainer.jobs.clone();
        match Scout::new(self.host.procfs.clone(), jobs.clone(), &self.thresholds) {
            Ok(Some(scout)) => {
                let (vital, warnings) = (Vital(shutdown.clone()), inbox.clone());
                thread::Builder::new().name("scout".into()).spawn(move || {
                    let _vital = vital;
                    scout.run(|warning| warnings.post(Box::new(warning)))
                })?;
            }
            Ok(None) => {}
            Err(error) => log::warn!("can't watch for new Slurm jobs, with inotify: {error}"),
        }
        let sampler = Sampler::new(
            self.host.procfs.clone(),
            explainer.history.clone(),
            explainer.aftermath.clone(),
            self.thresholds,
        );
        let (vital, warnings) = (Vital(shutdown.clone()), inbox.clone());
        thread::Builder::new()
            .name("sampler".into())
            .spawn(move || {
                let _vital = vital;
                sampler.run(|warning| warnings.post(Box::new(warning)))
            })?;

        let recovery = self.past.map(|it| Recovery::start(it, self.host.clone()));
        let reporter = Reporter {
            recovery: recovery.transpose()?,
            host: self.host,
            source: if start.step == Step::KernelLog {
                Source::KernelLog
            } else {
                Source::Ebpf
            },
            inbox: inbox.clone(),
            kills: 0,
            triage: Triage::default(),
            explainer,
            sinks: self.sinks,
        };
        let vital = Vital(shutdown.clone());
        let reporter = thread::Builder::new()
            .name("reporter".into())
            .spawn(move || {
                let _vital = vital;
                reporter.run(start)
            })?;

        let mut tell = |news| match news {
            News::Incident(incident) => inbox.post(incident),
            News::Loss(loss) => inbox.count(loss),
            News::CgroupEnded(cgroup) => {
                if !jobs.end(&cgroup) {
                    let what = Lost::Summaries;
                    inbox.count(Loss { what, count: 1 });
                }
            }
        };
        while !wait(&*feed, requests.as_fd())? {
            feed.drain(host::uptime(), &mut tell);
        }
        feed.drain(Duration::MAX, &mut tell);
        inbox.close();
        match reporter.join() {
            Ok(outcome) if !shutdown.has_failed() => Ok(outcome?),
            _ => bail!("one of the agent's threads failed"),
        }
    }
}

/// Waits for news or the feed's deadline, and says whether it is time to stop instead.
fn wait(feed: &dyn Feed, requests: BorrowedFd) -> io::Result<bool> {
    let stdout = io::stdout();
    let mut watched = [
        PollFd::from_borrowed_fd(feed.as_fd(), PollFlags::IN),
        PollFd::new(&requests, PollFlags::IN),
        // A pipe without a reader reports an error, so `trace | head -1` ends at once.
        PollFd::new(&stdout, PollFlags::empty()),
    ];
    let timeout = feed
        .deadline()
        .and_then(|it| it.saturating_sub(host::uptime()).try_into().ok());
    rustix::io::retry_on_intr(|| rustix::event::poll(&mut watched, timeout.as_ref()))?;
    Ok(watched[1..].iter().any(|it| !it.revents().is_empty()))
}

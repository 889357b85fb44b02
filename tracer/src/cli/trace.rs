use std::io;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail};

use crate::agent::{Agent, Feed, HistorySink, Inbox, LogFeed, Past, ProbeFeed, Sink};
use crate::cluster::Names;
use crate::history::{Files, Retention, Writer};
use crate::host::{self, Host};
use crate::output::{Format, Renderer};
use crate::words::{MIB, parse_duration, parse_size};

#[derive(clap::Args)]
pub struct Trace {
    /// How to print events
    #[arg(
        short,
        long,
        env = "OOMWHY_OUTPUT",
        value_name = "FORMAT",
        value_enum,
        default_value_t
    )]
    output: Format,
    #[command(flatten)]
    capture: super::capture::Capture,
    /// Also print each SIGKILL in a pod or a job that was no OOM kill
    #[arg(long, env = "OOMWHY_SIGNALS", value_parser = clap::builder::FalseyValueParser::new())]
    signals: bool,
    /// The name of this node in events [default: the host name]
    #[arg(long, env = "OOMWHY_NODE_NAME", value_name = "NAME")]
    node_name: Option<String>,
    /// Where to learn of kills
    #[arg(long, env = "OOMWHY_SOURCE", value_enum, default_value_t)]
    source: Source,
    /// Also keep the events in this folder, for `oomwhy report`
    #[arg(long, env = "OOMWHY_HISTORY", value_name = "DIR")]
    history: Option<PathBuf>,
    /// How much of this node's history to keep
    #[arg(long, env = "OOMWHY_HISTORY_MAX_SIZE", value_name = "SIZE", default_value = "256M", value_parser = parse_history_size)]
    history_max_size: u64,
    /// How long to keep it
    #[arg(long, env = "OOMWHY_HISTORY_MAX_AGE", value_name = "DURATION", default_value = "30d", value_parser = parse_duration)]
    history_max_age: Duration,
    #[command(flatten)]
    warnings: super::warnings::Warnings,
    #[command(flatten)]
    jobs: super::jobs::Jobs,
    #[command(flatten)]
    network: super::network::Network,
}

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
enum Source {
    /// The probes, or the kernel's log where they can't be loaded
    #[default]
    Auto,
    /// The probes, or an error
    Ebpf,
    /// The kernel's log
    #[value(name = "kernel_log", alias = "kernel-log")]
    KernelLog,
}

fn parse_history_size(text: &str) -> Result<u64, String> {
    match parse_size(text)? {
        ..MIB => Err("a history needs at least 1M".into()),
        bytes => Ok(bytes),
    }
}

impl Trace {
    pub fn run(self) -> Result<()> {
        host::refuse_huge_pages();
        let host = Host::new(self.node_name.clone());
        let mut sinks: Vec<Box<dyn Sink>> = Vec::new();
        if let Some(folder) = &self.history {
            let retention = Retention {
                max_bytes: self.history_max_size,
                max_age: self.history_max_age,
            };
            sinks.push(Box::new(HistorySink::start(Writer::new(
                folder, &host.node, retention,
            ))?));
        }
        let past = self.history.as_ref().map(|folder| Past {
            files: Files::new(folder, &host.node),
            max_age: self.history_max_age,
        });
        let mut agent = Agent {
            past,
            host,
            policy: self.capture.cmdline,
            thresholds: self.warnings.thresholds(),
            names: Names::default(),
            inbox: Inbox::new(),
            renderer: Renderer::new(self.output, io::stdout()),
            prints_signals: self.signals,
            sinks,
        };
        self.network.connect(&mut agent, self.history.clone())?;
        self.jobs.connect(&mut agent, self.history_max_age)?;
        agent.run(|| self.open_feed())
    }

    fn open_feed(&self) -> Result<Box<dyn Feed>> {
        if self.source == Source::KernelLog {
            return match LogFeed::open() {
                Ok(feed) => Ok(Box::new(feed)),
                Err(error) => bail!(
                    "can't read the kernel's log: {error}.\nRun it with sudo, or grant CAP_SYSLOG."
                ),
            };
        }
        let obstacle = match ProbeFeed::attach(self.capture.attach) {
            Ok(feed) => return Ok(Box::new(feed)),
            Err(obstacle) => obstacle,
        };
        let fix = obstacle.fix();
        match (self.source == Source::Auto).then(LogFeed::open) {
            Some(Ok(feed)) => {
                log::warn!(
                    "following the kernel's log, since {obstacle}.\n\
                     Kills will lack command lines and the last seconds of their timeline, and \
                     past 10 in 5 s their cgroup and limit.\n{fix}"
                );
                Ok(Box::new(feed))
            }
            Some(Err(_)) => {
                bail!("can't trace: {obstacle}, and the kernel's log is closed too.\n{fix}")
            }
            None => bail!("can't trace: {obstacle}.\n{fix}"),
        }
    }
}

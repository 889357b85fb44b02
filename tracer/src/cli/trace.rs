use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use clap::builder::TypedValueParser;

use super::choices::{self, choice, one_of};
use crate::commands::trace::{self, FeedChoice};
use crate::format::{MIB, parse_duration, parse_size};
use crate::history::Retention;
use crate::platforms;
use crate::render::Format;

#[derive(clap::Args)]
pub struct Trace {
    /// How to print events
    #[arg(
        short,
        long,
        env = "OOMWHY_OUTPUT",
        value_name = "FORMAT",
        value_parser = choices::format(),
        default_value = "text"
    )]
    output: Format,
    #[command(flatten)]
    capture: super::capture::Capture,
    /// Also print each SIGKILL in a pod or a job that was no OOM kill
    #[arg(long, env = "OOMWHY_SIGNALS", value_parser = clap::builder::FalseyValueParser::new())]
    signals: bool,
    /// Log each incident as the diagnosis gets it, with nothing masked
    #[arg(long, env = "OOMWHY_LOG_INCIDENTS", hide = true)]
    log_incidents: bool,
    /// The name of this node in events [default: the host name]
    #[arg(long, env = "OOMWHY_NODE_NAME", value_name = "NAME")]
    node_name: Option<String>,
    /// Where to learn of kills
    #[arg(long, env = "OOMWHY_SOURCE", value_parser = source(), default_value = "auto")]
    source: FeedChoice,
    /// Also keep the events in this folder, for `oomwhy report`
    #[arg(long, env = "OOMWHY_HISTORY", value_name = "DIR")]
    history: Option<PathBuf>,
    /// How much of this node's history to keep
    #[arg(long, env = "OOMWHY_HISTORY_MAX_SIZE", value_name = "SIZE", default_value = "256M", value_parser = parse_history_size)]
    history_max_size: u64,
    /// How long to keep it
    #[arg(long, env = "OOMWHY_HISTORY_MAX_AGE", value_name = "DURATION", default_value = "30d", value_parser = parse_duration)]
    history_max_age: Duration,
    /// Also remove other nodes' files from the folder once they are this old, since a node that is gone can't
    #[arg(long, env = "OOMWHY_HISTORY_MAX_AGE_OF_OTHERS", value_name = "DURATION", value_parser = parse_duration)]
    history_max_age_of_others: Option<Duration>,
    #[command(flatten)]
    warnings: super::warnings::Warnings,
    #[command(flatten)]
    slurm: super::slurm::Slurm,
    #[command(flatten)]
    network: super::network::Network,
    #[command(flatten)]
    notify: super::notify::Notify,
}

fn source() -> impl TypedValueParser<Value = FeedChoice> {
    one_of([
        (
            choice(
                "auto",
                "The probes, or the kernel's log where they can't be loaded",
            ),
            FeedChoice::Auto,
        ),
        (
            choice("ebpf", "The probes, or an error"),
            FeedChoice::Probes,
        ),
        (
            choice("kernel_log", "The kernel's log").alias("kernel-log"),
            FeedChoice::KernelLog,
        ),
    ])
}

fn parse_history_size(text: &str) -> Result<u64, String> {
    match parse_size(text)? {
        ..MIB => Err("a history needs at least 1M".into()),
        bytes => Ok(bytes),
    }
}

impl Trace {
    pub fn options(self) -> Result<trace::Trace> {
        Ok(trace::Trace {
            output: self.output,
            prints_signals: self.signals,
            logs_incidents: self.log_incidents,
            policy: self.capture.cmdline,
            attach: self.capture.attach,
            stacks: self.capture.stacks(),
            reads_contents: self.capture.reads_contents(),
            feed: self.source,
            node_name: self.node_name,
            retention: Retention {
                max_bytes: self.history_max_size,
                max_age: self.history_max_age,
                others_max_age: self.history_max_age_of_others,
            },
            thresholds: self.warnings.thresholds(),
            platforms: platforms::Options {
                kubernetes: self.network.kubernetes(),
                slurm: self.slurm.into(),
            },
            listen: self.network.listen,
            otlp: self.network.otlp()?,
            hook: self.notify.hook()?,
            webhook: self.notify.webhook(self.history.as_deref())?,
            history: self.history,
        })
    }
}

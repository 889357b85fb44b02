use std::process::ExitCode;

use anyhow::{Result, ensure};

use super::choices;
use super::cluster::Agents;
use crate::commands::top;
use crate::history::query::Filter;
use crate::render::Format;

const DEFAULT_LIMIT: u16 = 50;

#[derive(clap::Args)]
pub struct Top {
    /// Watch for 5 s and print a table, as it does into a pipe and with --cluster
    #[arg(long)]
    once: bool,
    /// How to print it; json implies --once
    #[arg(short, long, value_name = "FORMAT", value_parser = choices::format(), default_value = "text")]
    output: Format,
    /// The agent's history, for the last day's kills
    #[cfg(target_os = "linux")]
    #[arg(long, env = "OOMWHY_HISTORY", value_name = "DIR", default_value = crate::history::DEFAULT_FOLDER, value_parser = clap::builder::OsStringValueParser::new())]
    history: std::ffi::OsString,
    #[cfg(target_os = "linux")]
    #[command(flatten)]
    contents: super::capture::Contents,
    #[command(flatten)]
    agents: Agents,
    /// With --cluster: only the pods of this namespace
    #[arg(long, short = 'n', value_name = "NAME")]
    namespace: Option<String>,
    /// With --cluster: only this node
    #[arg(long, value_name = "NAME")]
    node: Option<String>,
    /// With --cluster: show at most this many [default: 50]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    limit: Option<u16>,
}

impl Top {
    pub fn run(self) -> Result<ExitCode> {
        if let Some(cluster) = self.agents.cluster(true) {
            let top = top::ClusterTop {
                cluster,
                output: self.output,
                limit: self.limit.unwrap_or(DEFAULT_LIMIT).into(),
                filter: Filter {
                    namespace: self.namespace,
                    node: self.node,
                    ..Filter::default()
                },
            };
            return top.run();
        }
        ensure!(
            self.namespace.or(self.node).is_none() && self.limit.is_none(),
            "--namespace, --node and --limit need --cluster"
        );
        #[cfg(not(target_os = "linux"))]
        anyhow::bail!("top can only watch Linux; add --cluster");
        #[cfg(target_os = "linux")]
        {
            let named = Some(self.history).filter(|folder| !folder.is_empty());
            let top = top::Top {
                once: self.once,
                output: self.output,
                reads_contents: self.contents.is_wanted,
                history: named
                    .unwrap_or(crate::history::DEFAULT_FOLDER.into())
                    .into(),
            };
            top.run().map(|()| ExitCode::SUCCESS)
        }
    }
}

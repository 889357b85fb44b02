use std::path::PathBuf;

use clap::builder::TypedValueParser;

use super::choices::{choice, one_of};
use super::cluster::Agents;
use super::filters::Filters;
use crate::commands::report::{self, Format};

#[derive(clap::Args)]
pub struct Report {
    /// History folders, or files of events; - is standard input [default: a pipe, or else
    /// $OOMWHY_JOB_HISTORY except for root, $OOMWHY_HISTORY or /var/lib/oomwhy]
    #[arg(value_name = "PATH", conflicts_with_all = Agents::IDS)]
    paths: Vec<PathBuf>,
    /// How to print the answer
    #[arg(short, long, value_name = "FORMAT", value_parser = format(), default_value = "text")]
    output: Format,
    /// Show each event, in place of the latest of each workload
    #[arg(long)]
    each: bool,
    /// Show at most this many, the most recent, or in a list the worst; JSON always has all
    #[arg(long, value_name = "N", default_value_t = 50, value_parser = clap::value_parser!(u16).range(1..=1000))]
    limit: u16,
    #[command(flatten)]
    filters: Filters,
    #[command(flatten)]
    agents: Agents,
}

fn format() -> impl TypedValueParser<Value = Format> {
    one_of([
        (choice("text", "For people"), Format::Text),
        (
            choice("list", "One line for each workload, the worst first"),
            Format::List,
        ),
        (
            choice(
                "json",
                "Every kill, warning, summary and signal that matches, one a line",
            ),
            Format::Json,
        ),
        (
            choice("html", "One page with plots, which needs no other file"),
            Format::Html,
        ),
        (
            choice(
                "folded",
                "The stacks that took memory, for flame graph tools",
            ),
            Format::Folded,
        ),
    ])
}

impl From<Report> for report::Report {
    fn from(flags: Report) -> Self {
        Self {
            cluster: flags.agents.cluster(flags.paths.is_empty()),
            paths: flags.paths,
            output: flags.output,
            each: flags.each,
            limit: flags.limit.into(),
            filter: flags.filters.into(),
        }
    }
}

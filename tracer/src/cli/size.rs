use std::path::PathBuf;

use super::choices;
use super::cluster::Agents;
use super::filters::Filters;
use crate::commands::size;
use crate::render::Format;

#[derive(clap::Args)]
pub struct Size {
    /// History folders, or files of events; - is standard input [default: as for `oomwhy report`]
    #[arg(value_name = "PATH", conflicts_with_all = Agents::IDS)]
    paths: Vec<PathBuf>,
    /// How to print the sizes
    #[arg(short, long, value_name = "FORMAT", value_parser = choices::format(), default_value = "text")]
    output: Format,
    /// Show at most this many, the most urgent; JSON always has all
    #[arg(long, value_name = "N", default_value_t = 50, value_parser = clap::value_parser!(u16).range(1..))]
    limit: u16,
    #[command(flatten)]
    filters: Filters,
    #[command(flatten)]
    agents: Agents,
}

impl From<Size> for size::Size {
    fn from(flags: Size) -> Self {
        Self {
            cluster: flags.agents.cluster(flags.paths.is_empty()),
            paths: flags.paths,
            output: flags.output,
            limit: flags.limit.into(),
            filter: flags.filters.into(),
        }
    }
}

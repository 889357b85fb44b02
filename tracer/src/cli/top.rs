use super::choices;
use crate::commands::top;
use crate::render::Format;

#[derive(clap::Args)]
pub struct Top {
    /// Watch for 5 s and print a table, as it does into a pipe
    #[arg(long)]
    once: bool,
    /// How to print it; json implies --once
    #[arg(short, long, value_name = "FORMAT", value_parser = choices::format(), default_value = "text")]
    output: Format,
    #[command(flatten)]
    contents: super::capture::Contents,
}

impl From<Top> for top::Top {
    fn from(flags: Top) -> Self {
        Self {
            once: flags.once,
            output: flags.output,
            reads_contents: flags.contents.is_wanted,
        }
    }
}

use std::ffi::OsString;

use super::choices;
use crate::commands::run;
use crate::format::{MIB, parse_size};
use crate::render::Format;

#[derive(clap::Args)]
pub struct Run {
    /// Kill the command at this much memory, without swap: 512M, 2g, 1.5GiB (needs root)
    #[arg(long, value_name = "SIZE", value_parser = parse_limit)]
    memory_max: Option<u64>,
    /// How to print the report, which goes to standard error
    #[arg(short, long, value_name = "FORMAT", value_parser = choices::format(), default_value = "text")]
    output: Format,
    #[command(flatten)]
    capture: super::capture::Capture,
    /// The command and its arguments
    #[arg(required = true, trailing_var_arg = true, value_hint = clap::ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
}

fn parse_limit(text: &str) -> Result<u64, String> {
    match parse_size(text)? {
        ..MIB => Err("nothing can start in less than 1M. Is the unit missing?".into()),
        bytes => Ok(bytes),
    }
}

impl From<Run> for run::Run {
    fn from(flags: Run) -> Self {
        Self {
            stacks: flags.capture.stacks(),
            reads_contents: flags.capture.reads_contents(),
            command: flags.command,
            output: flags.output,
            memory_max: flags.memory_max,
            policy: flags.capture.cmdline,
            attach: flags.capture.attach,
        }
    }
}

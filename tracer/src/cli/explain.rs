use std::path::PathBuf;

use jiff::tz::TimeZone;

use super::choices;
use crate::commands::explain;
use crate::render::Format;
use crate::sources::kernel_log::Calendar;

#[derive(clap::Args)]
pub struct Explain {
    /// Kernel logs or a job's output, in any usual form; - is standard input [default: a pipe, or
    /// else this machine's log]
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// How to print events
    #[arg(short, long, value_name = "FORMAT", value_parser = choices::format(), default_value = "text")]
    output: Format,
    /// The zone of times that have none: UTC, Europe/Oslo, +02:00 or local
    #[arg(long, value_name = "ZONE", value_parser = parse_zone, allow_hyphen_values = true)]
    timezone: Option<TimeZone>,
    /// The year of times that have none
    #[arg(long, value_parser = clap::value_parser!(i16).range(1970..=9999))]
    year: Option<i16>,
}

fn parse_zone(text: &str) -> Result<TimeZone, jiff::Error> {
    match text {
        "local" => TimeZone::try_system(),
        "UTC" | "utc" | "Z" => Ok(TimeZone::UTC),
        _ => jiff::fmt::temporal::DateTimeParser::new().parse_time_zone(text),
    }
}

impl From<Explain> for explain::Explain {
    fn from(flags: Explain) -> Self {
        Self {
            files: flags.files,
            output: flags.output,
            calendar: Calendar {
                zone: flags.timezone,
                year: flags.year,
            },
        }
    }
}

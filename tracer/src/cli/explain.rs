use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, anyhow};
use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::inputs::{carry_on, print};
use crate::event::Origin;
use crate::explain::{Found, scan, tie_to_file};
use crate::host::Host;
use crate::incident::CmdlinePolicy;
use crate::input::{self, Input};
use crate::kernel_log::{Calendar, Ending, Finding, Follower, NoKill};
use crate::output::{Format, Renderer};
use crate::words::{Harmless, count};
use crate::{diagnosis, workload};

/// How many events are remembered, since syslog keeps the kernel's lines in two files.
const MAX_SEEN: usize = 100_000;
const MAX_NOTES: u64 = 10;

#[derive(clap::Args)]
pub struct Explain {
    /// Kernel logs or a job's output, in any usual form; - is standard input [default: a pipe, or
    /// else this machine's log]
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// How to print events
    #[arg(short, long, value_name = "FORMAT", value_enum, default_value_t)]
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

impl Explain {
    /// Exits with 1 if an input could not be read, after reading the others.
    pub fn run(mut self) -> Result<ExitCode> {
        if self.files.is_empty() {
            self.files
                .push(if input::is_piped() { "-" } else { "/dev/kmsg" }.into());
        }
        let calendar = Calendar {
            zone: self.timezone,
            year: self.year,
        };
        let mut printer = Printer::new(self.output);
        let (mut is_whole, mut has_text) = (true, false);
        for path in &self.files {
            // The device never ends, and its times need this machine's clocks.
            let outcome = if path == Path::new("/dev/kmsg") {
                has_text = true;
                this_machine(&mut printer)
            } else {
                Input::open(path).and_then(|input| {
                    has_text |= !input.is_empty;
                    scan(input, &calendar, |mut found| {
                        if let Found::Message(message) = &mut found
                            && path != "-"
                        {
                            tie_to_file(message, path);
                        }
                        printer.print(found)
                    })
                })
            };
            is_whole &= carry_on(path, outcome)?;
        }
        if is_whole && !has_text {
            // As from a dmesg that was refused.
            printer
                .say("The input is empty, so it shows neither a kill nor that there was none.")?;
        } else {
            printer.finish(is_whole)?;
        }
        Ok(if is_whole {
            ExitCode::SUCCESS
        } else {
            ExitCode::FAILURE
        })
    }
}

fn this_machine(printer: &mut Printer) -> Result<()> {
    let log = Follower::from_boot().map_err(|error| {
        anyhow!(
            "{error}.\n\
             Use sudo, try `journalctl -k | oomwhy explain`, or name a log or a job's output."
        )
    })?;
    let host = Host::new(None);
    let here = host.origin_now();
    for mut finding in log.finish() {
        let origin = match &mut finding {
            Finding::Kill(incident) => &mut incident.origin,
            Finding::NoKill(report) => &mut report.origin,
        };
        origin.node.clone_from(&here.node);
        origin.boot_id.clone_from(&here.boot_id);
        // The id must not depend on the time, which is worked out a little differently each run.
        let time = match &finding {
            Finding::Kill(incident) => incident.uptime.and_then(|it| host.origin_at(it).time),
            Finding::NoKill(_) => None,
        };
        printer.print_at(Found::Kernel(finding), time)?;
    }
    Ok(())
}

struct Printer {
    renderer: Renderer,
    seen: HashSet<String>,
    reports_without_kill: u64,
}

impl Printer {
    fn new(format: Format) -> Self {
        let mut renderer = Renderer::new(format, io::stdout());
        if let Renderer::Text(text) = &mut renderer {
            text.with_date_and_node = true;
        }
        Self {
            renderer,
            seen: HashSet::new(),
            reports_without_kill: 0,
        }
    }

    fn print(&mut self, found: Found) -> Result<()> {
        self.print_at(found, None)
    }

    fn print_at(&mut self, found: Found, time: Option<Timestamp>) -> Result<()> {
        let mut event = match found {
            Found::Message(event) => *event,
            Found::Kernel(Finding::Kill(mut incident)) => {
                workload::attribute(&mut incident);
                diagnosis::diagnose(&mut incident);
                incident.publish(CmdlinePolicy::default())
            }
            Found::Kernel(Finding::NoKill(report)) => {
                self.reports_without_kill += 1;
                let is_shown = self.reports_without_kill <= MAX_NOTES;
                return if is_shown {
                    self.say(&describe(&report))
                } else {
                    Ok(())
                };
            }
        };
        if time.is_some() {
            (event.origin.time, event.origin.log_time) = (time, None);
        }
        if self.seen.len() == MAX_SEEN {
            self.seen.clear();
        }
        if self.seen.insert(event.id.clone()) {
            print(io::stdout(), &self.renderer.render(&event))?;
        }
        Ok(())
    }

    fn finish(&self, is_whole: bool) -> Result<()> {
        match self.reports_without_kill.checked_sub(MAX_NOTES) {
            Some(more @ 1..) => {
                self.say(&format!("And {} with no kill.", count(more, "more report")))
            }
            _ if is_whole && self.seen.is_empty() && self.reports_without_kill == 0 => self.say(
                "No OOM kill in this log. The kernel's own starts anew at each boot, and drops its \
                 oldest lines; try `journalctl _TRANSPORT=kernel | oomwhy explain`.",
            ),
            _ => Ok(()),
        }
    }

    /// Beside JSON, which is events only, it goes to standard error.
    fn say(&self, sentence: &str) -> Result<()> {
        match &self.renderer {
            Renderer::Text(text) => print(io::stdout(), &text.paragraph(sentence))?,
            Renderer::Json => log::info!("{sentence}"),
        }
        Ok(())
    }
}

fn describe(report: &NoKill) -> String {
    let Origin {
        time,
        log_time,
        node,
        ..
    } = &report.origin;
    let parts = [
        time.map(|it| it.to_string())
            .or(log_time.clone())
            .map(|it| format!(" at {it}")),
        node.as_ref().map(|it| format!(" on {it}")),
        report
            .trigger
            .as_ref()
            .map(|it| format!(", when {} asked for memory", Harmless(it))),
    ];
    let ending = match report.ending {
        Some(Ending::NobodyKillable) => "No process could be killed.",
        Some(Ending::Panic) => "The kernel panicked instead.",
        None => "The log may have been cut before the victim's line.",
    };
    let circumstances: String = parts.into_iter().flatten().collect();
    format!("An out-of-memory report but no kill{circumstances}. {ending}\n\n")
}

//! `oomwhy size`: what each workload of a history should ask for.
//!
//! The `fleet` keeps one `record` for each workload, the `rule` turns a record into a size, and
//! the platforms say how to set it.

mod accounts;
mod advice;
mod aliases;
mod evidence;
mod fleet;
mod gaps;
mod heaps;
mod limits;
mod record;
mod rule;
mod text;
mod timeline;
mod troubles;

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;

use self::fleet::Fleet;
use crate::event::{Body, Event, Origin, Source};
use crate::format::count;
use crate::history::query::Filter;
use crate::history::{self, Inputs};
use crate::input::{carry_on, print};
use crate::platforms::Platforms;
use crate::render::{Format, Text, json_line};

pub struct Size {
    /// With none, a pipe or else the usual folder is read.
    pub paths: Vec<PathBuf>,
    pub output: Format,
    /// How many workloads the text shows.
    pub limit: usize,
    pub filter: Filter,
}

impl Size {
    /// Exits with 1 if an input could not be read, after answering from the others.
    pub fn run(mut self) -> Result<ExitCode> {
        self.filter.resolve()?;
        let inputs = Inputs::list(self.paths)?;
        let (mut fleet, mut is_whole) = (Fleet::new(self.filter), inputs.is_whole);
        if !is_whole {
            fleet.gaps.note_everywhere();
        }
        for path in &inputs.files {
            let mut is_undamaged = false;
            let outcome = inputs.open(path).and_then(|input| {
                let tally = history::read_events(input, |event, _| {
                    fleet.add(event);
                    Ok(())
                })?;
                is_undamaged = tally.damaged == 0;
                tally.check(path)
            });
            fleet.gaps.end_input(is_undamaged);
            is_whole &= carry_on(path, outcome)?;
        }
        fleet.finish();
        if fleet.left_out > 0 {
            log::warn!(
                "left out {} of workloads for which there was no room; ask about one --namespace or --user",
                count(fleet.left_out, "event")
            );
        }

        let platforms = Platforms::default();
        let mut stdout = BufWriter::new(io::stdout().lock());
        match self.output {
            Format::Text => {
                let options = Text::for_stream(io::stdout());
                print(
                    &mut stdout,
                    &text::page(&fleet, &platforms, self.limit, &options),
                )?;
            }
            Format::Json => {
                for record in fleet.ranked() {
                    let origin = Origin {
                        time: record.last_seen(),
                        ..Origin::default()
                    };
                    let body = Body::Size(Box::new(advice::sizing(record, &platforms)));
                    print(
                        &mut stdout,
                        &json_line(&Event::new(origin, Source::Sampler, body)),
                    )?;
                }
            }
        }
        stdout.flush()?;
        Ok(ExitCode::from(u8::from(!is_whole || fleet.left_out > 0)))
    }
}

#[cfg(test)]
mod properties;
#[cfg(test)]
mod tests;

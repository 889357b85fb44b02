//! `oomwhy size`: what each workload of a history should ask for.
//!
//! The `fleet` keeps one `record` for each workload, the `rule` turns a record into a size, and
//! the platforms say how to set it.

mod accounts;
mod advice;
mod aliases;
mod description;
mod evidence;
mod fleet;
mod gaps;
mod heaps;
mod limits;
#[cfg(target_os = "linux")]
mod node;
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
use self::gaps::Nodes;
#[cfg(target_os = "linux")]
pub use self::node::answer;
use crate::cluster::{self, Cluster, Command, Silence};
use crate::event::{Body, Event, Origin, Source};
use crate::format::count;
use crate::history::query::Filter;
use crate::history::{Consumer, Inputs, Tally};
use crate::input::print;
use crate::platforms::Platforms;
use crate::render::{Format, Text, json_line};

pub struct Size {
    /// With none, a pipe or else the usual folder is read.
    pub paths: Vec<PathBuf>,
    /// In place of any path.
    pub cluster: Option<Cluster>,
    pub output: Format,
    /// How many workloads the text shows.
    pub limit: usize,
    pub filter: Filter,
}

impl Size {
    /// Exits with 1 if an input could not be read, after answering from the others.
    pub fn run(mut self) -> Result<ExitCode> {
        self.filter.resolve(self.cluster.is_some())?;
        let mut fleet = Fleet::new(self.filter.clone());
        let (silence, is_whole) = if let Some(cluster) = &self.cluster {
            let learn = |fleet: &mut Fleet, node: &str, gap: Option<i64>| {
                gap.inspect(|&time| fleet.gaps.note(Nodes::of(Some(node)), time));
            };
            let question = (Command::Size, &self.filter);
            cluster::read_histories(cluster, question, |_| true, &mut fleet, learn)?
        } else {
            let inputs = Inputs::list(self.paths, self.filter.since)?;
            if !inputs.is_whole {
                fleet.gaps.note_everywhere();
            }
            (Silence::default(), inputs.read(&mut fleet)?)
        };
        // Only a node itself could have said what ran there.
        if !silence.is_empty() {
            fleet.gaps.note_everywhere();
        }
        fleet.finish();
        if fleet.left_out > 0 {
            log::warn!(
                "left out {} of workloads for which there was no room; ask about one --namespace or --user",
                count(fleet.left_out, "event")
            );
        }

        let caveat = (!silence.is_empty()).then(|| {
            silence.lines().join("\n") + "\nAny workload may have run there, so none is lowered."
        });
        let platforms = Platforms::default();
        let mut stdout = BufWriter::new(io::stdout().lock());
        match self.output {
            Format::Text => {
                let options = Text::for_stream(io::stdout());
                let page = text::page(&fleet, &platforms, self.limit, &options);
                let caveat = caveat.map(|it| options.paragraph(&it));
                print(&mut stdout, &(page + &caveat.unwrap_or_default()))?;
            }
            Format::Json => {
                caveat.inspect(|caveat| log::warn!("{caveat}"));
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
        let is_whole = is_whole && silence.is_empty() && fleet.left_out == 0;
        Ok(ExitCode::from(u8::from(!is_whole)))
    }
}

impl Consumer for Fleet {
    fn take(&mut self, event: &Event, _: &str) -> Result<()> {
        self.add(event);
        Ok(())
    }

    fn end_input(&mut self, tally: Option<&Tally>, _: bool) {
        self.gaps.end_input(tally.is_some_and(|it| it.damaged == 0));
    }
}

#[cfg(test)]
mod properties;
#[cfg(test)]
mod tests;

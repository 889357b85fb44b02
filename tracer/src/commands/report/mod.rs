//! `oomwhy report`: answers a question from stored events.

#[cfg(target_os = "linux")]
mod node;
mod output;

use std::io::{self, BufWriter, StdoutLock, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use jiff::Timestamp;

#[cfg(target_os = "linux")]
pub use self::node::answer;
pub use self::output::Format;
use self::output::Verdict;
use crate::cluster::{self, Cluster, Command, Silence};
use crate::event::Event;
use crate::format::count;
use crate::history::query::{Filter, Query};
use crate::history::{Consumer, Inputs, Tally};
use crate::input::print;
use crate::render::{folded, harmless_json};

pub struct Report {
    /// With none, a pipe or else the usual folder is read.
    pub paths: Vec<PathBuf>,
    /// In place of any path.
    pub cluster: Option<Cluster>,
    pub output: Format,
    /// Show each event, in place of the latest of each workload.
    pub each: bool,
    pub limit: usize,
    pub filter: Filter,
}

struct Reading {
    query: Query,
    now: Timestamp,
    output: Format,
    stdout: BufWriter<StdoutLock<'static>>,
    has_printed: bool,
}

impl Report {
    /// Exits with 1 if an input could not be read or a node did not answer, after answering from the others.
    pub fn run(mut self) -> Result<ExitCode> {
        self.filter.resolve(self.cluster.is_some())?;
        let mut reading = Reading {
            query: Query::new(self.filter.clone(), self.limit, self.each),
            now: Timestamp::now(),
            output: self.output,
            stdout: BufWriter::new(io::stdout().lock()),
            has_printed: false,
        };
        let (silence, is_whole) = match &self.cluster {
            Some(cluster) => cluster::read_histories(
                cluster,
                (Command::Report, &(&self.filter, reading.now)),
                |node| self.filter.matches_node(Some(node)),
                &mut reading,
                |reading, _, background| reading.query.selection.merge(background),
            )?,
            None => (
                Silence::default(),
                Inputs::list(self.paths, self.filter.since)?.read(&mut reading)?,
            ),
        };
        if reading.query.undated > 0 {
            log::warn!(
                "left out {} with no time; see explain's --timezone",
                count(reading.query.undated, "event")
            );
        }
        let is_whole = is_whole && silence.is_empty();
        let verdict = Verdict {
            answer: reading.query.answer(reading.now, is_whole),
            silence,
            has_overview: !self.each,
        };
        if is_whole || !verdict.answer.is_empty() || !verdict.silence.is_empty() {
            let text = verdict.render(self.output, reading.has_printed);
            print(&mut reading.stdout, &text)?;
        }
        reading.stdout.flush()?;
        Ok(ExitCode::from(u8::from(!is_whole)))
    }
}

impl Consumer for Reading {
    fn take(&mut self, event: &Event, text: &str) -> Result<()> {
        if !self.query.admits(event) {
            return Ok(());
        }
        let lines = match self.output {
            Format::Json => harmless_json(text),
            Format::Folded => folded(event),
            _ => String::new(),
        };
        self.has_printed |= !lines.is_empty();
        self.query.keep(event.clone());
        print(&mut self.stdout, &lines)
    }

    fn end_input(&mut self, tally: Option<&Tally>, is_live: bool) {
        (self.query.selection).end_input(tally, is_live.then_some(self.now));
    }
}

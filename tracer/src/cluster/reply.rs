//! The node's side: it streams, and never holds more than a short line.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, StdoutLock, Write};
use std::path::Path;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use flate2::Compression;
use flate2::write::GzEncoder;
use jiff::Timestamp;
use rustix::fs::Advice;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::bounds;
use super::protocol::{BUSY, Closing, Command, OTHER_VERSION, Question, VERSION};
use crate::event::Event;
use crate::history::{self, Consumer, Files, Reader, Tally};
use crate::input::print;
use crate::render::json_line;

/// A longer line is sent as it is, for the caller to parse.
const SHORT_LINE: usize = 64 << 10;
/// The caller hears that the node is still at work this often.
const SIGN_OF_LIFE: Duration = Duration::from_secs(1);
/// So much of a file is in the page cache at a time. That is charged to the agent's limit too.
const CACHED_BYTES: usize = 1 << 20;

/// Chooses the events of a node's history that its caller needs.
pub trait Picker {
    fn admits(&mut self, event: &Event) -> bool;

    /// As for a `Consumer`.
    fn end_input(&mut self, tally: Option<&Tally>, is_live: bool);
}

pub struct Reply {
    pub node: String,
    about: Value,
    output: GzEncoder<StdoutLock<'static>>,
    last_sign: Instant,
    other_nodes: BTreeSet<String>,
}

/// The error for a question that this release does not know.
#[derive(Debug)]
struct NotUnderstood;

impl std::fmt::Display for NotUnderstood {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("the question is from another version of oomwhy")
    }
}

/// Has `reply_to` answer the question, if that can be done without harm.
pub fn answer(
    question: &str,
    reply_to: impl FnOnce(Command, Reply) -> Result<()>,
) -> Result<ExitCode> {
    let question = serde_json::from_str::<Question<Value>>(question).ok();
    let Some(question) = question.filter(|it| it.version == VERSION) else {
        return Ok(OTHER_VERSION.into());
    };
    let Some(_turn) = bounds::enter()? else {
        return Ok(BUSY.into());
    };
    let mut reply = Reply {
        node: question.node,
        about: question.about,
        output: GzEncoder::new(io::stdout().lock(), Compression::fast()),
        last_sign: Instant::now(),
        other_nodes: BTreeSet::new(),
    };
    reply.output.flush()?;
    match reply_to(question.command, reply) {
        Err(error) if error.is::<NotUnderstood>() => Ok(OTHER_VERSION.into()),
        outcome => outcome.map(|()| ExitCode::SUCCESS),
    }
}

impl Reply {
    pub fn about<About: DeserializeOwned>(&self) -> Result<About> {
        About::deserialize(&self.about).context(NotUnderstood)
    }

    pub fn send(&mut self, text: &str) -> Result<()> {
        print(&mut self.output, text)
    }

    pub fn give_sign_of_life(&mut self) -> io::Result<()> {
        if self.last_sign.elapsed() >= SIGN_OF_LIFE {
            self.output.flush()?;
            self.last_sign = Instant::now();
        }
        Ok(())
    }

    pub fn finish(self, learned: impl Serialize) -> Result<()> {
        self.output.finish()?.flush()?;
        let closing = Closing {
            other_nodes: self.other_nodes,
            learned,
        };
        Ok(io::stderr().write_all(json_line(&closing).as_bytes())?)
    }

    /// Sends what the `picker` admits of the node's files, and returns whether all could be read.
    pub fn send_history(
        &mut self,
        since: Option<Timestamp>,
        picker: &mut impl Picker,
    ) -> Result<bool> {
        let folder = history::named_folder().context("its agent keeps no history")?;
        let files = Files::new(&folder, &self.node);
        let unreadable = || format!("can't read {}", files.folder.display());
        self.other_nodes = files.other_nodes().with_context(unreadable)?;
        let (mut sender, mut is_whole) = (Sender(self, picker), true);
        let slots = files.list().with_context(unreadable)?.into_iter().rev();
        let mut paths = slots.map(|(slot, _)| files.path(slot)).collect();
        history::leave_out_before(&mut paths, since);
        for path in paths {
            let is_live = history::is_being_written(&path);
            let tally = sender.read(&path);
            is_whole &= history::conclude(&path, tally, is_live, &mut sender)?;
        }
        Ok(is_whole)
    }
}

struct Sender<'a, P>(&'a mut Reply, &'a mut P);

impl<P: Picker> Consumer for Sender<'_, P> {
    fn take(&mut self, event: &Event, text: &str) -> Result<()> {
        if self.1.admits(event) {
            self.0.send(text)?;
            self.0.send("\n")?;
        }
        Ok(())
    }

    fn end_input(&mut self, tally: Option<&Tally>, is_live: bool) {
        self.1.end_input(tally, is_live);
    }
}

impl<P: Picker> Sender<'_, P> {
    fn read(&mut self, path: &Path) -> Result<Tally> {
        let mut reader = Reader::default();
        let file = match File::open(path) {
            // The agent has just made room.
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(reader.finish()),
            file => file?,
        };
        // Reading ahead would fill the cache with what has not been given back yet.
        let _ = rustix::fs::fadvise(&file, 0, None, Advice::Random);
        let mut file = BufReader::with_capacity(2 * SHORT_LINE, file);
        let (mut piece, mut cached, mut is_in_long_line) = (Vec::new(), 0, false);
        loop {
            piece.clear();
            let length = (file.by_ref().take(SHORT_LINE as u64)).read_until(b'\n', &mut piece)?;
            let goes_on = length == SHORT_LINE && !piece.ends_with(b"\n");
            if is_in_long_line || goes_on {
                self.0.output.write_all(&piece)?;
                if !goes_on {
                    self.0.send("\n")?;
                    // It counts as a line here too.
                    reader.read(b"\n", &mut |_, _| Ok(()))?;
                }
            } else {
                reader.read(&piece, &mut |event, text| self.take(event, text))?;
            }
            (is_in_long_line, cached) = (goes_on, cached + length);
            if cached >= CACHED_BYTES || length == 0 {
                let _ = rustix::fs::fadvise(file.get_ref(), 0, None, Advice::DontNeed);
                cached = 0;
            }
            if length == 0 {
                return Ok(reader.finish());
            }
            self.0.give_sign_of_life()?;
        }
    }
}

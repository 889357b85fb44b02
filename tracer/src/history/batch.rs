//! Text from one or several files, whose `usage` events any thread can parse ahead of the reader.

use std::ops::Range;
use std::path::Path;
use std::sync::LazyLock;

use anyhow::Result;
use memchr::memmem::Finder;

use super::parse::SHORT_BYTES;
use super::reader::Reader;
use crate::event::{Body, Event};
use crate::input::split_line;

/// So much text is worth waking a thread for, and fits the processor's cache with its events.
const BATCH_BYTES: usize = 192 << 10;
const MAX_PARTS: usize = 64;
/// The agent writes `type` after the few fields that all events have.
const TYPE_WITHIN: usize = 512;

static USAGE: LazyLock<Finder> = LazyLock::new(|| Finder::new(r#""usage""#));

#[derive(Default)]
pub struct Batch<'a> {
    parts: Vec<Part<'a>>,
    bytes: usize,
    /// These outlast the text, so that the next events need no new memory.
    events: Vec<Event>,
}

enum Part<'a> {
    Lines(Vec<u8>),
    /// With the place of each line that is one of the `events`.
    Parsed(String, Vec<Range<usize>>),
    End(Ending<'a>),
}

pub struct Ending<'a> {
    pub path: &'a Path,
    /// An agent had it open before it was read.
    pub is_live: bool,
    pub outcome: Result<()>,
}

/// What a batch is read into.
pub trait Sink {
    fn take(&mut self, event: &Event, text: &str) -> Result<()>;
    fn end(&mut self, ending: Ending, reader: Reader) -> Result<()>;
}

impl<'a> Batch<'a> {
    pub fn is_empty(&self) -> bool {
        self.parts.is_empty()
    }

    pub fn has_room(&self) -> bool {
        self.bytes < BATCH_BYTES && self.parts.len() < MAX_PARTS
    }

    pub fn add_lines(&mut self, lines: &[u8]) {
        self.bytes += lines.len();
        self.parts.push(Part::Lines(lines.into()));
    }

    pub fn add_end(&mut self, ending: Ending<'a>) {
        self.parts.push(Part::End(ending));
    }

    pub fn parse_ahead(mut self) -> Self {
        let mut used = 0;
        for part in &mut self.parts {
            let Part::Lines(bytes) = part else { continue };
            *part = match String::from_utf8(std::mem::take(bytes)) {
                Ok(text) => {
                    let places = parse_usages(&text, &mut self.events, used);
                    used += places.len();
                    Part::Parsed(text, places)
                }
                Err(error) => Part::Lines(error.into_bytes()),
            };
        }
        self
    }

    /// Leaves it empty.
    pub fn read(&mut self, reader: &mut Reader, sink: &mut impl Sink) -> Result<()> {
        let mut events = self.events.iter();
        self.bytes = 0;
        for part in self.parts.drain(..) {
            let mut take = |event: &Event, text: &str| sink.take(event, text);
            match part {
                Part::Lines(bytes) => reader.read(&bytes, &mut take)?,
                Part::Parsed(text, places) => {
                    let mut done = 0;
                    for (place, event) in places.into_iter().zip(events.by_ref()) {
                        reader.read(&text.as_bytes()[done..place.start], &mut take)?;
                        done = place.end;
                        reader.read_parsed(&text[place], event, &mut take)?;
                    }
                    reader.read(&text.as_bytes()[done..], &mut take)?;
                }
                Part::End(ending) => sink.end(ending, std::mem::take(reader))?,
            }
        }
        Ok(())
    }
}

/// Fills the `events` from `first` on. Each place includes the line's ending.
fn parse_usages(text: &str, events: &mut Vec<Event>, first: usize) -> Vec<Range<usize>> {
    let (mut places, mut start) = (Vec::new(), 0);
    while start < text.len() {
        let (line, rest) = split_line(&text.as_bytes()[start..]);
        let (length, end) = (line.len(), text.len() - rest.len());
        if length <= SHORT_BYTES && USAGE.find(&line[..length.min(TYPE_WITHIN)]).is_some() {
            let next = first + places.len();
            events.resize_with(events.len().max(next + 1), Event::default);
            let event = &mut events[next];
            // Other types can take far more memory than their text.
            if event.refill_from(&text[start..start + length]) == Some(length)
                && matches!(event.body, Body::Usage(_))
            {
                places.push(start..end);
            }
        }
        start = end;
    }
    places
}

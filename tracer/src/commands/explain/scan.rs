//! From an input to what it says, in bounded memory.
//!
//! `excerpts` finds the few places that may matter. `export`, `plain` and `oldest_first` make them
//! the lines that were logged. The kernel's parser reads those, and `windows` has the readers of
//! messages do so too, and joins what is about one death.

use anyhow::Result;

use super::excerpts::{Anchors, Excerpts, end_of_line};
use super::export::{Columns, json_as_lines};
use super::plain::{plain_lines, with_line_endings, without_long_lines};
use super::windows::Windows;
use crate::input::Input;
use crate::platforms::Platforms;
use crate::sources::kernel_log::{Calendar, LogFinding, NoKill, Parser, Search, oldest_first};
use crate::sources::messages::{self, Message, MessageReader, NEAR};

#[derive(Debug, PartialEq)]
pub enum Found {
    Message(Box<Message>),
    NoKill(Box<NoKill>),
}

pub struct Scanner {
    pub platforms: Platforms,
    calendar: Calendar,
    readers: Vec<MessageReader>,
    anchors: Anchors,
}

/// What is open while one input is read.
struct Scanning<'a, Take> {
    scanner: &'a Scanner,
    columns: Option<Columns>,
    search: Search,
    windows: Windows<'a>,
    take: Take,
}

impl Scanner {
    pub fn new(calendar: Calendar) -> Self {
        let platforms = Platforms::default();
        let mut readers = platforms.message_readers();
        readers.extend(messages::readers());
        let of_messages = readers.iter().flat_map(|reader| &reader.anchors);
        Self {
            anchors: Anchors::new(of_messages.chain(Parser::ANCHORS).copied().collect()),
            platforms,
            calendar,
            readers,
        }
    }

    /// What came before an error is still passed on.
    pub fn scan(&self, mut input: Input, take: impl FnMut(Found) -> Result<()>) -> Result<()> {
        let mut excerpts = Excerpts::new(&self.anchors);
        let mut reading = Scanning {
            scanner: self,
            columns: None,
            search: Search::new(self.calendar.clone()),
            windows: Windows::new(
                &self.readers,
                &self.anchors,
                &self.platforms,
                &self.calendar,
            ),
            take,
        };
        let mut is_start = true;
        let outcome = loop {
            let mut block = match input.next_block() {
                Ok(Some(block)) => block,
                other => break other.map(drop),
            };
            if std::mem::take(&mut is_start) {
                reading.columns = Columns::of(block);
            }
            while let Some(excerpt) = excerpts.next_in(&mut block) {
                reading.read(excerpt)?;
                if !reading.search.is_idle() {
                    excerpts.extend();
                } else if excerpts.has_ended() {
                    reading.interrupt()?;
                }
            }
        };
        reading.read(excerpts.finish())?;
        reading.interrupt()?;
        outcome
    }

    #[cfg(test)]
    pub fn uses_vector_instructions(&self) -> bool {
        matches!(self.anchors, Anchors::Packed(_))
    }
}

impl<Take: FnMut(Found) -> Result<()>> Scanning<'_, Take> {
    fn read(&mut self, excerpt: Vec<u8>) -> Result<()> {
        let text = oldest_first(self.lines(excerpt));
        // In small pieces, so that few findings are held at a time.
        let mut rest = text.as_str();
        while !rest.is_empty() {
            let piece;
            (piece, rest) = rest.split_at(end_of_line(rest.as_bytes(), NEAR));
            self.search.read(piece);
            self.windows.push(piece);
            self.deliver(false)?;
        }
        Ok(())
    }

    /// Each step takes the place of the last, so that at most two copies are held.
    fn lines(&self, excerpt: Vec<u8>) -> String {
        let anchors = &self.scanner.anchors;
        let mut text = match self.columns {
            Some(columns) => columns.lines(&excerpt, anchors),
            None => String::from_utf8_lossy(&excerpt).into_owned(),
        };
        drop(excerpt);
        text = plain_lines(&text);
        if text.contains("{\"") || text.contains("{\n") {
            text = json_as_lines(&text, anchors);
            // Its strings may have had colours of their own.
            text = plain_lines(&text);
        }
        without_long_lines(with_line_endings(text))
    }

    /// Ends whatever is open: at the end of an input, or where lines are skipped.
    fn interrupt(&mut self) -> Result<()> {
        self.search.interrupt();
        self.deliver(true)
    }

    fn deliver(&mut self, is_end: bool) -> Result<()> {
        for finding in self.search.findings() {
            match finding {
                LogFinding::Incident(incident) => self.windows.add_report(*incident),
                LogFinding::NoKill(report) => (self.take)(Found::NoKill(report))?,
            }
        }
        while let Some(messages) = self.windows.next(is_end) {
            let found = messages.into_iter().map(Box::new).map(Found::Message);
            found.into_iter().try_for_each(&mut self.take)?;
        }
        Ok(())
    }
}

//! Picks the events out of files and pipes, whatever else is in them.

use std::borrow::Cow;
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::Result;

use super::parse::{parse_event, too_large};
use super::personal;
use crate::event::{Event, Origin};
use crate::input::{Input, LineTooLong, MAX_LINE, split_line};

const MAX_DEPTH: usize = 8;
const MAX_DAMAGED_KILLS: usize = 100;
/// A longer line is named even if it does not look like an event.
const LONG_LINE: usize = 1 << 20;
/// The start of an event, which says when and where it was, and of which type.
const HEAD_BYTES: usize = 2048;
const EVENT_START: &str = "{\"schema\":";

/// The history files in a folder and below it, oldest day first.
pub fn find_files(folder: &Path, unreadable: &mut impl FnMut(&Path, io::Error)) -> Vec<PathBuf> {
    let mut files = Vec::new();
    let mut folders = vec![(folder.to_owned(), 0)];
    while let Some((folder, depth)) = folders.pop() {
        let entries = fs::read_dir(&folder).map_err(|error| unreadable(&folder, error));
        let is_shared = personal::is_shared(&folder);
        let entries = entries.into_iter().flatten().flatten();
        for entry in entries.filter(|entry| !is_shared || personal::is_for_this_user(entry)) {
            let name = entry.file_name().to_string_lossy().into_owned();
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                let is_wanted = depth < MAX_DEPTH && !name.starts_with('.') && name != "lost+found";
                folders.extend(is_wanted.then(|| (entry.path(), depth + 1)));
            } else if name.contains(".jsonl") && !name.starts_with('.') && entry.path().is_file() {
                files.push(entry.path());
            }
        }
    }
    files.sort_by(|one, other| (one.file_name(), one).cmp(&(other.file_name(), other)));
    files
}

/// What an input was made of.
#[derive(Debug, Default, PartialEq)]
pub struct Tally {
    pub events: u64,
    /// Lines that were an event once.
    pub damaged: u64,
    /// Where the first of them is, and what is wrong with it.
    pub first_damage: Option<String>,
    /// When and where each was, as far as can be read.
    pub damaged_kills: Vec<Origin>,
    pub stray: u64,
    /// The lines that have ended.
    lines: u64,
}

impl Tally {
    /// Past the limit, one that could be from anywhere stands for the rest.
    fn note_damaged_kill(&mut self, text: &str) {
        self.damaged_kills.truncate(MAX_DAMAGED_KILLS);
        let has_room = self.damaged_kills.len() < MAX_DAMAGED_KILLS;
        let text = &text[..text.floor_char_boundary(HEAD_BYTES)];
        let head = text.split_once(r#","type":""#).filter(|_| has_room);
        let origin = head.and_then(|(head, _)| serde_json::from_str(&format!("{head}}}")).ok());
        self.damaged_kills.push(origin.unwrap_or_default());
    }

    fn note_failure(&mut self, text: &str, reason: &dyn Display) {
        if text.len() > LONG_LINE || text.contains("\"schema\"") || text.contains("\\\"schema\\\"")
        {
            self.damaged += 1;
            // A loss may have been one of kills.
            if text.contains("\"kill\"") || text.contains("\"loss\"") {
                self.note_damaged_kill(text);
            }
            self.first_damage.get_or_insert_with(|| {
                // serde counts lines from the start of the event.
                let reason = reason.to_string();
                let reason = reason.split(" at line ").next().unwrap_or_default();
                format!("line {}: {reason:.100}", self.lines + 1)
            });
        }
    }
}

/// Passes on each event with its own text, which keeps the fields of later releases.
pub fn read_events(
    input: Input,
    mut take: impl FnMut(&Event, &str) -> Result<()>,
) -> Result<Tally> {
    let mut reader = Reader::default();
    reader.read_to_end(input, &mut take)?;
    Ok(reader.finish())
}

/// Takes one input in blocks of whole lines.
#[derive(Default)]
pub struct Reader {
    tally: Tally,
    indented: Indented,
    /// The latest, whose memory the next one takes over.
    event: Event,
}

impl Reader {
    pub fn read_to_end(
        &mut self,
        mut input: Input,
        take: &mut impl FnMut(&Event, &str) -> Result<()>,
    ) -> Result<()> {
        loop {
            match input.next_block() {
                Ok(Some(block)) => self.read(block, take)?,
                Ok(None) => return Ok(()),
                Err(error) if error.is::<LineTooLong>() => {
                    self.indented.abandon(&mut self.tally);
                    (self.tally).note_failure(&text_of(input.unfinished_line()), &too_large());
                    input.skip_line()?;
                }
                Err(error) => return Err(error),
            }
        }
    }

    pub fn read(
        &mut self,
        mut block: &[u8],
        take: &mut impl FnMut(&Event, &str) -> Result<()>,
    ) -> Result<()> {
        let Self {
            tally,
            indented,
            event,
        } = self;
        while !block.is_empty() {
            let (line, rest) = split_line(block);
            let has_newline = block.get(line.len()) == Some(&b'\n');
            block = rest;
            let line = text_of(line);
            if indented.takes(&line, tally) {
                if let Some(whole) = indented.finished() {
                    read_line(&whole, event, tally, take)?;
                }
            } else if !line.trim().is_empty() {
                read_line(&line, event, tally, take)?;
            }
            tally.lines += u64::from(has_newline);
        }
        Ok(())
    }

    /// The same for one `line`, which is known to be the `event` and its ending.
    pub fn read_parsed(
        &mut self,
        line: &str,
        event: &Event,
        take: &mut impl FnMut(&Event, &str) -> Result<()>,
    ) -> Result<()> {
        self.indented.abandon(&mut self.tally);
        self.tally.events += 1;
        self.tally.lines += u64::from(line.ends_with('\n'));
        take(event, line.trim_end())
    }

    pub fn finish(mut self) -> Tally {
        self.indented.abandon(&mut self.tally);
        self.tally
    }
}

/// Each invalid byte becomes three, so only the start of a long line that has some is read.
fn text_of(line: &[u8]) -> Cow<'_, str> {
    let start = &line[..line.len().min(LONG_LINE + 1)];
    str::from_utf8(line).map_or_else(|_| String::from_utf8_lossy(start), Cow::from)
}

/// A line may have a prefix, or a torn event and then a whole one.
fn read_line(
    line: &str,
    event: &mut Event,
    tally: &mut Tally,
    take: &mut impl FnMut(&Event, &str) -> Result<()>,
) -> Result<()> {
    const MAX_FAILURES: usize = 4;
    let (mut next, mut failures, before) = (line.find('{'), 0, tally.events);
    let mut rest = line;
    while let Some(start) = next.filter(|_| failures < MAX_FAILURES) {
        rest = &rest[start..];
        match parse_event(rest, event) {
            Ok(length) => {
                let text;
                (text, rest) = rest.split_at(length);
                tally.events += 1;
                take(event, text)?;
                next = rest.find('{');
            }
            Err(error) => {
                failures += 1;
                next = rest[1..].find(EVENT_START).map(|at| at + 1);
                let reason: &dyn Display = if error.is_eof() {
                    &"it is cut short"
                } else {
                    &error
                };
                tally.note_failure(&rest[..next.unwrap_or(rest.len())], reason);
            }
        }
    }
    if line.len() > LONG_LINE && failures == 0 && tally.events == before {
        tally.note_failure(line, &"it holds no event");
    }
    tally.stray += u64::from(tally.events == before);
    Ok(())
}

/// An object that jq or an editor has spread over many lines.
#[derive(Default)]
struct Indented {
    text: String,
    /// Of the opening brace, while the object is open.
    indent: Option<usize>,
}

impl Indented {
    fn takes(&mut self, line: &str, tally: &mut Tally) -> bool {
        let (content, indent) = (line.trim(), line.len() - line.trim_start().len());
        match self.indent {
            Some(open) if content.is_empty() || indent > open && self.text.len() < MAX_LINE => {}
            Some(open) if indent == open && content.starts_with('}') => self.indent = None,
            _ => {
                self.abandon(tally);
                if content != "{" {
                    return false;
                }
                self.indent = Some(indent);
            }
        }
        self.text.push_str(content);
        true
    }

    fn finished(&mut self) -> Option<String> {
        self.indent
            .is_none()
            .then(|| std::mem::take(&mut self.text))
    }

    fn abandon(&mut self, tally: &mut Tally) {
        if self.indent.take().is_some() {
            tally.note_failure(&std::mem::take(&mut self.text), &"the object does not end");
        }
    }
}

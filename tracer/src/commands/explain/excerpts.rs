//! Searches a log at the speed of grep, and keeps only the lines around a match.

use aho_corasick::{AhoCorasick, packed};

/// About this much is kept on each side of a match. A pod's manifest fits in it.
pub const CONTEXT: usize = 64 << 10;
/// A longer excerpt is given out in parts.
const MAX_PART: usize = 1 << 20;
/// Only so much of a line is kept. A whole export in JSON may be one line.
const MAX_LINE: usize = 2 << 20;

pub enum Anchors {
    /// With vector instructions.
    Packed(Box<packed::Searcher>),
    Portable(AhoCorasick),
}

impl Anchors {
    pub fn new(mut anchors: Vec<&str>) -> Self {
        anchors.sort_unstable();
        anchors.dedup();
        let all = anchors.clone();
        anchors.retain(|anchor| {
            !all.iter()
                .any(|other| other != anchor && anchor.contains(other))
        });
        match packed::Searcher::new(&anchors) {
            Some(searcher) => Self::Packed(Box::new(searcher)),
            None => Self::Portable(
                AhoCorasick::new(anchors).expect("a few short patterns fit any automaton"),
            ),
        }
    }

    pub fn find(&self, text: &[u8]) -> Option<usize> {
        let found = match self {
            Self::Packed(searcher) => searcher.find(text),
            Self::Portable(automaton) => automaton.find(text),
        };
        found.map(|found| found.start())
    }
}

pub struct Excerpts<'a> {
    anchors: &'a Anchors,
    /// The excerpt so far, or else the latest lines, with which the next would start.
    held: Vec<u8>,
    /// How many more bytes the excerpt takes. It has ended when that is 0.
    wanted: usize,
}

impl<'a> Excerpts<'a> {
    pub fn new(anchors: &'a Anchors) -> Self {
        Self {
            anchors,
            held: Vec::new(),
            // A paste is always read, since a web page may have changed the spaces in its anchors.
            wanted: CONTEXT,
        }
    }

    /// Takes whole lines from the start of `block` until it has an excerpt, or a part of one.
    pub fn next_in(&mut self, block: &mut &[u8]) -> Option<Vec<u8>> {
        if self.has_ended() {
            let found = self.anchors.find(block);
            let start = found.map_or(block.len(), |at| start_of_line(block, at));
            self.remember(&block[..start]);
            *block = &block[start..];
            self.wanted = found.map_or(0, |_| CONTEXT);
        }
        while !block.is_empty() {
            let lines;
            (lines, *block) = block.split_at(end_of_line(block, self.wanted.min(CONTEXT / 8)));
            self.held
                .extend_from_slice(&lines[..lines.len().min(MAX_LINE)]);
            if lines.len() > MAX_LINE {
                self.held.push(b'\n');
            }
            self.wanted = match self.anchors.find(lines) {
                Some(_) => CONTEXT,
                None => self.wanted.saturating_sub(lines.len()),
            };
            if self.has_ended() || self.held.len() >= MAX_PART {
                return Some(std::mem::take(&mut self.held));
            }
        }
        None
    }

    fn remember(&mut self, lines: &[u8]) {
        let latest = |lines: &[u8]| match lines.len().checked_sub(CONTEXT) {
            Some(at) => end_of_line(lines, at),
            None => 0,
        };
        if lines.len() >= CONTEXT {
            self.held.clear();
        } else if self.held.len() > 2 * CONTEXT {
            self.held.drain(..latest(&self.held));
        }
        self.held.extend_from_slice(&lines[latest(lines)..]);
    }

    pub fn has_ended(&self) -> bool {
        self.wanted == 0
    }

    /// Makes the excerpt go on, as through a long table that has no match in it.
    pub fn extend(&mut self) {
        self.wanted = CONTEXT;
    }

    /// What is left of an excerpt where the log ends.
    pub fn finish(self) -> Vec<u8> {
        if self.has_ended() {
            Vec::new()
        } else {
            self.held
        }
    }
}

pub fn start_of_line(text: &[u8], at: usize) -> usize {
    memchr::memrchr2(b'\n', b'\r', &text[..at]).map_or(0, |end| end + 1)
}

/// Where the next line starts, for the line that has the position `at`.
pub fn end_of_line(text: &[u8], at: usize) -> usize {
    let rest = text.get(at..).unwrap_or_default();
    memchr::memchr2(b'\n', b'\r', rest).map_or(text.len(), |end| at + end + 1)
}

//! Searches a log at the speed of grep, and parses only the lines around a match.

use std::borrow::Cow;
use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, packed};
use anyhow::Result;

use super::messages::Messages;
use crate::event::Event;
use crate::input::{Input, split_line};
use crate::kernel_log::{Calendar, Finding, Parser};

/// A wrapped line may start this many bytes before its match.
const LOOK_BEHIND: usize = 512;
/// It may go on for this many lines after it, and so may a job's message.
const LOOK_AHEAD: usize = 64;
/// Nothing that matters is further into a line.
const MAX_LINE: usize = 64 << 10;

#[derive(Debug, PartialEq)]
pub enum Found {
    Kernel(Finding),
    Message(Box<Event>),
}

/// What came before an error is still passed on.
pub fn scan(
    mut input: Input,
    calendar: &Calendar,
    mut take: impl FnMut(Found) -> Result<()>,
) -> Result<()> {
    let mut scanner = Scanner {
        parser: Parser::new(calendar.clone()),
        messages: Messages::default(),
        attention: 0,
    };
    let outcome = loop {
        match input.next_block() {
            Ok(Some(block)) => scanner.read(block, &mut take)?,
            Ok(None) => break Ok(()),
            Err(error) => break Err(error),
        }
    };
    scanner.interrupt();
    scanner.deliver(&mut take)?;
    outcome
}

struct Scanner {
    parser: Parser,
    messages: Messages,
    /// How many more lines are read whatever they say.
    attention: usize,
}

impl Scanner {
    fn read(&mut self, mut block: &[u8], take: &mut impl FnMut(Found) -> Result<()>) -> Result<()> {
        while !block.is_empty() {
            // The end of a block is read too, since the next may start with a match.
            let found = ANCHORS.find(block);
            let target = found.unwrap_or(block.len());
            let behind = &block[..target.saturating_sub(LOOK_BEHIND)];
            let resume = memchr::memrchr2(b'\n', b'\r', behind).map_or(0, |at| at + 1);
            let mut rest = block;
            while !rest.is_empty() && block.len() - rest.len() <= target {
                let is_idle =
                    self.attention == 0 && self.parser.is_idle() && self.messages.is_idle();
                if is_idle && block.len() - rest.len() < resume {
                    self.interrupt();
                    rest = &block[resume..];
                }
                let line;
                (line, rest) = split_line(rest);
                self.push(line);
                self.deliver(take)?;
            }
            if found.is_some() {
                self.attention = LOOK_AHEAD;
            }
            block = rest;
        }
        Ok(())
    }

    fn push(&mut self, line: &[u8]) {
        if !line.is_empty() {
            let start = line.iter().position(|&byte| byte != 0).unwrap_or_default();
            let line = &line[start..line.len().min(start + MAX_LINE)];
            let line = String::from_utf8_lossy(line);
            let line = plain(&line);
            self.parser.push(&line);
            self.messages.push(&line);
            self.attention = self.attention.saturating_sub(1);
        }
    }

    fn interrupt(&mut self) {
        self.parser.interrupt();
        self.messages.interrupt();
    }

    fn deliver(&mut self, take: &mut impl FnMut(Found) -> Result<()>) -> Result<()> {
        let messages = self.messages.events().map(Box::new).map(Found::Message);
        (self.parser.findings().map(Found::Kernel).chain(messages)).try_for_each(take)
    }
}

/// Without the colours of a terminal or the special spaces of a web page.
fn plain(line: &str) -> Cow<'_, str> {
    const ESCAPE: &str = "\x1b[";
    const INVISIBLE: [char; 2] = ['\u{feff}', '\u{200b}'];
    if line.is_ascii() && !line.contains('\x1b') {
        return line.into();
    }
    let mut pieces = line.split(ESCAPE);
    let first = pieces.next().unwrap_or_default();
    let others = pieces.flat_map(|piece| {
        let code = piece.trim_start_matches(|c: char| c.is_ascii_digit() || c == ';');
        code.strip_prefix(['m', 'K'])
            .map_or([ESCAPE, piece], |text| ["", text])
    });
    let chars = [first].into_iter().chain(others).flat_map(str::chars);
    let visible = chars.filter(|c| !INVISIBLE.contains(c));
    visible
        .map(|c| if c == '\u{a0}' { ' ' } else { c })
        .collect()
}

enum Anchors {
    /// With vector instructions.
    Packed(Box<packed::Searcher>),
    Portable(AhoCorasick),
}

static ANCHORS: LazyLock<Anchors> = LazyLock::new(|| {
    let mut anchors = [Parser::ANCHORS, Messages::ANCHORS].concat();
    anchors.sort_unstable();
    anchors.dedup();
    match packed::Searcher::new(&anchors) {
        Some(searcher) => Anchors::Packed(Box::new(searcher)),
        None => Anchors::Portable(
            AhoCorasick::new(anchors).expect("a few short patterns fit any automaton"),
        ),
    }
});

impl Anchors {
    fn find(&self, block: &[u8]) -> Option<usize> {
        let found = match self {
            Self::Packed(searcher) => searcher.find(block),
            Self::Portable(automaton) => automaton.find(block),
        };
        found.map(|it| it.start())
    }
}

//! Files and pipes as people have them: compressed, in UTF-16, with any line ending.

mod encoding;
mod parallel;
mod several;

use std::fmt;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

pub use self::parallel::in_parallel;
pub use self::several::{carry_on, print};

/// Small enough to stay in the processor's cache between being read and being searched.
const BLOCK: usize = 128 << 10;
/// The largest event is a few MiB.
pub const MAX_LINE: usize = 16 << 20;
const MAX_SKIPPED: usize = 256 << 20;

/// The error for a line of more than `MAX_LINE` bytes.
#[derive(Debug)]
pub struct LineTooLong;

impl fmt::Display for LineTooLong {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mebibytes = MAX_LINE >> 20;
        write!(
            f,
            "it has a line longer than {mebibytes} MiB, so it is not a log"
        )
    }
}

/// Whether standard input is something to read, and not a terminal or /dev/null.
#[cfg(unix)]
pub fn is_piped() -> bool {
    use rustix::fs::FileType;

    rustix::fs::fstat(io::stdin()).is_ok_and(|stat| {
        let kind = FileType::from_raw_mode(stat.st_mode);
        matches!(
            kind,
            FileType::Fifo | FileType::RegularFile | FileType::Socket
        )
    })
}

/// What to call `path` in a message.
pub fn name(path: &Path) -> String {
    if path == "-" {
        "standard input".into()
    } else {
        // The logger escapes all else, and takes a line feed for its own.
        path.to_string_lossy().replace('\n', r"\n")
    }
}

pub struct Input {
    pub is_empty: bool,
    reader: Box<dyn Read>,
    buffer: Vec<u8>,
    /// The part of the buffer that was read and not yet given out.
    start: usize,
    end: usize,
    /// Held back until the text before it has been given out.
    error: Option<io::Error>,
}

impl Input {
    /// `-` is standard input.
    pub fn open(path: &Path) -> Result<Self> {
        if path == "-" {
            return Self::new(io::stdin());
        }
        let file = File::open(path)?;
        ensure!(
            !file.metadata()?.is_dir(),
            "it is a folder; name the files in it"
        );
        Self::new(file)
    }

    pub fn new(reader: impl Read + 'static) -> Result<Self> {
        let (reader, is_empty) = encoding::decode(Box::new(reader))?;
        Ok(Self {
            is_empty,
            reader,
            buffer: vec![0; BLOCK],
            start: 0,
            end: 0,
            error: None,
        })
    }

    /// The next whole lines, as many as one read brings.
    pub fn next_block(&mut self) -> Result<Option<&[u8]>> {
        self.next_block_within(MAX_LINE)
    }

    /// The same, if they fit a block of the usual size. After `LineTooLong`, `next_block` goes on.
    pub fn next_short_block(&mut self) -> Result<Option<&[u8]>> {
        self.next_block_within(BLOCK)
    }

    fn next_block_within(&mut self, longest_line: usize) -> Result<Option<&[u8]>> {
        if let Some(error) = self.error.take() {
            return Err(error).context("it breaks off, so only its start was read");
        }
        self.buffer.copy_within(self.start..self.end, 0);
        (self.start, self.end) = (0, self.end - self.start);
        while self.start == 0 {
            if self.end == self.buffer.len() {
                if self.end >= longest_line {
                    bail!(LineTooLong);
                }
                self.buffer.resize(2 * self.end, 0);
            }
            let fresh = &mut self.buffer[self.end..];
            match self.reader.read(fresh) {
                Ok(0) if self.end == 0 => return Ok(None),
                Ok(0) => self.start = self.end,
                Ok(length) => {
                    let last = memchr::memrchr2(b'\n', b'\r', &fresh[..length]);
                    self.start = last.map_or(0, |at| self.end + at + 1);
                    self.end += length;
                }
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => {
                    self.error = Some(error);
                    self.start = self.end;
                    break;
                }
            }
        }
        Ok(Some(&self.buffer[..self.start]))
    }

    /// After `LineTooLong`: the first `MAX_LINE` bytes of that line.
    pub fn unfinished_line(&self) -> &[u8] {
        &self.buffer[self.start..self.end]
    }

    /// After `LineTooLong`: goes on at the end of that line. Gives up on one that seems endless.
    pub fn skip_line(&mut self) -> Result<()> {
        (self.start, self.end) = (0, 0);
        let mut skipped = 0;
        while skipped < MAX_SKIPPED {
            // No more than a block, so that what follows the line leaves room to read on.
            let length = self.reader.read(&mut self.buffer[..BLOCK])?;
            let ending = memchr::memchr2(b'\n', b'\r', &self.buffer[..length]);
            if length == 0 || ending.is_some() {
                (self.start, self.end) = (ending.unwrap_or(0), length);
                return Ok(());
            }
            skipped += length;
        }
        bail!(LineTooLong)
    }
}

/// Splits off the first line and its ending. An ending of two bytes leaves an empty line.
pub fn split_line(block: &[u8]) -> (&[u8], &[u8]) {
    match memchr::memchr2(b'\n', b'\r', block) {
        Some(at) => (&block[..at], &block[at + 1..]),
        None => (block, &[]),
    }
}

#[cfg(test)]
mod tests {
    use std::io::{Cursor, Write};

    use super::*;

    const TEXT: &str = "first line\nsecond: é 🦀\n";

    fn read(bytes: Vec<u8>) -> (String, Result<()>) {
        let mut text = Vec::new();
        let outcome = Input::new(Cursor::new(bytes)).and_then(|mut input| {
            while let Some(block) = input.next_block()? {
                text.extend(block);
            }
            Ok(())
        });
        (String::from_utf8_lossy(&text).into_owned(), outcome)
    }

    fn gzip(bytes: &[u8]) -> Vec<u8> {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(bytes).unwrap();
        encoder.finish().unwrap()
    }

    #[test]
    fn every_encoding_reads_alike() {
        let long = TEXT.repeat(20_000);
        let marked = format!("\u{feff}{long}");
        for text in [&long, &marked] {
            let little: Vec<_> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
            let big = text.encode_utf16().flat_map(u16::to_be_bytes).collect();
            let (head, tail) = text.as_bytes().split_at(100);
            let members = [gzip(head), gzip(tail)].concat();
            for bytes in [gzip(&little), little, big, members, text.clone().into()] {
                let (text, outcome) = read(bytes);
                assert!(outcome.is_ok() && text == long);
            }
        }
    }

    #[test]
    fn a_cut_archive_gives_its_start_and_an_error() {
        let lines: Vec<_> = (0..50_000)
            .map(|number| format!("line {number}\n"))
            .collect();
        let mut bytes = gzip(lines.concat().as_bytes());
        bytes.truncate(bytes.len() / 2);
        let (text, outcome) = read(bytes);
        assert!(text.contains("line 10000\n"));
        assert!(outcome.unwrap_err().to_string().contains("breaks off"));
    }

    #[test]
    fn what_is_not_text_is_refused_by_name() {
        let refusal = |bytes: &[u8]| read(bytes.into()).1.unwrap_err().to_string();
        assert!(refusal(b"\x28\xb5\x2f\xfd").contains("zstdcat"));
        assert!(refusal(b"LPKSHHRH").contains("journalctl"));
        assert!(refusal(&std::fs::read("/proc/self/exe").unwrap()).contains("binary"));
        assert!(refusal(&(0..=255).cycle().take(9000).collect::<Vec<_>>()).contains("binary"));
    }

    #[test]
    fn an_endless_line_is_refused() {
        for byte in [b'x', 0] {
            let error = Input::new(io::repeat(byte))
                .unwrap()
                .next_block()
                .unwrap_err();
            assert!(error.to_string().contains("longer than 16 MiB"));
        }
    }

    #[test]
    fn the_zeros_that_a_crash_leaves_are_not_binary() {
        assert!(read([&[0; 3000], TEXT.as_bytes()].concat()).1.is_ok());
    }
}

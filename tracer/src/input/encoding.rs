//! Tells from its first bytes what a file is, and turns it into UTF-8.

use std::io::{self, Cursor, Read};

use anyhow::{Result, bail};
use flate2::read::MultiGzDecoder;

const HEAD: usize = 4096;
const GZIP: &[u8] = b"\x1f\x8b";
const FOREIGN: &[(&[u8], &str)] = &[
    (
        b"\x28\xb5\x2f\xfd",
        "it is compressed with zstd; pipe it through zstdcat",
    ),
    (
        b"\xfd7zXZ",
        "it is compressed with xz; pipe it through xzcat",
    ),
    (
        b"BZh9",
        "it is compressed with bzip2; pipe it through bzcat",
    ),
    (
        b"PK\x03\x04",
        "it is a zip archive; pipe it through unzip -p",
    ),
    (
        b"LPKSHHRH",
        "it is a binary journal; pipe in journalctl -o json --file FILE",
    ),
    (b"\x7fELF", "it is a binary file, not text"),
    (
        b"\xff\xfe\0\0",
        "it is in UTF-32; pipe it through iconv -f UTF-32",
    ),
    (
        b"\0\0\xfe\xff",
        "it is in UTF-32; pipe it through iconv -f UTF-32",
    ),
];

type Reader = Box<dyn Read>;
type ReadUnit = fn([u8; 2]) -> u16;

/// Also says whether there is nothing to read.
pub fn decode(reader: Reader) -> Result<(Reader, bool)> {
    let (mut head, mut reader) = peek(reader)?;
    if head.starts_with(GZIP) {
        (head, reader) = peek(Box::new(MultiGzDecoder::new(
            Cursor::new(head).chain(reader),
        )))?;
    }
    if let Some((_, advice)) = FOREIGN.iter().find(|(magic, _)| head.starts_with(magic)) {
        bail!("{advice}");
    }
    let mostly_zero = |first| {
        let zeros = head.iter().skip(first).step_by(2).filter(|&&it| it == 0);
        zeros.count() > head.len() / 4
    };
    let (mark, unit): (_, Option<ReadUnit>) = match head.as_slice() {
        [0xef, 0xbb, 0xbf, ..] => (3, None),
        [0xff, 0xfe, ..] => (2, Some(u16::from_le_bytes)),
        [0xfe, 0xff, ..] => (2, Some(u16::from_be_bytes)),
        _ if mostly_zero(1) && !mostly_zero(0) => (0, Some(u16::from_le_bytes)),
        _ if mostly_zero(0) && !mostly_zero(1) => (0, Some(u16::from_be_bytes)),
        _ => (0, None),
    };
    let mut reader: Reader = Box::new(Cursor::new(head.split_off(mark)).chain(reader));
    if let Some(unit) = unit {
        reader = Box::new(Utf16::new(reader, unit));
    }
    let (head, reader) = peek(reader)?;
    if is_binary(&head) {
        bail!("it is a binary file, not text");
    }
    let is_empty = head.is_empty();
    Ok((Box::new(Cursor::new(head).chain(reader)), is_empty))
}

/// The first bytes, and the rest. It waits for no more than it needs to know a format.
fn peek(mut reader: Reader) -> io::Result<(Vec<u8>, Reader)> {
    let (mut head, mut length) = (vec![0; HEAD], 0);
    while length < 64 {
        match reader.read(&mut head[length..]) {
            Ok(0) => {
                reader = Box::new(io::empty());
                break;
            }
            Ok(more) => length += more,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    head.truncate(length);
    Ok((head, reader))
}

/// Zeros prove nothing, since a crash leaves runs of them in a log.
fn is_binary(head: &[u8]) -> bool {
    let odd = head
        .iter()
        .filter(|it| matches!(it, 1..=6 | 14..=26 | 28..=31));
    let others = head.iter().filter(|&&it| it != 0);
    odd.count() > 2 + others.count() / 32
}

struct Utf16 {
    reader: Reader,
    unit: ReadUnit,
    /// Half a unit, or half a pair of surrogates.
    undecoded: Vec<u8>,
    decoded: Cursor<String>,
}

impl Utf16 {
    fn new(reader: Reader, unit: ReadUnit) -> Self {
        Self {
            reader,
            unit,
            undecoded: Vec::new(),
            decoded: Cursor::default(),
        }
    }
}

impl Read for Utf16 {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            if let length @ 1.. = self.decoded.read(buffer)? {
                return Ok(length);
            }
            let length = self.reader.read(buffer)?;
            if length == 0 {
                return Ok(0);
            }
            self.undecoded.extend(&buffer[..length]);
            let (pairs, _) = self.undecoded.as_chunks();
            let mut units: Vec<_> = pairs.iter().copied().map(self.unit).collect();
            units.pop_if(|last| (0xd800..0xdc00).contains(last));
            self.undecoded.drain(..2 * units.len());
            self.decoded = Cursor::new(String::from_utf16_lossy(&units));
        }
    }
}

//! Tells from its first bytes what a file is, and turns it into UTF-8.

use std::io::{self, Cursor, Read};

use anyhow::{Result, bail};
use encoding_rs::{Encoding, UTF_16BE, UTF_16LE};
use encoding_rs_io::DecodeReaderBytesBuilder;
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

type ByteSource = Box<dyn Read>;

/// Also says whether there is nothing to read.
pub fn decode(reader: ByteSource) -> Result<(ByteSource, bool)> {
    let (mut head, mut reader) = peek(reader)?;
    if head.starts_with(GZIP) {
        (head, reader) = peek(Box::new(MultiGzDecoder::new(
            Cursor::new(head).chain(reader),
        )))?;
    }
    if let Some((_, advice)) = FOREIGN.iter().find(|(magic, _)| head.starts_with(magic)) {
        bail!("{advice}");
    }
    let decoder = DecodeReaderBytesBuilder::new()
        .encoding(unmarked_utf16(&head))
        .strip_bom(true)
        .utf8_passthru(true)
        .build(Cursor::new(head).chain(reader));
    let (head, reader) = peek(Box::new(decoder))?;
    if is_binary(&head) {
        bail!("it is a binary file, not text");
    }
    let is_empty = head.is_empty();
    Ok((Box::new(Cursor::new(head).chain(reader)), is_empty))
}

/// Without a byte-order mark, UTF-16 is known by the zero in every other byte of ASCII.
fn unmarked_utf16(head: &[u8]) -> Option<&'static Encoding> {
    memchr::memchr(0, head)?;
    let mostly_zero = |first| {
        let zeros = head
            .iter()
            .skip(first)
            .step_by(2)
            .filter(|&&byte| byte == 0);
        zeros.count() > head.len() / 4
    };
    match (mostly_zero(0), mostly_zero(1)) {
        _ if Encoding::for_bom(head).is_some() => None,
        (false, true) => Some(UTF_16LE),
        (true, false) => Some(UTF_16BE),
        _ => None,
    }
}

/// The first bytes, and the rest. It waits for no more than it needs to know a format.
fn peek(mut reader: ByteSource) -> io::Result<(Vec<u8>, ByteSource)> {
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
    // Narrow sums become vector loops, and a history can have thousands of files.
    let count = |is_counted: fn(u8) -> bool| -> u16 {
        head.iter().map(|&byte| u16::from(is_counted(byte))).sum()
    };
    count(|byte| matches!(byte, 1..=6 | 14..=26 | 28..=31)) > 2 + count(|byte| byte != 0) / 32
}

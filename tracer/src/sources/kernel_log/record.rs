//! The forms in which a message comes whole, with its stamp in fields: /dev/kmsg and the journal's
//! JSON.

use std::time::Duration;

use jiff::Timestamp;
use serde::Deserialize;

use super::clock::Clock;
use super::cursor::Cursor;
use super::stamp::Stamp;

#[derive(Debug)]
pub struct Record {
    pub stamp: Stamp,
    pub message: String,
}

impl Record {
    /// `6,1234,5678901,-;message`
    pub fn from_kmsg(line: &str) -> Option<Self> {
        let mut cursor = Cursor(line);
        let mut field = || cursor.number::<u64>().filter(|_| cursor.skip(","));
        let (priority, _sequence, microseconds) = (field()?, field()?, field()?);
        let (_flags, message) = cursor.0.split_once(';')?;
        let stamp = Stamp {
            uptime: Some(Duration::from_micros(microseconds)),
            is_hearsay: !is_kernel_facility(priority),
            ..Stamp::default()
        };
        let message = unescape(message.lines().next().unwrap_or_default());
        Some(Self { stamp, message })
    }

    pub fn from_journal(line: &str) -> Option<Self> {
        let entry: JournalEntry = serde_json::from_str(line).ok()?;
        let microseconds = |field: Option<String>| field?.parse::<u64>().ok();
        let realtime = microseconds(entry.realtime).and_then(|micros| micros.try_into().ok());
        let realtime = realtime.and_then(|micros| Timestamp::from_microsecond(micros).ok());
        let stamp = Stamp {
            uptime: microseconds(entry.kernel_monotonic.or(entry.monotonic))
                .map(Duration::from_micros),
            clock: realtime.map(Clock::exact),
            host: entry.host,
            boot_id: entry.boot_id.map(with_dashes),
            is_hearsay: entry
                .transport
                .is_some_and(|transport| transport != "kernel"),
        };
        let message = match entry.message {
            Message::Text(text) => text,
            Message::Bytes(bytes) => String::from_utf8_lossy(&bytes).into_owned(),
        };
        Some(Self { stamp, message })
    }
}

/// What a program writes to /dev/kmsg can never have facility 0.
pub fn is_kernel_facility(priority: u64) -> bool {
    priority >> 3 == 0
}

#[derive(Deserialize)]
struct JournalEntry {
    #[serde(rename = "MESSAGE")]
    message: Message,
    #[serde(rename = "__REALTIME_TIMESTAMP")]
    realtime: Option<String>,
    #[serde(rename = "__MONOTONIC_TIMESTAMP")]
    monotonic: Option<String>,
    #[serde(rename = "_SOURCE_MONOTONIC_TIMESTAMP")]
    kernel_monotonic: Option<String>,
    #[serde(rename = "_HOSTNAME")]
    host: Option<String>,
    #[serde(rename = "_BOOT_ID")]
    boot_id: Option<String>,
    #[serde(rename = "_TRANSPORT")]
    transport: Option<String>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Message {
    Text(String),
    Bytes(Vec<u8>),
}

/// The journal drops the dashes that the kernel's boot id has.
fn with_dashes(mut id: String) -> String {
    if id.len() == 32 && id.is_ascii() {
        for index in [20, 16, 12, 8] {
            id.insert(index, '-');
        }
    }
    id
}

/// Undoes `\x0a`.
fn unescape(text: &str) -> String {
    let mut pieces = text.split("\\x");
    let mut bytes = Vec::from(pieces.next().unwrap_or_default());
    for piece in pieces {
        let escape = piece.split_at_checked(2);
        match escape.and_then(|(hex, rest)| Some((u8::from_str_radix(hex, 16).ok()?, rest))) {
            Some((byte, rest)) => bytes.extend([byte].iter().chain(rest.as_bytes())),
            None => bytes.extend(b"\\x".iter().chain(piece.as_bytes())),
        }
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

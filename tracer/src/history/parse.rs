//! Parses one event in bounded memory.
//!
//! JSON grows in memory: three bytes, `{},`, make a whole `Process`, and serde buffers an event
//! more than once. So a long text is measured first. Only its victims may be many, and those are
//! parsed one at a time.

use serde::de::Error as _;
use serde_json::{Deserializer, Error, Result};

use crate::event::{Body, Event, Process};

/// A text of this length is harmless, whatever it holds.
pub const SHORT_BYTES: usize = 16 << 10;
/// Each of these is several times what the agent writes.
const MAX_WITHOUT_VICTIMS: Extent = Extent {
    bytes: 1 << 20,
    values: 50_000,
    objects: 5000,
};
const MAX_VICTIM: Extent = Extent {
    bytes: 64 << 10,
    values: 5000,
    objects: 100,
};
/// As many as the agent lists in one event.
const MAX_VICTIMS: usize = 4096;
const DETAILED_VICTIMS: usize = 16;
const TOO_LARGE: &str = "it is larger than any event";

/// The size of a JSON object.
#[derive(Default)]
struct Extent {
    bytes: usize,
    values: usize,
    objects: usize,
}

impl Extent {
    /// Measures the object that `text` starts with, or all of it if that does not end.
    fn of(text: &str) -> Self {
        let mut extent = Self::default();
        let (mut depth, mut is_in_string, mut is_escaped) = (0usize, false, false);
        for byte in text.bytes() {
            extent.bytes += 1;
            match byte {
                _ if is_escaped => is_escaped = false,
                b'\\' if is_in_string => is_escaped = true,
                b'"' => is_in_string = !is_in_string,
                _ if is_in_string => {}
                b',' | b'[' => extent.values += 1,
                b'{' => (depth, extent.objects) = (depth + 1, extent.objects + 1),
                b'}' if depth <= 1 => break,
                b'}' => depth -= 1,
                _ => {}
            }
        }
        extent
    }

    fn fits(&self, limit: &Self) -> bool {
        self.bytes <= limit.bytes && self.values <= limit.values && self.objects <= limit.objects
    }
}

/// Makes `event` the one that `text` starts with, and returns its length. In an event of thousands of
/// victims, only the first few keep their `cmdline` and `cgroup`.
pub fn parse_event(text: &str, event: &mut Event) -> Result<usize> {
    if text.len() <= SHORT_BYTES {
        return parse_first(text, event);
    }
    let extent = Extent::of(text);
    let text = &text[..extent.bytes];
    if extent.fits(&MAX_WITHOUT_VICTIMS) {
        return parse_first(text, event);
    }
    let (head, list) = text.split_once(r#""victims":"#).ok_or_else(too_large)?;
    let (victims, tail) = parse_victims(list)?;
    if head.len() + tail.len() > MAX_WITHOUT_VICTIMS.bytes {
        return Err(too_large());
    }
    let rest = format!(r#"{head}"victims":[]{tail}"#);
    if !Extent::of(&rest).fits(&MAX_WITHOUT_VICTIMS) {
        return Err(too_large());
    }
    parse_first(&rest, event)?;
    match &mut event.body {
        Body::Kill(kill) => kill.victims = victims,
        Body::Warning(warning) => warning.victims = victims,
        Body::Signal(signal) => signal.victims = victims,
        _ => {}
    }
    Ok(text.len())
}

/// The victims of the array that `text` starts with, and what follows it.
fn parse_victims(text: &str) -> Result<(Vec<Process>, &str)> {
    let mut rest = text.trim_start().strip_prefix('[').ok_or_else(too_large)?;
    let mut victims = Vec::new();
    loop {
        rest = rest.trim_start_matches([',', ' ']);
        if let Some(tail) = rest.strip_prefix(']') {
            return Ok((victims, tail));
        }
        let extent = Extent::of(rest);
        if victims.len() == MAX_VICTIMS || !extent.fits(&MAX_VICTIM) {
            return Err(too_large());
        }
        let mut victim: Process = serde_json::from_str(&rest[..extent.bytes])?;
        if victims.len() >= DETAILED_VICTIMS {
            (victim.cmdline, victim.cgroup) = (None, None);
        }
        victims.push(victim);
        rest = &rest[extent.bytes..];
    }
}

fn parse_first(text: &str, event: &mut Event) -> Result<usize> {
    if let Some(length) = event.refill_from(text) {
        return Ok(length);
    }
    let mut stream = Deserializer::from_str(text).into_iter();
    *event = stream
        .next()
        .unwrap_or_else(|| Err(Error::custom("it is empty")))?;
    Ok(stream.byte_offset())
}

pub fn too_large() -> Error {
    Error::custom(TOO_LARGE)
}

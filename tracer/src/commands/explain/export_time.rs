//! The time of an exported entry, as a stamp that a log could have had.

use std::sync::Once;

use jiff::Timestamp;
use jiff::civil::{Date, Time};
use jiff::fmt::strtime::BrokenDownTime;

use crate::format::Harmless;

/// As spreadsheets and Kibana write them. A date counts only if all that fit it agree.
const DATE_FORMS: [&str; 7] = [
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%d-%m-%Y",
    "%m-%d-%Y",
    "%d.%m.%Y",
    "%d %b %Y",
    "%b %d, %Y",
];

pub fn as_stamp(text: &str) -> String {
    if let Some(time) = since_epoch(text) {
        return time.to_string();
    }
    match text.bytes().take_while(u8::is_ascii_digit).count() {
        ..=2 => with_year_first(text).unwrap_or_else(|| text.into()),
        // A spreadsheet's count of days, or seconds since something.
        5 => {
            warn_of(text);
            text.into()
        }
        _ => text.into(),
    }
}

/// Seconds, milliseconds, microseconds or nanoseconds, which differ in their number of digits.
fn since_epoch(text: &str) -> Option<Timestamp> {
    let missing = [19, 16, 13, 10]
        .into_iter()
        .zip(0..)
        .find(|&(digits, _)| digits == text.len())?
        .1;
    Timestamp::from_nanosecond(text.parse::<i128>().ok()? * 1000i128.pow(missing)).ok()
}

fn with_year_first(text: &str) -> Option<String> {
    let mut readings = DATE_FORMS
        .into_iter()
        .filter_map(|form| read_date(text, form));
    let (date, rest) = readings.next()?;
    let time = rest.trim_start_matches([' ', ',', '@', 'T']);
    // A year of two digits could as well be the day.
    if date.year() < 100 || readings.any(|(other, _)| other != date) {
        warn_of(text);
        // In brackets, as from `dmesg -T`, a date that can't be read is kept as words.
        return Some(format!("[{} {time}]", &text[..text.len() - rest.len()]));
    }
    Some(match BrokenDownTime::parse_prefix("%I:%M:%S%.f %p", time) {
        Ok((clock, len)) => {
            let clock: Time = clock.to_time().ok()?;
            format!("{date} {clock}{}", time.get(len..)?)
        }
        Err(_) => format!("{date} {time}"),
    })
}

/// Also returns what follows the date.
fn read_date<'a>(text: &'a str, form: &str) -> Option<(Date, &'a str)> {
    let (parts, len) = BrokenDownTime::parse_prefix(form, text).ok()?;
    Some((parts.to_date().ok()?, text.get(len..)?))
}

fn warn_of(text: &str) {
    static WARNED: Once = Once::new();
    WARNED.call_once(|| {
        log::warn!(
            "the date of \"{}\" is ambiguous, so such entries get no `time`; export them as 2026-03-14T09:30:00Z",
            Harmless(&text[..text.floor_char_boundary(40)])
        );
    });
}

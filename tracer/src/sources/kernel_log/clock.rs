//! Wall-clock times as logs write them, which is often without a year or a zone.

use jiff::civil::{Date, Time};
use jiff::tz::{Offset, TimeZone};
use jiff::{SignedDuration, Timestamp};

use super::cursor::Cursor;

const MONTHS: [&str; 12] = [
    "Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec",
];
const LEAP_YEAR: i16 = 2000;

/// What the reader knows and a log may leave out.
#[derive(Debug, Clone, Default)]
pub struct Calendar {
    pub zone: Option<TimeZone>,
    pub year: Option<i16>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Clock {
    /// As the log has it.
    pub text: String,
    year: Option<i16>,
    /// `None` when the month is in a language other than English.
    month_and_day: Option<(i8, i8)>,
    time: Time,
    offset: Option<Offset>,
}

impl Clock {
    pub fn read(cursor: &mut Cursor) -> Option<Self> {
        let start = cursor.0;
        let mut clock = (cursor.attempt(Self::iso))
            .or_else(|| cursor.attempt(Self::syslog))
            .or_else(|| cursor.attempt(Self::unix))?;
        clock.text = start[..start.len() - cursor.0.len()].trim().into();
        Some(clock)
    }

    /// What `dmesg -T` puts in brackets, in any language.
    pub fn ctime(text: &str) -> Option<Self> {
        let mut words = text.split_whitespace();
        let time = words.find_map(|word| time_of_day(&mut Cursor(word)))?;
        let mut cursor = Cursor(text);
        let month_and_day = cursor.attempt(month_and_day).or_else(|| {
            cursor.word()?;
            month_and_day(&mut cursor)
        });
        Some(Self {
            text: text.trim().into(),
            year: words.next().and_then(|word| word.parse().ok()),
            month_and_day,
            time,
            offset: None,
        })
    }

    pub fn exact(timestamp: Timestamp) -> Self {
        let utc = Offset::UTC.to_datetime(timestamp);
        Self {
            text: String::new(),
            year: Some(utc.year()),
            month_and_day: Some((utc.month(), utc.day())),
            time: utc.time(),
            offset: Some(Offset::UTC),
        }
    }

    fn iso(cursor: &mut Cursor) -> Option<Self> {
        let year = cursor
            .digits()
            .filter(|digits| digits.len() == 4)?
            .parse()
            .ok();
        let mut next = || (cursor.skip("-") || cursor.skip("/")).then(|| cursor.number())?;
        let month_and_day = Some((next()?, next()?));
        cursor.skip("T");
        Some(Self {
            text: String::new(),
            year,
            month_and_day,
            time: time_of_day(cursor)?,
            offset: cursor.attempt(offset),
        })
    }

    fn syslog(cursor: &mut Cursor) -> Option<Self> {
        let month_and_day = Some(month_and_day(cursor)?);
        Some(Self {
            text: String::new(),
            month_and_day,
            time: time_of_day(cursor)?,
            year: cursor
                .attempt(|cursor| cursor.word().filter(|word| word.len() == 4)?.parse().ok()),
            offset: None,
        })
    }

    fn unix(cursor: &mut Cursor) -> Option<Self> {
        let seconds = cursor
            .digits()
            .filter(|digits| digits.len() == 10)?
            .parse()
            .ok()?;
        let nanoseconds = cursor.attempt(fraction)?;
        Timestamp::new(seconds, nanoseconds).ok().map(Self::exact)
    }

    /// `None` unless the log and the calendar together leave one answer.
    pub fn timestamp(&self, calendar: &Calendar) -> Option<Timestamp> {
        let (month, day) = self.month_and_day?;
        let date = Date::new(self.year.or(calendar.year)?, month, day).ok()?;
        let civil = date.to_datetime(self.time);
        match self.offset {
            Some(offset) => offset.to_timestamp(civil).ok(),
            None => (calendar.zone.as_ref()?.to_ambiguous_timestamp(civil))
                .unambiguous()
                .ok(),
        }
    }

    pub fn is_precise(&self) -> bool {
        self.time.subsec_nanosecond() != 0
    }

    /// How long after `other` it is, for two times in one log.
    pub fn since(&self, other: &Self) -> SignedDuration {
        let civil = |clock: &Self| {
            let (month, day) = clock.month_and_day?;
            let date = Date::new(clock.year.unwrap_or(LEAP_YEAR), month, day).ok()?;
            Some(date.to_datetime(clock.time))
        };
        match (civil(self), civil(other)) {
            (Some(one), Some(other)) => one.duration_since(other),
            _ => self.time.duration_since(other.time),
        }
    }
}

fn month_and_day(cursor: &mut Cursor) -> Option<(i8, i8)> {
    let name = cursor.run(|c| c.is_ascii_alphabetic())?;
    let (month, _) = (1..).zip(MONTHS).find(|(_, month)| *month == name)?;
    Some((month, cursor.number()?))
}

fn time_of_day(cursor: &mut Cursor) -> Option<Time> {
    let hour = cursor.number()?;
    let mut next = || cursor.take(":").and_then(|()| cursor.number());
    let (minute, second) = (next()?, next()?);
    Time::new(hour, minute, second, cursor.attempt(fraction).unwrap_or(0)).ok()
}

/// `.25` or `,25`, in nanoseconds.
pub fn fraction(cursor: &mut Cursor) -> Option<i32> {
    cursor.0 = cursor.0.strip_prefix(['.', ','])?;
    let digits = cursor.digits()?.bytes().chain([b'0'; 9]).take(9);
    Some(digits.fold(0, |sum, digit| sum * 10 + i32::from(digit - b'0')))
}

fn offset(cursor: &mut Cursor) -> Option<Offset> {
    if cursor.0.starts_with('Z') && cursor.skip("Z") || cursor.skip("UTC") || cursor.skip("GMT") {
        return Some(Offset::UTC);
    }
    let sign = match cursor.run(|c| c == '+' || c == '-')? {
        "+" => 1,
        "-" => -1,
        _ => return None,
    };
    let digits = cursor.digits()?;
    let (hours, minutes) = match digits.len() {
        4 => digits.split_at(2),
        2 if cursor.skip(":") => (digits, cursor.digits().filter(|digits| digits.len() == 2)?),
        2 => (digits, "0"),
        _ => return None,
    };
    let minutes = hours.parse::<i32>().ok()? * 60 + minutes.parse::<i32>().ok()?;
    Offset::from_seconds(sign * minutes * 60).ok()
}

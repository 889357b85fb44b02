//! A point in time, as people type one.

use jiff::civil::{DateTime, Time};
use jiff::tz::TimeZone;
use jiff::{Timestamp, Zoned};

use crate::format::parse_duration;

pub fn parse_moment(text: &str) -> Result<Timestamp, String> {
    moment(text.trim(), &Zoned::now()).ok_or_else(|| {
        "a time is an age such as 2h or 7d, 22:51, `today`, `yesterday`, or a date such as 2026-03-14, \
         `2026-03-14 09:30` or 2026-03-14T09:30:00Z"
            .into()
    })
}

fn moment(text: &str, now: &Zoned) -> Option<Timestamp> {
    let local = |civil: DateTime| Some(now.time_zone().to_zoned(civil).ok()?.timestamp());
    match text {
        "now" => Some(now.timestamp()),
        "today" => local(now.date().into()),
        "yesterday" => local(now.date().yesterday().ok()?.into()),
        _ => (text.parse().ok())
            .or_else(|| format!("{}Z", text.strip_suffix(" UTC")?).parse().ok())
            .or_else(|| local(text.parse().ok()?))
            .or_else(|| last_time_of_day(text, now))
            .or_else(|| {
                let age = text
                    .strip_suffix("ago")
                    .or(text.strip_prefix('-'))
                    .unwrap_or(text);
                now.timestamp().checked_sub(parse_duration(age).ok()?).ok()
            }),
    }
}

/// `22:51` or `9:05:30 UTC`: the last time that a clock showed it.
fn last_time_of_day(text: &str, now: &Zoned) -> Option<Timestamp> {
    let (text, now) = match text.strip_suffix(" UTC") {
        Some(text) => (text, now.with_time_zone(TimeZone::UTC)),
        None => (text, now.clone()),
    };
    let mut formats = ["%H:%M", "%H:%M:%S"].into_iter();
    let time = formats.find_map(|format| Time::strptime(format, text).ok())?;
    let day = if time <= now.time() {
        now.date()
    } else {
        now.date().yesterday().ok()?
    };
    now.time_zone().to_timestamp(day.to_datetime(time)).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_read_as_people_type_them() {
        let now = "2026-03-15T12:00+02:00[+02:00]".parse().unwrap();
        let midnight = "2026-03-13T22:00Z".parse().ok();
        for text in [
            "36h",
            "-36h",
            "1 day 12 hours ago",
            "yesterday",
            "2026-03-14",
            "2026-03-14 00:00",
            "2026-03-13T22:00:00Z",
            "2026-03-13 22:00:00 UTC",
            "2026-03-13T17:00-05:00",
        ] {
            assert_eq!(moment(text, &now), midnight, "{text}");
        }
        for (text, meant) in [
            ("9:05", "2026-03-15T07:05Z"),
            ("22:51", "2026-03-14T20:51Z"),
            ("11:00:30 UTC", "2026-03-14T11:00:30Z"),
        ] {
            assert_eq!(moment(text, &now), meant.parse().ok(), "{text}");
        }
        for text in ["", "14", "25:00", "03/04/2026", "2026-13-01"] {
            assert_eq!(moment(text, &now), None, "{text}");
        }
    }
}

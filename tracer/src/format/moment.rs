//! A point in time, as people type one.

use jiff::civil::DateTime;
use jiff::{Timestamp, Zoned};

use crate::format::parse_duration;

pub fn parse_moment(text: &str) -> Result<Timestamp, String> {
    moment(text.trim(), &Zoned::now()).ok_or_else(|| {
        "a time is an age such as 2h or 7d, `today`, `yesterday`, or a date such as 2026-03-14, \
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
            .or_else(|| {
                let age = text
                    .strip_suffix("ago")
                    .or(text.strip_prefix('-'))
                    .unwrap_or(text);
                now.timestamp().checked_sub(parse_duration(age).ok()?).ok()
            }),
    }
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
        for text in ["", "14", "03/04/2026", "2026-13-01"] {
            assert_eq!(moment(text, &now), None, "{text}");
        }
    }
}

use std::time::Duration;

/// A duration in its one most telling unit: `40 ms`, `2.5 s`, `14 min`, `3.2 h`, `4 days`.
pub fn span(duration: Duration) -> String {
    let seconds = duration.as_secs_f64();
    let hours = seconds / 3600.0;
    match seconds {
        ..1.0 => format!("{} ms", duration.as_millis()),
        ..9.95 => format!("{seconds:.1} s"),
        ..119.5 => format!("{seconds:.0} s"),
        ..7170.0 => format!("{:.0} min", seconds / 60.0),
        _ if hours < 9.95 => format!("{hours:.1} h"),
        _ if hours < 47.5 => format!("{hours:.0} h"),
        _ => format!("{:.0} days", hours / 24.0),
    }
}

/// As events give a duration.
pub fn millis(duration: Duration) -> u64 {
    duration.as_millis().try_into().unwrap_or(u64::MAX)
}

/// Reads `90s`, `10m`, `1h30m` or `7 days`. A day is 24 hours.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let days_are_24_hours = jiff::SpanRelativeTo::days_are_24_hours();
    text.trim()
        .parse::<jiff::Span>()
        .and_then(|span| span.to_duration(days_are_24_hours))
        .and_then(Duration::try_from)
        .map_err(|_| "a duration is a number and a unit, such as 90s, 10m, 2h or 7d".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_show_one_unit() {
        let shown = [0.04, 2.5, 90.0, 840.0, 11520.0, 345_600.0];
        assert_eq!(
            shown.map(|seconds| span(Duration::from_secs_f64(seconds))),
            ["40 ms", "2.5 s", "90 s", "14 min", "3.2 h", "4 days"]
        );
    }

    #[test]
    fn durations_read_as_people_type_them() {
        for text in ["36h", "1d12h", "1 day 12 hours", "2160m", "2160 min"] {
            assert_eq!(parse_duration(text), Ok(Duration::from_hours(36)), "{text}");
        }
        for text in ["", "10", "-1h", "1 month"] {
            assert!(parse_duration(text).is_err(), "{text}");
        }
    }
}

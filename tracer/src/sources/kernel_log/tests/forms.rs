//! However a log was saved or pasted, it says the same.

use jiff::tz::TimeZone;
use serde_json::json;

use super::*;

/// `form` takes each line's seconds, microseconds and message.
fn rewrite(log: &str, form: impl Fn(u64, u64, &str) -> String) -> String {
    let (mut seconds, mut micros) = (0, 0);
    let lines = log.lines().map(|line| {
        let stamped = line
            .strip_prefix('[')
            .and_then(|rest| rest.split_once("] "));
        if let Some((whole, fraction)) = stamped.and_then(|parts| parts.0.trim().split_once('.')) {
            (seconds, micros) = (whole.parse().unwrap(), fraction.parse().unwrap());
        }
        form(seconds, micros, stamped.map_or(line, |parts| parts.1)) + "\n"
    });
    lines.collect()
}

fn clock(seconds: u64) -> String {
    format!(
        "{:02}:{:02}:{:02}",
        9 + seconds / 3600,
        seconds / 60 % 60,
        seconds % 60
    )
}

fn timeless(mut kills: Vec<Incident>) -> Vec<Incident> {
    for kill in &mut kills {
        (kill.origin, kill.uptime) = (Origin::default(), None);
    }
    kills
}

#[test]
fn every_prefix_reads_alike() {
    let forms: &[fn(u64, u64, &str) -> String] = &[
        |_, _, text| text.into(),
        |_, _, text| format!("rack 4, console 2 | {text}"),
        |s, us, text| format!("<4>[{s:5}.{us:06}][ T{s}] {text}"),
        |s, us, text| format!("kern  :warn  : [{s:5}.{us:06} <    0.000010>] {text}"),
        |s, us, text| format!("\x1b[32m[{s:5}.{us:06}] \x1b[0m{text}\r"),
        |s, us, text| format!(">\u{a0}[{s:5}.{us:06}] {}", text.replace(' ', "\u{a0}")),
        |s, us, text| format!("[{s:5}.{us:06}] n1 kernel: {text}"),
        |_, _, text| format!("[  +0.000010] {text}"),
        |s, _, text| format!("[Sat Mar 14 {} 2026] {text}", clock(s)),
        |s, _, text| format!("[Sa Mär 14 {} 2026] {text}", clock(s)),
        |s, us, text| format!("2026-03-14T{},{us:06}+01:00 {text}", clock(s)),
        |s, _, text| format!("Mar 14 {} n1 kernel: {text}", clock(s)),
        |s, _, text| format!("Mar 14 {} n1 kern.warn kernel: {text}\n", clock(s)),
        |s, _, text| format!("mars 14 {} n1 kernel: {text}", clock(s)),
        |s, us, text| {
            format!(
                "/var/log/syslog.1:{us}:Mar  4 {} n1 kernel: [{s}.{us:06}] {text}",
                clock(s)
            )
        },
        |s, _, text| format!("2026-03-14T{}+0100 n1 kernel: {text}", clock(s)),
        |s, _, text| format!("Sat 2026-03-14 {} CET n1 kernel: {text}", clock(s)),
        |s, us, text| format!("{}.{us:06} n1 kernel: {text}", 1_773_478_800 + s),
        |s, _, text| format!("<4>1 2026-03-14T{}Z n1 kernel - - - {text}", clock(s)),
        |s, _, text| {
            format!(
                "Mar 14 {0} n1 kernel: {text}\nMar 14 {0} n1 cron[9]: anon 1",
                clock(s)
            )
        },
        |s, us, text| {
            format!(
                "4,{us},{s}{us:06},-,caller=T9;{}",
                text.replace('(', "\\x28")
            )
        },
        |s, us, text| {
            let time = format!("{s}{us:06}");
            json!({ "MESSAGE": text, "__MONOTONIC_TIMESTAMP": time, "_TRANSPORT": "kernel" })
                .to_string()
        },
    ];
    for (name, log) in fixtures() {
        let expected = timeless(kills(&log));
        assert!(!expected.is_empty(), "{name}");
        for form in forms {
            let example = form(1, 2, "text");
            assert_eq!(
                timeless(kills(&rewrite(&log, form))),
                expected,
                "{name} as {example:?}"
            );
        }
    }
}

/// What must survive wrapping. A table's rows may not.
fn essentials(kills: &[Incident]) -> String {
    let of_kill = |kill: &Incident| {
        let victims = kill.victims.iter().map(|victim| &victim.facts);
        let victims: Vec<_> = victims
            .map(|facts| (facts.tid, facts.anon_rss_bytes, &facts.cgroup))
            .collect();
        let scope = &kill.scope;
        let limit = scope.limit_bytes.filter(|_| scope.cgroup.is_some());
        format!(
            "{victims:?} {:?} {:?} {limit:?}\n",
            scope.constraint, scope.cgroup
        )
    };
    kills.iter().map(of_kill).collect()
}

#[test]
fn wrapped_lines_are_mended() {
    for (name, log) in fixtures() {
        let log = rewrite(&log, |s, us, text| {
            format!("Mar 14 {} n1 kernel: [{s:5}.{us:06}] {text}", clock(s))
        });
        let expected = essentials(&kills(&log));
        for width in (60..=132).step_by(3) {
            let chunks = log.lines().flat_map(|line| line.as_bytes().chunks(width));
            let hard: Vec<_> = chunks.map(String::from_utf8_lossy).collect();
            assert_eq!(
                essentials(&kills(&hard.join("\n"))),
                expected,
                "{name} cut at {width}"
            );
            let options =
                textwrap::Options::new(width).word_splitter(textwrap::WordSplitter::NoHyphenation);
            let soft = textwrap::fill(&log, options.break_words(false));
            assert_eq!(
                essentials(&kills(&soft)),
                expected,
                "{name} filled to {width}"
            );
        }
    }
}

#[test]
fn a_message_of_many_lines_may_come_as_one() {
    let expected = kill(&fixture("written-2.6.32-global")).memory;
    let log = fixture("written-2.6.32-global").replace("\n[  900.100070]  ", "#012 ");
    assert_eq!(kill(&log).memory, expected);
    let log = "Memory cgroup stats for /a:\nanon 8#012file 6#012shmem 2\nKilled process 7 (a)";
    assert_eq!(kill(log).memory.unwrap().file_bytes, Some(4));
}

#[test]
fn a_time_is_given_only_when_it_is_certain() {
    let oslo = TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").ok();
    let known = Calendar {
        zone: oslo,
        year: Some(2026),
    };
    let unknown = Calendar::default();
    for (prefix, calendar, expected) in [
        (
            "2026-03-14T09:30:00+01:00 n1 kernel:",
            &unknown,
            "2026-03-14T08:30:00Z",
        ),
        (
            "Sat 2026-03-14 09:30:00 UTC n1 kernel:",
            &unknown,
            "2026-03-14T09:30:00Z",
        ),
        ("Mar 14 09:30:00 n1 kernel:", &unknown, "Mar 14 09:30:00"),
        ("Mar 14 09:30:00 n1 kernel:", &known, "2026-03-14T08:30:00Z"),
        (
            "[Fri Mar 14 09:30:00 2025]",
            &unknown,
            "Fri Mar 14 09:30:00 2025",
        ),
        ("[Fri Mar 14 09:30:00 2025]", &known, "2025-03-14T08:30:00Z"),
        ("Oct 25 02:30:00 n1 kernel:", &known, "Oct 25 02:30:00"),
        ("[   12.500000]", &known, "12.500 s after boot"),
    ] {
        let log = format!("{prefix} Out of memory: Killed process 7 (a)");
        let origin = kills_among(findings_with(&log, &Scanner::new(calendar.clone())))
            .remove(0)
            .origin;
        let said: Vec<_> = origin
            .time
            .map(|time| time.to_string())
            .into_iter()
            .chain(origin.log_time)
            .collect();
        assert_eq!(said, [expected]);
    }
}

#[test]
fn reports_are_found_at_any_place_in_a_long_log() {
    let log = fixture("written-3.10-child");
    let noise = "[ 1.000000] eth0: link is up\n";
    for lines in (4450..4560).step_by(7) {
        let padded = format!("{0}{log}{0}", noise.repeat(lines));
        assert_eq!(kills(&padded), kills(&log), "after {lines} lines");
    }
}

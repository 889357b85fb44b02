//! What the stamps of a log's lines say: when each was logged, and whether the newest is first.

use std::cmp::Ordering;

use super::clock::Calendar;
use super::cursor::Cursor;
use super::line::Line;
use super::record::Record;
use super::stamp::Stamp;
use crate::event::Origin;

/// So many lines are compared.
const SAMPLES: usize = 64;

/// Only a stamp that starts a line: further on, a time may be anything's.
fn leading_stamp(line: &str) -> Option<Stamp> {
    if line.starts_with("{\"") {
        return Record::from_journal(line).map(|record| record.stamp);
    }
    if line.starts_with(' ') {
        return None;
    }
    // journalctl's short-full has the day of the week first.
    let after_weekday = line.get(3..).filter(|rest| rest.starts_with(" 20"));
    let mut stamps = [line]
        .into_iter()
        .chain(after_weekday)
        .map(Stamp::read_leading);
    stamps.find(Stamp::has_time)
}

/// When and where a program other than the kernel logged a line.
pub fn origin_of(line: &str, calendar: &Calendar) -> Origin {
    let Some(mut stamp) = leading_stamp(line) else {
        return Origin::default();
    };
    // A program's own count of seconds is not the time since boot.
    stamp.uptime = None;
    // In syslog, the host is followed by `program[pid]:`. In other logs that place has anything.
    stamp.host = stamp.host.filter(|host| {
        let tag = Cursor::after(line, &format!(" {host} ")).and_then(|mut rest| rest.word());
        host.contains(|c: char| c.is_ascii_lowercase())
            && tag.is_some_and(|tag| tag.ends_with("]:") || tag == "kernel:")
    });
    stamp.origin(calendar)
}

/// Turns round a log that has its newest lines first, as `journalctl -r` and log servers do.
pub fn oldest_first(text: String) -> String {
    let lines: Vec<_> = text.split_inclusive('\n').collect();
    if by_reports(&lines).then_with(|| by_times(&lines)) != Ordering::Greater {
        return text;
    }
    // The further lines of a message stay below its first.
    let has_stamps = lines.iter().any(|line| leading_stamp(line).is_some());
    let goes_on = |line: &str| line.starts_with(' ') || has_stamps && leading_stamp(line).is_none();
    let entries = lines.chunk_by(|_, next| goes_on(next));
    entries.rev().flatten().copied().collect()
}

/// The kernel names its choice before it names its victim. `Greater` if more are the other way.
fn by_reports(lines: &[&str]) -> Ordering {
    let chosen = |line: &str| match Line::read(line)?.1 {
        Line::Chosen(chosen) => Some(chosen.task?.pid),
        Line::Condemned(death) => Some(death.pid),
        _ => None,
    };
    let follows = |first: &str, second: &str| match Line::read(second) {
        Some((_, Line::Killed(death))) => chosen(first) == Some(death.pid),
        _ => false,
    };
    let finder = memchr::memmem::Finder::new("Killed process");
    let kills = (0..lines.len()).filter(|&index| finder.find(lines[index].as_bytes()).is_some());
    let (mut forward, mut backward) = (0, 0);
    for index in kills.take(SAMPLES) {
        forward += usize::from(index > 0 && follows(lines[index - 1], lines[index]));
        backward += usize::from(
            lines
                .get(index + 1)
                .is_some_and(|next| follows(next, lines[index])),
        );
    }
    backward.cmp(&forward)
}

/// `Greater` if nearly every step is back in time. One such step may be a reboot, or another file.
fn by_times(lines: &[&str]) -> Ordering {
    let samples = lines.iter().step_by(lines.len() / SAMPLES + 1);
    let stamps: Vec<_> = samples.filter_map(|line| leading_stamp(line)).collect();
    let steps = |order| {
        stamps
            .windows(2)
            .filter(|pair| pair[0].order(&pair[1]) == Some(order))
            .count()
    };
    steps(Ordering::Greater).cmp(&(4 * steps(Ordering::Less) + 1))
}

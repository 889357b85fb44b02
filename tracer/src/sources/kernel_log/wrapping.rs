//! Mends the lines that a terminal, a mail program or a poster has wrapped.

use super::COMM_LEN;
use super::line::{Chosen, Line};
use super::memory::statistic;
use super::record::Record;
use super::stamp::Stamp;

/// No line of a report is longer, so nothing is added to one that is.
const MAX_JOINED: usize = 16 << 10;
/// No window is narrower, so a shorter line has ended by itself.
const MIN_WIDTH: usize = 30;

/// The phrases that lose their meaning if a space is dropped at a break.
const PHRASES: &[&str] = &[
    "invoked oom-killer",
    "Memory cgroup out of memory",
    "Memory cgroup stats for",
    "Out of memory and no killable",
    "page allocation failure",
    "Killed process",
    "Kill process",
    "kill process",
    "reaped process",
    "oom_reaper: reaped",
    "cpuset=/ mems_allowed",
    "memory: Kill",
    "memory: usage",
    "swap: usage",
    "kmem: usage",
    "Task in /",
    "Tasks in /",
    "killed as a result of limit of",
    "are going to be killed",
    "uid tgid total_vm rss rss_anon rss_file rss_shmem pgtables_bytes swapents oom_score_adj name",
    "rss pgtables_bytes",
    "rss nr_ptes swapents",
];

/// Holds a line until the next shows whether it was whole.
#[derive(Debug, Default)]
pub struct Unwrapper {
    held: String,
    has_prefix: bool,
    /// Of the last piece.
    width: usize,
}

impl Unwrapper {
    /// Returns the line before `piece`, unless `piece` is more of it.
    pub fn push(&mut self, piece: &str) -> Option<String> {
        let line = Line::read(piece);
        let prefix = line.as_ref().map_or(piece, |(prefix, _)| prefix);
        let (_, rest) = Stamp::read(prefix);
        let has_prefix = rest.len() < prefix.len()
            || Record::from_kmsg(piece).is_some()
            || starts_with_time(piece);
        let is_more = !has_prefix
            && match line {
                None => self.is_continued_by(piece),
                Some(_) => self.starts_line_with(piece),
            };
        self.width = piece.len();
        if is_more {
            self.held = self.joined(piece);
            return None;
        }
        self.has_prefix = has_prefix;
        Some(std::mem::replace(&mut self.held, piece.into()))
    }

    pub fn finish(&mut self) -> String {
        std::mem::take(self).held
    }

    fn joined(&self, piece: &str) -> String {
        let space = if is_break_between_words(&self.held, piece) {
            " "
        } else {
            ""
        };
        [&self.held, space, piece].concat()
    }

    /// The end of a kill line reads as a line by itself, but has neither stamp nor cause.
    fn starts_line_with(&self, piece: &str) -> bool {
        self.has_prefix
            && self.held.len() < MAX_JOINED
            && Line::read(&self.held).is_none()
            && matches!(Line::read(&self.joined(piece)), Some((prefix, Line::Killed(_) | Line::Condemned(_))) if prefix.len() < self.held.len())
    }

    fn is_continued_by(&self, piece: &str) -> bool {
        if self.width < MIN_WIDTH
            || self.held.len() + piece.len() > MAX_JOINED
            || !piece.contains(char::is_alphanumeric)
        {
            return false;
        }
        let is_digits = piece.trim_end().bytes().all(|byte| byte.is_ascii_digit());
        match Line::read(&self.held) {
            Some((_, Line::Row(row))) => {
                let name = row.name();
                name.is_empty() || self.has_prefix && name.len() + piece.len() <= COMM_LEN
            }
            Some((_, Line::MemInfo)) => false,
            // These have reached their last figure, so only more of that can follow.
            Some((_, Line::Killed(death))) if death.oom_score_adj.is_some() => is_digits,
            Some((
                _,
                Line::Chosen(Chosen {
                    task: Some(task), ..
                }),
            )) if task.uid.is_some() => is_digits,
            Some((_, Line::StatsFor { .. })) => statistic(piece).is_none(),
            Some((_, Line::TaskIn { .. })) => !piece.trim_end().contains(' '),
            Some(_) => true,
            None if Line::begins_in(&self.held) => true,
            None => self.has_prefix && (is_digits || statistic(&self.held).is_none()),
        }
    }
}

/// A stamp in a form that is not known still has a time of day. No line of a report has one.
fn starts_with_time(piece: &str) -> bool {
    const LONGEST_DATE: usize = 24;
    let mut windows = piece.as_bytes().windows("0:00:00".len()).take(LONGEST_DATE);
    windows.any(|window| {
        let [hour, b':', tens, minute, b':', more_tens, second] = *window else {
            return false;
        };
        [hour, tens, minute, more_tens, second]
            .iter()
            .all(u8::is_ascii_digit)
    })
}

/// A terminal breaks anywhere and drops nothing. Others break at a space, and drop it.
fn is_break_between_words(before: &str, after: &str) -> bool {
    let starts_a_figure = after.split_once(':').is_some_and(|(key, _)| {
        key.starts_with(char::is_alphabetic) && !key.contains([' ', ',', '='])
    });
    let ends_a_figure = before.ends_with("KB")
        || (before.rsplit_once(':')).is_some_and(|(_, value)| value.parse::<u64>().is_ok());
    let mut pairs = PHRASES
        .iter()
        .flat_map(|phrase| phrase.split(' ').zip(phrase.split(' ').skip(1)));
    ends_a_figure && starts_a_figure
        || pairs.any(|(left, right)| before.ends_with(left) && after.starts_with(right))
}

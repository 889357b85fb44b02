//! Reads a line from left to right. Spaces between tokens are optional, since pasting adds and
//! drops them.

use std::str::FromStr;

#[derive(Debug, Clone, Copy)]
pub struct Cursor<'a>(pub &'a str);

impl<'a> Cursor<'a> {
    /// The text after the first `key`.
    pub fn after(text: &'a str, key: &str) -> Option<Self> {
        text.split_once(key).map(|(_, rest)| Self(rest))
    }

    pub fn rest(self) -> &'a str {
        self.0.trim()
    }

    pub fn take(&mut self, token: &str) -> Option<()> {
        self.0 = self.0.trim_start().strip_prefix(token)?;
        Some(())
    }

    pub fn skip(&mut self, token: &str) -> bool {
        self.take(token).is_some()
    }

    /// One or more characters of a kind.
    pub fn run(&mut self, is_wanted: impl Fn(char) -> bool) -> Option<&'a str> {
        let text = self.0.trim_start();
        let (run, rest) = text.split_at(text.find(|c| !is_wanted(c)).unwrap_or(text.len()));
        (!run.is_empty()).then(|| {
            self.0 = rest;
            run
        })
    }

    pub fn digits(&mut self) -> Option<&'a str> {
        self.run(|c| c.is_ascii_digit())
    }

    pub fn word(&mut self) -> Option<&'a str> {
        self.run(|c| !c.is_whitespace())
    }

    pub fn number<T: FromStr>(&mut self) -> Option<T> {
        self.digits()?.parse().ok()
    }

    pub fn signed(&mut self) -> Option<i64> {
        self.attempt(|cursor| {
            let sign = if cursor.skip("-") { -1 } else { 1 };
            Some(sign * cursor.number::<i64>()?)
        })
    }

    /// `123kB`, in bytes. The unit proves that the number was not cut short.
    pub fn kibibytes(&mut self) -> Option<u64> {
        let number: u64 = self.number()?;
        (self.skip("kB") || self.skip("KB")).then(|| number.saturating_mul(1024))
    }

    /// Moves on only if `read` succeeds.
    pub fn attempt<T>(&mut self, read: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let mut ahead = *self;
        let value = read(&mut ahead)?;
        *self = ahead;
        Some(value)
    }
}

/// The size after `key`, as in `anon-rss:123kB`.
pub fn size_after(text: &str, key: &str) -> Option<u64> {
    Cursor::after(text, key)?.kibibytes()
}

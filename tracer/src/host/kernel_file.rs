//! The small text files of /proc, sysfs and cgroupfs.

use std::fs::File;
use std::io::Read;
use std::path::Path;

/// Up to `max` bytes of a kernel file. Such a file can vanish at any moment, which is no error.
pub fn read_bytes(path: &Path, max: usize) -> Option<Vec<u8>> {
    let mut bytes = Vec::with_capacity(max.min(4096));
    File::open(path)
        .ok()?
        .take(max as u64)
        .read_to_end(&mut bytes)
        .ok()?;
    Some(bytes)
}

pub fn read(path: &Path) -> Option<String> {
    const MAX_BYTES: usize = 4 << 20;
    let text = String::from_utf8(read_bytes(path, MAX_BYTES)?);
    Some(text.unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned()))
}

/// Lines of `key value` or `Key: value kB`.
#[derive(Clone, Copy)]
pub struct Table<'a>(pub &'a str);

impl<'a> Table<'a> {
    /// What follows `key` on its line.
    pub fn row(self, key: &str) -> Option<&'a str> {
        self.0
            .lines()
            .find_map(|line| line.strip_prefix(key)?.strip_prefix([' ', ':']))
    }

    pub fn first(self) -> Option<u64> {
        self.0.split_whitespace().next()?.parse().ok()
    }

    pub fn first_kib(self) -> Option<u64> {
        self.first()?.checked_mul(1024)
    }

    pub fn number(self, key: &str) -> Option<u64> {
        Self(self.row(key)?).first()
    }

    pub fn kib(self, key: &str) -> Option<u64> {
        Self(self.row(key)?).first_kib()
    }
}

/// The sum of what is known, if any of it is.
pub fn sum_known<const N: usize>(parts: [Option<u64>; N]) -> Option<u64> {
    parts.into_iter().flatten().reduce(u64::saturating_add)
}

//! The small text files of /proc, sysfs and cgroupfs.

use std::fs::File;
use std::io::Read;
use std::path::Path;

/// The text of a kernel file. Such a file can vanish at any moment, which is no error.
pub fn read(path: &Path) -> Option<String> {
    const MAX_BYTES: u64 = 4 << 20;
    let mut bytes = Vec::with_capacity(4096);
    let mut file = File::open(path).ok()?.take(MAX_BYTES);
    file.read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

/// Lines of `key value` or `Key: value kB`.
#[derive(Clone, Copy)]
pub struct KeyValues<'a>(pub &'a str);

impl<'a> KeyValues<'a> {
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
pub fn sum_known(parts: impl IntoIterator<Item = Option<u64>>) -> Option<u64> {
    parts.into_iter().flatten().reduce(u64::saturating_add)
}

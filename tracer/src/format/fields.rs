//! Values in the middle of another program's message.

use super::parse_size;

/// The text from the end of `key` to the first of `ends`, or to the end.
pub fn field<'a>(text: &'a str, key: &str, ends: &[char]) -> Option<&'a str> {
    const MAX_FIELD: usize = 256;
    let value = text.split_once(key)?.1.split(ends).next()?.trim();
    (1..=MAX_FIELD).contains(&value.len()).then_some(value)
}

/// The size that `text` starts with, as in `1.14GB used` or `20.00 MiB`.
pub fn leading_size(text: &str) -> Option<u64> {
    parse_size(&text[..=text.find('B')?]).ok()
}

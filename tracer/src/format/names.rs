use std::borrow::Cow;
use std::fmt::{self, Write};

/// Text from an untrusted process. What could move the cursor, start a line or reorder its
/// neighbours is shown as an escape.
#[derive(Debug, Clone, Copy)]
pub struct Harmless<'a>(pub &'a str);

impl Harmless<'_> {
    pub fn must_escape(c: char) -> bool {
        c.is_control()
            || matches!(c, '\u{61c}' | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    }
}

impl fmt::Display for Harmless<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|c| match c {
            '\n' | '\r' | '\t' => write!(f, "{}", c.escape_default()),
            '\0'..='\x7f' if Self::must_escape(c) => write!(f, "\\x{:02x}", u32::from(c)),
            _ if Self::must_escape(c) => write!(f, "{}", c.escape_unicode()),
            _ => f.write_char(c),
        })
    }
}

/// `text` as one word of a shell command.
pub fn shell_word(text: &str) -> Cow<'_, str> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_./:=@,+%".contains(c);
    if !text.is_empty() && text.chars().all(is_plain) {
        text.into()
    } else {
        format!("'{}'", text.replace('\'', r"'\''")).into()
    }
}

/// `1 kill`, `2 kills`, `3 processes`.
pub fn count(number: impl TryInto<u64>, noun: &str) -> String {
    let number = number.try_into().unwrap_or(u64::MAX);
    let plural = match number {
        1 => "",
        _ if noun.ends_with('s') => "es",
        _ => "s",
    };
    format!("{number} {noun}{plural}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hostile_text_is_escaped() {
        let shown = Harmless("a\x1b[2J\n\u{9b}\u{202e}é").to_string();
        assert_eq!(shown, r"a\x1b[2J\n\u{9b}\u{202e}é");
    }

    #[test]
    fn shell_words_stay_one_word() {
        assert_eq!(shell_word("app@1.service"), "app@1.service");
        assert_eq!(shell_word("a'; $(b)"), r"'a'\''; $(b)'");
        assert_eq!(shell_word(""), "''");
    }
}

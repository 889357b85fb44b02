use std::fmt::Write;

use serde::Serialize;

use crate::format::Harmless;

/// One line of JSON that is also safe on a terminal: JSON itself lets DEL, C1 controls and
/// direction marks stand unescaped.
pub fn json_line(value: &impl Serialize) -> String {
    // Plain data with string keys always serializes.
    harmless_json(&serde_json::to_string(value).unwrap_or_default())
}

/// The same, from JSON text.
pub fn harmless_json(json: &str) -> String {
    let mut line = String::with_capacity(json.len() + 1);
    // A bare tab can only be spacing.
    for c in json.chars().filter(|&c| c != '\t') {
        if Harmless::must_escape(c) {
            let _ = write!(line, "\\u{:04x}", u32::from(c));
        } else {
            line.push(c);
        }
    }
    line + "\n"
}

#[cfg(test)]
mod tests {
    #[test]
    fn controls_are_escaped_and_read_back() {
        let name = "\x1b\n\x7f\u{9b}\u{202e}é";
        let line = super::json_line(&name);
        assert_eq!(line, "\"\\u001b\\n\\u007f\\u009b\\u202eé\"\n");
        assert_eq!(serde_json::from_str::<String>(&line).unwrap(), name);
    }
}

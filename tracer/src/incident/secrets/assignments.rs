//! Secrets anywhere in a text: the values of secret names in a query, a header, JSON, YAML or SQL,
//! and tokens that are known by their prefix.

use std::ops::Range;

use super::names::{is_name_char, is_secret_name, is_token, split_name};

const QUOTES: [char; 2] = ['"', '\''];

/// An object that holds a setting's name and value as two fields, in either order, as a pod's
/// environment does: `{"name": "API_TOKEN", "value": "X"}`.
#[derive(Default)]
struct Assignment {
    has_secret_name: Option<bool>,
    /// A value that came before the name.
    early_value: Option<Range<usize>>,
}

pub fn find(text: &str, secrets: &mut Vec<Range<usize>>) {
    let mut entry = Assignment::default();
    // Each value is measured once, which keeps the time linear.
    let (mut position, mut measured) = (0, 0);
    while let Some(gap) = text[position..].find(is_name_char) {
        let start = position + gap;
        if text[position.max(measured).min(start)..start].contains(['{', '}']) {
            entry = Assignment::default();
        }
        let (name, rest) = split_name(&text[start..]);
        position = start + name.len();
        if is_token(name) {
            secrets.push(start..position);
        }
        let Some(value) = Value::after(name, rest) else {
            continue;
        };
        let is_value_field = ends_with(name, "value");
        if ends_with(name, "name") || ends_with(name, "key") {
            let is_secret = is_secret_name(split_name(value.text).0);
            entry.has_secret_name = Some(is_secret);
            secrets.extend(entry.early_value.take().filter(|_| is_secret));
        }
        if is_secret_name(name)
            || name.eq_ignore_ascii_case("identified")
            || is_value_field && entry.has_secret_name == Some(true)
        {
            let secret = value.place_in(text);
            position = secret.end;
            secrets.push(secret);
        } else if is_value_field && entry.has_secret_name.is_none() && start >= measured {
            let place = value.place_in(text);
            measured = place.end;
            entry.early_value = Some(place);
        }
    }
    // An object that was cut may have had a secret name yet to come.
    let is_in_cut_object = |value: &Range<usize>| {
        text[..value.start].ends_with(QUOTES) && text.rfind('{') > text.rfind('}')
    };
    secrets.extend(entry.early_value.filter(is_in_cut_object));
}

fn ends_with(name: &str, ending: &str) -> bool {
    let start = name.len().checked_sub(ending.len());
    start.is_some_and(|start| name[start..].eq_ignore_ascii_case(ending))
}

/// The start of a value.
struct Value<'a> {
    /// From after any opening quote to the end of the text.
    text: &'a str,
    /// The opening quote, and the backslashes before it if this is JSON inside a string.
    quote: Option<(char, usize)>,
    /// A header's value has spaces: `Authorization: Basic …`.
    may_have_spaces: bool,
}

impl<'a> Value<'a> {
    /// The value that `rest` assigns to `name`, if it does.
    fn after(name: &str, rest: &'a str) -> Option<Self> {
        let unquoted = strip_quote(rest).map_or(rest, |(_, after)| after);
        // As in `user[password]=X` and `config["token"] = X`.
        let operator = unquoted.trim_start_matches(']').trim_start();
        let assigned = ["=>", ":=", "==", "=", ":"]
            .iter()
            .find_map(|sign| operator.strip_prefix(sign));
        let text = match assigned {
            Some(text) => text,
            None if !rest.starts_with(char::is_whitespace) => return None,
            None if name.starts_with('-') && !operator.starts_with("--") => rest,
            None if name.eq_ignore_ascii_case("bearer") => rest,
            // SQL has `IDENTIFIED BY 'X'` and `PASSWORD 'X'`.
            None if name.eq_ignore_ascii_case("identified") => {
                (operator.strip_prefix("BY ")).or(operator.strip_prefix("by "))?
            }
            None if name.eq_ignore_ascii_case("password") => {
                strip_quote(operator).and(Some(rest))?
            }
            None => return None,
        };
        let text = text.trim_start();
        let (quote, inside) = strip_quote(text).unzip();
        Some(Self {
            text: inside.unwrap_or(text),
            quote,
            may_have_spaces: operator.starts_with(':')
                && (operator.starts_with(": ") || ends_with(name, "authorization")),
        })
    }

    /// A value without an end takes the rest of the text.
    fn place_in(&self, whole: &str) -> Range<usize> {
        let text = self.text;
        let length = match self.quote {
            Some((quote, backslashes)) => quoted_length(text, quote, backslashes),
            None if text.starts_with('{') || text.starts_with("[\"") => bracketed_length(text),
            None if self.may_have_spaces => text.find(['"', '\'', '\n']),
            None => text.find(|c: char| c.is_whitespace() || c == '&' || c == ';'),
        };
        let start = whole.len() - text.len();
        start..start + length.unwrap_or(text.len())
    }
}

/// The quote that `text` starts with, the number of backslashes before it, and the rest.
fn strip_quote(text: &str) -> Option<((char, usize), &str)> {
    let from_quote = text.trim_start_matches('\\');
    let quote = from_quote.chars().next().filter(|c| QUOTES.contains(c))?;
    Some(((quote, text.len() - from_quote.len()), &from_quote[1..]))
}

/// Each level of quoting doubles the backslashes, so their number tells the closing quote from one
/// inside the value.
fn quoted_length(text: &str, quote: char, backslashes: usize) -> Option<usize> {
    text.match_indices(quote).find_map(|(end, _)| {
        let found = end - text[..end].trim_end_matches('\\').len();
        (found % (2 * (backslashes + 1)) == backslashes).then(|| end - backslashes)
    })
}

fn bracketed_length(text: &str) -> Option<usize> {
    let (mut depth, mut is_in_string) = (0, false);
    let last = text.bytes().position(|byte| {
        match byte {
            b'"' => is_in_string = !is_in_string,
            b'{' | b'[' if !is_in_string => depth += 1,
            b'}' | b']' if !is_in_string => depth -= 1,
            _ => {}
        }
        depth == 0
    });
    last.map(|last| last + 1)
}

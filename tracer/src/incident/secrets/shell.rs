//! Splits a script into commands and words, much as a shell does. Unlike a shell, it keeps where
//! each byte of a word came from, and takes text that is cut or is no script at all.

use std::ops::Range;

/// A word without its quotes.
#[derive(Default)]
pub struct Word {
    pub text: String,
    /// Where each byte of `text` is in the script.
    offsets: Vec<usize>,
}

impl Word {
    /// Where a part of the word, which must not be empty, is in the script.
    pub fn place_in_script(&self, part: &Range<usize>) -> Range<usize> {
        self.offsets[part.start]..self.offsets[part.end - 1] + 1
    }

    fn push(&mut self, offset: usize, c: char) {
        self.text.push(c);
        self.offsets.extend(offset..offset + c.len_utf8());
    }
}

pub fn may_be_script(text: &str) -> bool {
    text.contains(|c: char| c.is_ascii_whitespace() || matches!(c, '"' | '\''))
}

pub fn split(script: &str) -> Vec<Vec<Word>> {
    let (mut commands, mut words, mut word) = (Vec::new(), Vec::new(), Word::default());
    let mut open_quote = None;
    let mut chars = script.char_indices();
    while let Some((offset, c)) = chars.next() {
        let (before, after) = (&script[..offset], chars.as_str());
        let is_escape = c == '\\'
            && match open_quote {
                None => true,
                Some('"') => after.starts_with(['"', '\\', '$', '`', '\n']),
                Some(_) => false,
            };
        let ends_command = matches!(c, ';' | '|' | '\n') || c == '&' && !before.ends_with('>');
        // In JSON or Python, a command is a list: ["mysql", "-pX"].
        let is_list_syntax = c == '[' && after.starts_with(['"', '\''])
            || matches!(c, ',' | ']') && before.ends_with(['"', '\'']);
        let ends_word = c.is_ascii_whitespace() || matches!(c, '(' | ')' | '`') || is_list_syntax;
        if is_escape {
            if let Some((offset, escaped)) = chars.next().filter(|&(_, next)| next != '\n') {
                word.push(offset, escaped);
            }
        } else if open_quote == Some(c) {
            open_quote = None;
        } else if open_quote.is_none() && matches!(c, '"' | '\'') {
            open_quote = Some(c);
        } else if open_quote.is_some() || !(ends_word || ends_command) {
            word.push(offset, c);
        } else {
            if !word.text.is_empty() {
                words.push(std::mem::take(&mut word));
            }
            if ends_command && !words.is_empty() {
                commands.push(std::mem::take(&mut words));
            }
        }
    }
    words.push(word);
    commands.push(words);
    commands
}

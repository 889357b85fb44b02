//! Masks what looks like a credential in a command line.
//!
//! A secret is known by the words before it (`arguments`), or by its own shape (`assignments` and
//! `addresses`). An argument may be a script, so the same rules apply again to its words. When in
//! doubt, too much is masked.

mod addresses;
mod arguments;
mod assignments;
mod names;
mod shell;
#[cfg(test)]
mod tests;

use std::ops::Range;

const MASK: &str = "***";
/// How deeply scripts may be quoted inside scripts. What lies deeper is masked whole.
const MAX_DEPTH: usize = 6;
/// No shorter word shows a secret by its shape, and a command line can be thousands of them.
const MIN_SHAPE_BYTES: usize = 4;

pub fn mask(arguments: &mut [String]) {
    let mut command = arguments::Command::default();
    for argument in arguments {
        let secrets = find_in_word(argument, &mut command, 0);
        if !secrets.is_empty() {
            *argument = replace(argument, secrets);
        }
    }
}

/// A text that is no command line, such as a path, with its secrets masked.
pub fn masked(text: &str) -> String {
    let mut words = [text.to_owned()];
    mask(&mut words);
    let [text] = words;
    text
}

/// For the last argument of a command line that was cut. The cut can fall between a password and
/// the at sign that gives it away.
pub fn mask_cut_end(argument: &mut String) {
    if let Some(start) = addresses::unfinished_password(argument) {
        argument.replace_range(start.., MASK);
    }
}

/// The byte ranges of the secrets in the next word of `command`. They may overlap.
fn find_in_word(word: &str, command: &mut arguments::Command, depth: usize) -> Vec<Range<usize>> {
    let mut secrets = Vec::from_iter(command.secret_in(word).map(|start| start..word.len()));
    if word.len() >= MIN_SHAPE_BYTES {
        assignments::find(word, &mut secrets);
        addresses::find(word, &mut secrets);
        if shell::may_be_script(word) {
            find_in_script(word, depth, &mut secrets);
        }
    }
    secrets.retain(|secret| !secret.is_empty());
    secrets
}

fn find_in_script(script: &str, depth: usize, secrets: &mut Vec<Range<usize>>) {
    if depth == MAX_DEPTH {
        secrets.push(0..script.len());
        return;
    }
    for words in shell::split(script) {
        let mut command = arguments::Command::default();
        for word in words {
            let found = find_in_word(&word.text, &mut command, depth + 1);
            secrets.extend(found.iter().map(|secret| word.place_in_script(secret)));
        }
    }
}

fn replace(text: &str, mut secrets: Vec<Range<usize>>) -> String {
    secrets.sort_unstable_by_key(|secret| secret.start);
    let (mut masked, mut done) = (String::new(), 0);
    for secret in secrets {
        if secret.start > done || masked.is_empty() {
            masked.push_str(&text[done..secret.start]);
            masked.push_str(MASK);
        }
        done = done.max(secret.end);
    }
    masked + &text[done..]
}

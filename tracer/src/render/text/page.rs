//! Layout and colour. All text passes through here, and is made harmless on the way.

use std::fmt::{Display, Write};

use anstyle::Style;

use super::Text;
use crate::format::Harmless;

const LABEL_WIDTH: usize = 12;
const HEADLINE_INDENT: usize = 10;
/// Holds words together while a line is wrapped.
const GLUE: char = '\u{a0}';

/// `text` as one unbreakable word.
pub fn glued(text: impl Display) -> String {
    format!("{text}").replace(' ', GLUE.encode_utf8(&mut [0; 2]))
}

/// So that no line ends between `34` and `MiB`.
fn with_units_glued(text: &str) -> String {
    const UNITS: &[&str] = &["B", "KiB", "MiB", "GiB", "TiB", "ms", "s", "min", "h"];
    let mut words = text.split(' ');
    let first = words.next().unwrap_or_default().to_owned();
    words.fold(first, |mut text, word| {
        let unit = word
            .split(|c: char| !c.is_alphabetic())
            .next()
            .unwrap_or_default();
        let follows_number = text.ends_with(|c: char| c.is_ascii_digit());
        text.push(if follows_number && UNITS.contains(&unit) {
            GLUE
        } else {
            ' '
        });
        text + word
    })
}

pub struct Page<'a> {
    options: &'a Text,
    text: String,
}

impl<'a> Page<'a> {
    pub fn new(options: &'a Text) -> Self {
        Self {
            options,
            text: String::new(),
        }
    }

    /// `14:02:11  OOM kill  text`
    pub fn headline(&mut self, time: &str, title: &str, style: Style, text: &str) {
        let time = if time.is_empty() {
            String::new()
        } else {
            format!("{}  ", Harmless(time))
        };
        let title = Harmless(title).to_string();
        let lead = format!("{time}{}  ", self.paint(&title, style));
        let lead_width = time.chars().count() + title.chars().count() + 2;
        self.wrapped(
            &lead,
            lead_width,
            HEADLINE_INDENT,
            text,
            Style::new().bold(),
        );
    }

    /// Text under a headline.
    pub fn sentence(&mut self, text: &str) {
        self.wrapped(
            &" ".repeat(HEADLINE_INDENT),
            HEADLINE_INDENT,
            HEADLINE_INDENT,
            text,
            Style::new(),
        );
    }

    pub fn paragraph(&mut self, text: &str) {
        self.wrapped("", 0, 0, text, Style::new());
    }

    /// Each of `lines` starts a line of its own, the first of them beside the label.
    pub fn row(&mut self, label: &str, lines: impl IntoIterator<Item = String>) {
        let mut label = label;
        for line in lines {
            let padded = format!(
                "  {:1$}",
                Harmless(std::mem::take(&mut label)).to_string(),
                LABEL_WIDTH - 2
            );
            let lead = self.paint(&padded, Style::new().dimmed());
            self.wrapped(&lead, LABEL_WIDTH, LABEL_WIDTH, &line, Style::new());
        }
    }

    /// Never wrapped, so that it can be copied.
    pub fn command(&mut self, command: &str) {
        for line in command.lines() {
            let line = self.paint(&Harmless(line).to_string(), Style::new().bold());
            let _ = writeln!(self.text, "{:LABEL_WIDTH$}  {line}", "");
        }
    }

    pub fn gap(&mut self) {
        self.text.push('\n');
    }

    pub fn finish(self) -> String {
        self.text
    }

    fn wrapped(&mut self, lead: &str, lead_width: usize, indent: usize, text: &str, style: Style) {
        let (first, rest) = (" ".repeat(lead_width), " ".repeat(indent));
        let options = textwrap::Options::new(self.options.width)
            .initial_indent(&first)
            .subsequent_indent(&rest)
            .word_splitter(textwrap::WordSplitter::NoHyphenation);
        let text = with_units_glued(&Harmless(text).to_string());
        let mut lead = lead;
        for line in textwrap::wrap(&text, options) {
            let line = self.paint(&line.trim_start().replace(GLUE, " "), style);
            let _ = writeln!(self.text, "{}", format!("{lead}{line}").trim_end());
            lead = &rest;
        }
    }

    fn paint(&self, text: &str, style: Style) -> String {
        if self.options.color {
            format!("{style}{text}{style:#}")
        } else {
            text.into()
        }
    }
}

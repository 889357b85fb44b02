//! Events, as people and programs read them.

mod folded;
pub mod html;
mod json;
pub mod overview;
mod text;

pub use self::folded::folded;
pub use self::json::{harmless_json, json_line};
pub use self::text::{Page, Text};
use crate::event::Event;

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Format {
    /// For people
    #[default]
    Text,
    /// One event a line; see `oomwhy schema`
    Json,
}

#[derive(Debug, Clone)]
pub enum Renderer {
    Text(Text),
    Json,
}

impl Renderer {
    /// Text is fitted to `stream` if that is a terminal.
    #[cfg(unix)]
    pub fn new(format: Format, stream: impl std::os::fd::AsFd) -> Self {
        match format {
            Format::Text => Self::Text(Text::for_stream(stream)),
            Format::Json => Self::Json,
        }
    }

    pub fn render(&self, event: &Event) -> String {
        match self {
            Self::Text(text) => text.render(event),
            Self::Json => json_line(event),
        }
    }
}

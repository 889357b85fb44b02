//! What `report` prints once everything has been read.

use std::io;

use crate::cluster::Silence;
use crate::history::query::Answer;
use crate::render::overview::Overview;
use crate::render::{Text, html};

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Text,
    List,
    Json,
    Html,
    Folded,
}

pub struct Verdict {
    pub answer: Answer,
    pub silence: Silence,
    pub has_overview: bool,
}

impl Verdict {
    /// JSON and stacks are printed as they are read, and what is left to say of them is logged.
    pub fn render(&self, format: Format, has_printed: bool) -> String {
        let mut text = Text::for_stream(io::stdout());
        text.with_date_and_node = true;
        let notes = match format {
            Format::Text => return self.as_text(&text),
            Format::Html => return self.as_html(&text),
            Format::List => {
                let ending = self.ending(self.answer.bare_headline(), &text);
                return self.answer.overview.as_lines(&text.zone) + &text.paragraph(&ending);
            }
            _ if has_printed => self.silence.lines().join("\n"),
            Format::Json => self.ending(self.answer.headline(), &text),
            Format::Folded => {
                let nothing = vec!["no event that matches has stacks".into()];
                [nothing, self.silence.lines()].concat().join("\n")
            }
        };
        if !notes.is_empty() {
            log::info!("{notes}");
        }
        String::new()
    }

    fn remarks(&self, text: &Text) -> Vec<String> {
        [self.answer.coverage(&text.zone), self.silence.lines()].concat()
    }

    fn ending(&self, headline: String, text: &Text) -> String {
        [vec![headline], self.remarks(text)].concat().join("\n")
    }

    fn overview(&self) -> Option<&Overview> {
        Some(&self.answer.overview).filter(|it| self.has_overview && it.rows.len() + it.more > 1)
    }

    fn as_text(&self, text: &Text) -> String {
        let opening = self.overview().map(|it| it.as_text(text) + "\n");
        let groups = (self.answer.signals.iter().chain(&self.answer.groups))
            .map(|group| text.render_repeated(&group.latest, group.repeats(&text.zone).as_deref()));
        let ending = text.paragraph(&self.ending(self.answer.headline(), text));
        opening.into_iter().chain(groups).chain([ending]).collect()
    }

    fn as_html(&self, text: &Text) -> String {
        let groups = self.answer.signals.iter().chain(&self.answer.groups).rev();
        let articles = groups.map(|group| html::Article {
            event: &group.latest,
            repeats: group.repeats(&text.zone),
        });
        let page = html::Report {
            headline: self.answer.headline(),
            coverage: self.remarks(text),
            overview: self.overview(),
            articles: articles.collect(),
        };
        html::page(&page, text)
    }
}

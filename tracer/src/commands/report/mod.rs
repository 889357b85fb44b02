//! `oomwhy report`: answers a question from stored events.

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use jiff::Timestamp;

use crate::format::count;
use crate::history::query::{Answer, Filter, Query};
use crate::history::{self, Inputs};
use crate::input::{carry_on, print};
use crate::render::{Text, folded, harmless_json, html};

pub struct Report {
    /// With none, a pipe or else the usual folder is read.
    pub paths: Vec<PathBuf>,
    pub output: Format,
    /// Show each event, in place of the latest of each workload.
    pub each: bool,
    pub limit: usize,
    pub filter: Filter,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Text,
    Json,
    Html,
    Folded,
}

impl Report {
    /// Exits with 1 if an input could not be read, after answering from the others.
    pub fn run(mut self) -> Result<ExitCode> {
        let now = Timestamp::now();
        self.filter.resolve()?;
        let inputs = Inputs::list(self.paths)?;
        let mut is_whole = inputs.is_whole;

        let mut query = Query::new(self.filter, self.limit, self.each);
        let mut stdout = BufWriter::new(io::stdout().lock());
        let (mut printed, mut has_damaged_kill) = (0u64, false);
        for path in &inputs.files {
            let is_live = history::is_being_written(path);
            let outcome = inputs.open(path).and_then(|input| {
                history::read_events(input, |event, text| {
                    if query.admits(&event) {
                        if self.output == Format::Json {
                            print(&mut stdout, &harmless_json(text))?;
                            printed += 1;
                        } else if self.output == Format::Folded {
                            let stacks = folded(&event);
                            print(&mut stdout, &stacks)?;
                            printed += u64::from(!stacks.is_empty());
                        }
                        query.keep(event);
                    }
                    Ok(())
                })
            });
            let mut damaged_kills = outcome.iter().flat_map(|tally| &tally.damaged_kills);
            has_damaged_kill |= damaged_kills.any(|origin| query.may_concern(origin));
            let outcome = outcome.and_then(|tally| tally.check(path));
            query.coverage.end_input(is_live, now);
            is_whole &= carry_on(path, outcome)?;
        }
        if query.undated > 0 {
            log::warn!(
                "left out {} with no time; see explain's --timezone",
                count(query.undated, "event")
            );
        }

        let answer = query.answer(now, is_whole && !has_damaged_kill);
        let mut text = Text::for_stream(io::stdout());
        text.with_date_and_node = true;
        match self.output {
            _ if !is_whole && answer.is_empty() => {}
            Format::Text => print(&mut stdout, &as_text(&answer, &text))?,
            Format::Html => print(&mut stdout, &as_html(&answer, &text))?,
            Format::Json if printed == 0 => {
                log::info!(
                    "{}",
                    [vec![answer.headline()], answer.coverage(&text.zone)]
                        .concat()
                        .join("\n")
                );
            }
            Format::Folded if printed == 0 => log::info!("no event that matches has stacks"),
            Format::Json | Format::Folded => {}
        }
        stdout.flush()?;
        Ok(if is_whole {
            ExitCode::SUCCESS
        } else {
            ExitCode::FAILURE
        })
    }
}

fn as_text(answer: &Answer, text: &Text) -> String {
    let groups = answer
        .signals
        .iter()
        .chain(&answer.groups)
        .map(|group| text.render_repeated(&group.latest, group.repeats().as_deref()));
    let verdict = [vec![answer.headline()], answer.coverage(&text.zone)].concat();
    groups.collect::<String>() + &text.paragraph(&verdict.join("\n"))
}

fn as_html(answer: &Answer, text: &Text) -> String {
    let groups = answer.signals.iter().chain(&answer.groups).rev();
    let articles = groups.map(|group| html::Article {
        event: &group.latest,
        repeats: group.repeats(),
    });
    let page = html::Report {
        headline: answer.headline(),
        coverage: answer.coverage(&text.zone),
        articles: articles.collect(),
    };
    html::page(&page, text)
}

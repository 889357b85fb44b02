//! A report as one page that needs no other file and runs no script.
//!
//! maud escapes whatever is spliced into it, and only the style sheet is exempt.

mod flame;
mod plot;

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::folded;
use super::overview::Overview;
use super::text::{Text, code, holds, process, situation};
use crate::event::{Body, Diagnosis, Event, Process, Signal, Situation};
use crate::format::{Harmless, Size};

const PROCESSES_SHOWN: usize = 10;

/// What a page shows.
pub struct Report<'a> {
    pub headline: String,
    /// When each node was watched, a sentence for each.
    pub coverage: Vec<String>,
    pub overview: Option<&'a Overview>,
    pub articles: Vec<Article<'a>>,
}

pub struct Article<'a> {
    pub event: &'a Event,
    /// If the event is the latest of several: `5 kills in 4 days`.
    pub repeats: Option<String>,
}

pub fn page(report: &Report, text: &Text) -> String {
    let markup = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                title { "oomwhy: " (report.headline) }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body {
                header {
                    p.quiet { "Out-of-memory report by oomwhy " (env!("CARGO_PKG_VERSION")) }
                    h1 { (report.headline) }
                    @for line in &report.coverage { p { (line) } }
                }
                main {
                    @if let Some(overview) = report.overview { (table(overview, text)) }
                    @for entry in &report.articles { (article(entry, text)) }
                }
            }
        }
    };
    markup.into_string() + "\n"
}

fn table(overview: &Overview, text: &Text) -> Markup {
    html! {
        article.overview {
            table {
                tr { @for title in &Overview::TITLES[..6] { th { (title.to_lowercase()) } } }
                @for [cells @ .., advice] in overview.cells(&text.zone) {
                    tr.workload { @for cell in cells { td { (cell) } } }
                    @if advice != "-" { tr { td {} td.quiet colspan="5" { (advice) } } }
                }
            }
            @if let Some(sentence) = overview.left_out() { p.quiet { (sentence) } }
        }
    }
}

/// One article by itself, for a page that has the style sheet.
#[cfg(target_family = "wasm")]
pub fn event(event: &Event, text: &Text) -> String {
    let repeats = None;
    article(&Article { event, repeats }, text).into_string()
}

#[cfg(target_family = "wasm")]
pub fn note(sentences: &str) -> String {
    let lines = sentences.trim_end().lines();
    html! { article { p.spaced { @for line in lines { (Harmless(line)) "\n" } } } }.into_string()
}

fn article(entry: &Article, text: &Text) -> Markup {
    let (class, (title, subject), victims, omitted, facts) = match &entry.event.body {
        Body::Kill(kill) => {
            let heading = super::text::kill_heading(kill);
            (
                "kill",
                heading,
                &kill.victims,
                kill.victims_omitted,
                &kill.situation,
            )
        }
        Body::Warning(warning) => {
            let heading = super::text::warning_heading(warning);
            (
                "warning",
                heading,
                &warning.victims,
                None,
                &warning.situation,
            )
        }
        Body::Signal(signal) => return signal_article(entry, signal, text),
        _ => return html! {},
    };
    html! {
        article class=(class) {
            (heading(entry, &title, &subject, facts.diagnosis.as_ref().map(|diagnosis| &*diagnosis.summary), text))
            (plot::figure(&facts.timeline, facts.scope.limit_bytes))
            dl {
                (processes("Killed", victims, omitted.unwrap_or(0)))
                @if let Some(command) = victims.first().and_then(process::command) {
                    dt { "Command" } dd { code { (Harmless(&command)) } }
                }
                @if let Some(ids) = victims.first().and_then(process::ray_ids) {
                    dt { "In Ray" } dd { (Harmless(&ids)) }
                }
                (rows(entry.event, facts))
            }
        }
    }
}

fn signal_article(entry: &Article, signal: &Signal, text: &Text) -> Markup {
    let (title, subject, sentence) = super::text::signal_heading(signal);
    html! {
        article.warning {
            (heading(entry, &title, &subject, Some(&sentence), text))
            dl {
                (processes("Killed", &signal.victims, signal.victims_omitted.unwrap_or(0)))
                @if let Some(diagnosis) = &signal.diagnosis { (reasons_and_advice(diagnosis)) }
            }
        }
    }
}

fn heading(
    entry: &Article,
    title: &str,
    subject: &str,
    summary: Option<&str>,
    text: &Text,
) -> Markup {
    html! {
        p.quiet { strong { (Harmless(title)) } " " (Harmless(&text.when(&entry.event.origin))) }
        h2 { (Harmless(&subject.replace('\u{a0}', " "))) }
        @if let Some(summary) = summary { p.summary { (Harmless(summary)) } }
        @if let Some(repeats) = &entry.repeats { p.repeats { (Harmless(repeats)) } }
    }
}

fn rows(event: &Event, facts: &Situation) -> Markup {
    let (stacks, held) = (folded::stacks(event), holds::of_situation(facts));
    let allocations = facts.allocations.as_ref().filter(|_| !stacks.is_empty());
    html! {
        @if let Some(limit) = situation::limit(&facts.scope) { dt { "Limit" } dd { (Harmless(&limit)) } }
        @if let Some(split) = facts.memory.as_ref().and_then(situation::split) {
            dt { "Made of" } dd.spaced { (split) }
        }
        (processes("Used by", &facts.top_consumers, 0))
        @if !held.is_empty() {
            dt { "Holds" } dd { @for line in &held { p.spaced { (Harmless(line)) } } }
        }
        @if allocations.is_some() {
            dt { "Code" }
            dd {
                @let row = code::of_situation(facts);
                @for line in row.lines { p.spaced { (Harmless(&line)) } }
                @if let Some(command) = row.command { pre { (Harmless(&command)) } }
            }
        }
        @if let Some(diagnosis) = &facts.diagnosis { (reasons_and_advice(diagnosis)) }
        @if let Some(it) = allocations {
            dt { "Stacks" }
            dd { (flame::figure(&stacks, it.sampled_bytes.saturating_add(it.shared_bytes()))) }
        }
    }
}

fn reasons_and_advice(diagnosis: &Diagnosis) -> Markup {
    html! {
        @if !diagnosis.evidence.is_empty() {
            dt { "Why" } dd { @for evidence in &diagnosis.evidence { p { (Harmless(&evidence.text)) } } }
        }
        @for (index, advice) in diagnosis.advice.iter().enumerate() {
            dt.label.first[index == 0] { (situation::label(index, advice)) }
            dd.first[index == 0] {
                p { (Harmless(&advice.text)) }
                @for command in advice.command.iter().chain(&advice.fragment) {
                    pre { @for line in command.lines() { (Harmless(line)) "\n" } }
                }
            }
        }
    }
}

fn processes(label: &str, processes: &[Process], omitted: u64) -> Markup {
    let more = omitted.saturating_add(processes.len().saturating_sub(PROCESSES_SHOWN) as u64);
    html! {
        @if !processes.is_empty() {
            dt { (label) }
            dd {
                table {
                    @for process in processes.iter().take(PROCESSES_SHOWN) {
                        tr {
                            @if let Some(bytes) = process.footprint() { td.size { (Size(bytes)) } } @else { td {} }
                            td { (Harmless(&process::identity(process))) }
                        }
                    }
                }
                @if more > 0 { p.quiet { "and " (more) " more" } }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_name_stays_text() {
        let evil = "\"><script>alert(1)</script>";
        let process =
            json!({ "pid": 1, "comm": evil, "cmdline": [evil], "cgroup": evil, "rss_bytes": 1 });
        let event = json!({
            "schema": 1, "id": evil, "log_time": evil, "node": evil, "source": evil, "type": "kill",
            "killer": { "kind": evil }, "victims": [process], "top_consumers": [process],
            "scope": { "level": "cgroup", "cgroup": evil, "limit_bytes": 0 },
            "timeline": [
                { "offset_ms": i64::MIN, "usage_bytes": u64::MAX },
                { "offset_ms": i64::MAX, "usage_bytes": 0, "working_set_bytes": 9 },
            ],
            "diagnosis": {
                "cause": evil, "summary": evil, "evidence": [{ "kind": evil, "text": evil }],
                "advice": [{ "kind": evil, "text": evil, "command": evil }],
            },
        });
        let event = serde_json::from_value(event).unwrap();
        let report = Report {
            headline: "1 kill.".into(),
            coverage: Vec::new(),
            overview: None,
            articles: vec![Article {
                event: &event,
                repeats: None,
            }],
        };
        let page = page(&report, &Text::for_stream(std::io::stdout()));
        assert!(!page.contains("<script") && !page.contains("NaN"), "{page}");
        assert_eq!(page.matches("&lt;script&gt;").count(), 12);
        assert!(page.contains("<svg"));
    }
}

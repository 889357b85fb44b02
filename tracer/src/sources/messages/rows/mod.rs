//! The messages that are rows of data. `docs/architecture.md` has a recipe for a new one.

mod groups;

use std::sync::LazyLock;

use serde::Deserialize;

use self::groups::Groups;
use super::message::{Message, MessageReader};
use super::text::{Hit, NEAR, Pattern, Text};
use crate::diagnosis::{Remedy, Strength};
use crate::event::{KillerKind, WarningKind};
use crate::format::parse_size;
use crate::incident::Kind;

/// Where several rows tell of one death, the earliest leads the answer.
const FILES: [&str; 3] = [
    include_str!("killers.toml"),
    include_str!("errors.toml"),
    include_str!("sigkills.toml"),
];

static ROWS: LazyLock<Vec<MessageRow>> = LazyLock::new(|| {
    #[derive(Deserialize)]
    struct File {
        message: Vec<MessageRow>,
    }
    let file = toml::from_str::<File>(&FILES.concat());
    file.expect("the rows are constants that a test reads")
        .message
});

/// `identity`, `runtime`, `summary` and a sentence's `text` are templates for `Groups::fill`.
#[derive(Deserialize, Default)]
#[serde(default, deny_unknown_fields)]
struct MessageRow {
    anchors: Vec<String>,
    /// Each match is one message, unless it or its surroundings have a group named `not`.
    patterns: Vec<Pattern>,
    /// These add their groups, from the message's own line, from the text before it, and from the
    /// text on either side.
    line: Vec<Pattern>,
    before: Vec<Pattern>,
    near: Vec<Pattern>,
    /// A row with neither a `warning` nor a `killer` is a SIGKILL whose sender is unknown.
    warning: Option<WarningKind>,
    killer: Option<KillerKind>,
    /// What tells one death from another, where its line does not.
    identity: Option<String>,
    /// The victim's name, where no group named `program` has it.
    program: Option<String>,
    /// A file of the runtime whose own rules give the advice.
    runtime: Option<String>,
    summary: Option<String>,
    evidence: Vec<Sentence>,
    advice: Vec<Sentence>,
    check: Option<Sentence>,
    /// Texts that this row reads.
    examples: Vec<String>,
}

/// It is left out if its text needs a group that did not match.
#[derive(Deserialize, Default)]
#[serde(default, deny_unknown_fields)]
struct Sentence {
    kind: String,
    text: String,
    command: Option<String>,
    strength: Option<Strength>,
    only_if: Option<SizeRange>,
}

/// The size of a group is within these bounds.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SizeRange {
    size: String,
    from: String,
    below: Option<String>,
}

pub fn readers() -> impl Iterator<Item = MessageReader> {
    ROWS.iter().map(|row| MessageReader {
        anchors: row.anchors.iter().map(String::as_str).collect(),
        read: Box::new(|text| {
            let hits = row.patterns.iter().flat_map(|pattern| text.all(pattern));
            hits.filter_map(|hit| row.read(hit)).collect()
        }),
    })
}

impl MessageRow {
    fn read(&'static self, hit: Hit) -> Option<Message> {
        let (line, before, near) = (hit.line(), hit.before(NEAR), hit.near());
        let around = (self.line.iter().map(|it| Text::new(line).first(it)))
            .chain(self.before.iter().map(|it| before.last(it)))
            .chain(self.near.iter().map(|it| near.first(it)));
        let at = hit.at();
        let groups = Groups([hit].into_iter().chain(around.flatten()).collect());
        if groups.has("not") {
            return None;
        }
        let fill = |template: &Option<String>| groups.fill(template.as_ref()?);
        let summary = fill(&self.summary);
        let mut message = if let Some(kind) = self.warning.clone() {
            Message::new(Kind::Failure(kind), at, summary.as_ref()?)
        } else {
            let kind = self.killer.clone().map_or(Kind::SIGKILL, Kind::Kill);
            Message::new(kind, at, fill(&self.identity).as_deref().unwrap_or(line))
                .with_victim(groups.victim(self.program.as_deref()))
        };
        message = message.on(groups.get("node"));
        message = message.at_limit(groups.size("limit"), groups.size("usage"));
        if let Some(summary) = summary {
            message = message.saying(summary);
        }
        if let Some(file) = fill(&self.runtime) {
            message = message.of_runtime(&file, groups.size("heap"));
        }
        Some(self.add_sentences(message, &groups))
    }

    fn add_sentences(&'static self, mut message: Message, groups: &Groups) -> Message {
        for evidence in &self.evidence {
            message = message.observe(&evidence.kind, evidence.words(groups));
        }
        for advice in &self.advice {
            let strength = advice.strength.unwrap_or(Strength::Usual);
            let size = groups.larger().filter(|_| advice.text.contains("{larger}"));
            if let Some(text) = advice.words(groups) {
                message = message.propose(strength, &advice.kind, Remedy::Described(size), text);
            }
        }
        match &self.check {
            Some(check) => message.check(&check.text, check.command.clone()),
            None => message,
        }
    }
}

impl Sentence {
    fn words(&self, groups: &Groups) -> Option<String> {
        if let Some(SizeRange { size, from, below }) = &self.only_if {
            let below = below.as_ref().and_then(|size| parse_size(size).ok());
            let range = parse_size(from).ok()?..below.unwrap_or(u64::MAX);
            groups.size(size).filter(|size| range.contains(size))?;
        }
        groups.fill(&self.text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_row_reads_its_examples_and_has_an_anchor_in_each() {
        for (row, reader) in ROWS.iter().zip(readers()) {
            assert!(!row.examples.is_empty(), "{:?} has no example", row.anchors);
            for pattern in [&row.patterns, &row.line, &row.before, &row.near]
                .into_iter()
                .flatten()
            {
                assert!(!Text::new("").has(pattern));
            }
            for example in &row.examples {
                assert!(
                    row.anchors.iter().any(|anchor| example.contains(anchor)),
                    "{example}"
                );
                let [message] = &(reader.read)(Text::new(example))[..] else {
                    panic!("this is not one message: {example}");
                };
                assert_eq!(
                    message.finding.opening.is_some(),
                    row.summary.is_some(),
                    "{example}"
                );
            }
        }
    }
}

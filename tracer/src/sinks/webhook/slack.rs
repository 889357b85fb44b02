//! Messages for Slack's incoming webhooks. A workload chooses its own names, so all text goes in
//! `plain_text` blocks, where Slack makes no mention, link or markup of it.

use std::io;

use bytes::Bytes;
use serde_json::json;

use super::asking::Asking;
use crate::event::Event;
use crate::format::{Harmless, largest_part};
use crate::render::{Text, json_line};

/// Slack refuses a section of more than 3,000 characters.
const MAX_SECTION_BYTES: usize = 2900;
/// Takes no room, and keeps a name from being read as a mention or an address.
const WORD_JOINER: char = '\u{2060}';

/// What happened and to whom, what the memory was, the first thing to do about it, and where to read on.
pub fn notice(event: &Event, asking: Option<&Asking>) -> Bytes {
    let text = Text {
        color: false,
        width: MAX_SECTION_BYTES,
        with_date_and_node: true,
        ..Text::for_stream(io::stderr())
    };
    let rendered = text.render(event);
    let lead = rendered.lines().take_while(|line| !line.is_empty());
    let mut paragraphs: Vec<String> = lead.take(2).map(|line| line.trim().into()).collect();

    let situation = event.body.situation();
    paragraphs.extend(
        situation.and_then(|it| largest_part(it.contents.as_ref(), it.allocations.as_ref())),
    );
    let diagnosis = situation.and_then(|it| it.diagnosis.as_ref());
    if let Some(advice) = diagnosis.and_then(|diagnosis| diagnosis.advice.first()) {
        paragraphs.push(advice.text.clone());
        paragraphs.extend(advice.command.iter().chain(&advice.fragment).cloned());
    }
    paragraphs.extend(
        asking
            .filter(|_| situation.is_some())
            .map(|it| it.command(event)),
    );
    message(&paragraphs)
}

pub fn message(paragraphs: &[String]) -> Bytes {
    let paragraphs: Vec<_> = paragraphs.iter().map(|text| escaped(text)).collect();
    let section = |text: &String| {
        let text = json!({ "type": "plain_text", "text": text, "emoji": false });
        json!({ "type": "section", "text": text })
    };
    // This is what a notification shows, and all that some imitations of Slack read.
    let preview = paragraphs.first().map(|text| {
        text.replace('@', &format!("@{WORD_JOINER}"))
            .replace("://", &format!(":{WORD_JOINER}//"))
    });
    let message = json!({
        "text": preview,
        "mrkdwn": false,
        "parse": "none",
        "unfurl_links": false,
        "blocks": paragraphs.iter().map(section).collect::<Vec<_>>(),
    });
    json_line(&message).into()
}

/// With Slack's three control characters as entities, and cut to fit a section.
fn escaped(text: &str) -> String {
    let mut escaped = String::new();
    for character in Harmless(text).to_string().chars() {
        match character {
            _ if escaped.len() >= MAX_SECTION_BYTES => return escaped + "…",
            '&' => escaped += "&amp;",
            '<' => escaped += "&lt;",
            '>' => escaped += "&gt;",
            _ => escaped.push(character),
        }
    }
    escaped
}

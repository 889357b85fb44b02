//! The flags of `trace` that run a command or post to a URL.

use std::path::Path;

use anyhow::{Context, Result};
use clap::builder::{PossibleValuesParser, TypedValueParser};

use super::choices::{choice, one_of};
use crate::delivery::Topics;
use crate::event::WarningKind;
use crate::sinks::hook::Program;
use crate::sinks::webhook::{self, Format};

#[derive(clap::Args)]
#[command(next_help_heading = "Hooks and webhooks")]
pub struct Notify {
    /// Run this for each kill and warning, with the event on its standard input. It is split into
    /// words, and no shell reads it
    #[arg(
        long,
        env = "OOMWHY_ON_EVENT",
        value_name = "CMD",
        hide_env_values = true
    )]
    on_event: Option<String>,
    /// Post each kill and warning to this URL. Give a secret one in the variable
    #[arg(
        long,
        env = "OOMWHY_WEBHOOK",
        value_name = "URL",
        hide_env_values = true
    )]
    webhook: Option<String>,
    /// What to post
    #[arg(long, env = "OOMWHY_WEBHOOK_FORMAT", value_name = "FORMAT", value_parser = format(), default_value = "json")]
    webhook_format: Format,
    /// The types of event, or kinds of warning, that the hook and the webhook get
    #[arg(long = "notify", env = "OOMWHY_NOTIFY", value_name = "TYPES", value_delimiter = ',', value_parser = topics(), default_value = "kill,warning")]
    topics: Vec<String>,
    /// What the webhook gets, in place of --notify
    #[arg(long = "webhook-notify", env = "OOMWHY_WEBHOOK_NOTIFY", value_name = "TYPES", value_delimiter = ',', value_parser = topics(), hide_possible_values = true)]
    webhook_topics: Option<Vec<String>>,
    /// What the hook gets, in place of --notify
    #[arg(long = "on-event-notify", env = "OOMWHY_ON_EVENT_NOTIFY", value_name = "TYPES", value_delimiter = ',', value_parser = topics(), hide_possible_values = true)]
    hook_topics: Option<Vec<String>>,
}

fn format() -> impl TypedValueParser<Value = Format> {
    one_of([
        (choice("json", "The event itself"), Format::Json),
        (
            choice("slack", "A message for Slack, with repeats folded"),
            Format::Slack,
        ),
    ])
}

fn topics() -> PossibleValuesParser {
    PossibleValuesParser::new(Topics::TYPES.iter().chain(WarningKind::KNOWN))
}

/// The command and the URL are not parsed by clap, whose message would quote a secret.
impl Notify {
    pub fn hook(&self) -> Result<Option<(Program, Topics)>> {
        let Some(command) = &self.on_event else {
            return Ok(None);
        };
        let program = Program::parse(command).context("--on-event")?;
        Ok(Some((program, self.topics(self.hook_topics.as_ref()))))
    }

    fn topics(&self, own: Option<&Vec<String>>) -> Topics {
        Topics(own.unwrap_or(&self.topics).clone())
    }

    pub fn webhook(&self, history: Option<&Path>) -> Result<Option<webhook::Options>> {
        let Some(url) = &self.webhook else {
            return Ok(None);
        };
        Ok(Some(webhook::Options {
            url: webhook::parse_webhook_url(url).context("--webhook")?,
            format: self.webhook_format,
            topics: self.topics(self.webhook_topics.as_ref()),
            asking: history.map(webhook::Asking::here),
        }))
    }
}

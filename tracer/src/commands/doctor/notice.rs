//! `doctor --test-notice`.

use std::env;

use anyhow::{Context, Result};

use super::check::{Check, Status};
use crate::host::Host;
use crate::sinks::webhook::{self, Format};

pub fn check() -> Check {
    const NAME: &str = "notice";
    const FIX: &str = "It takes OOMWHY_WEBHOOK, OOMWHY_WEBHOOK_FORMAT and HTTPS_PROXY from its own \
        environment, or with sudo from that of oomwhy.service. In Kubernetes, run it in an agent's pod.";
    match send() {
        Ok(()) => Check::ok(NAME, "the webhook's receiver took a test notice"),
        Err(error) => Check {
            status: Status::Failed,
            ..Check::limited(NAME, format!("{error:#}"), FIX)
        },
    }
}

fn send() -> Result<()> {
    let url = env::var("OOMWHY_WEBHOOK")
        .ok()
        .context("no webhook is set")?;
    let format = match env::var("OOMWHY_WEBHOOK_FORMAT").as_deref() {
        Ok("slack") => Format::Slack,
        _ => Format::Json,
    };
    let here = Host::new(env::var("OOMWHY_NODE_NAME").ok()).origin_now();
    webhook::send_test(webhook::parse_webhook_url(&url)?, format, here).context("it was not taken")
}

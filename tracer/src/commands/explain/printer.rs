//! Prints each event once, and the sentences that belong to no event.

use std::io;
use std::num::NonZero;

use anyhow::Result;
use lru::LruCache;

use crate::event::{Event, Origin};
use crate::format::{Harmless, count};
use crate::input::print;
use crate::render::{Format, Renderer};
use crate::sources::kernel_log::NoKill;

/// How many events are remembered, since syslog keeps the kernel's lines in two files.
const MAX_SEEN: NonZero<usize> = NonZero::new(100_000).unwrap();
const MAX_NOTES: u64 = 10;

pub struct Printer {
    renderer: Renderer,
    seen: LruCache<String, ()>,
    reports_without_kill: u64,
}

impl Printer {
    pub fn new(format: Format) -> Self {
        let mut renderer = Renderer::new(format, io::stdout());
        if let Renderer::Text(text) = &mut renderer {
            text.with_date_and_node = true;
        }
        Self {
            renderer,
            seen: LruCache::new(MAX_SEEN),
            reports_without_kill: 0,
        }
    }

    pub fn event(&mut self, event: &Event) -> Result<()> {
        if self.seen.put(event.id.clone(), ()).is_none() {
            print(io::stdout(), &self.renderer.render(event))?;
        }
        Ok(())
    }

    pub fn no_kill(&mut self, report: &NoKill) -> Result<()> {
        self.reports_without_kill += 1;
        if self.reports_without_kill <= MAX_NOTES {
            self.say(&describe(report))?;
        }
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.seen.is_empty() && self.reports_without_kill == 0
    }

    pub fn finish(self) -> Result<()> {
        match self.reports_without_kill.checked_sub(MAX_NOTES) {
            Some(more @ 1..) => self.say(&format!(
                "And {} with no victim.",
                count(more, "more report")
            )),
            _ => Ok(()),
        }
    }

    /// Beside JSON, which is events only, it goes to standard error.
    pub fn say(&self, sentences: &str) -> Result<()> {
        match &self.renderer {
            Renderer::Text(text) => print(io::stdout(), &text.paragraph(sentences))?,
            Renderer::Json => {
                let lines = sentences.lines().filter(|line| !line.is_empty());
                lines.for_each(|line| log::info!("{line}"));
            }
        }
        Ok(())
    }
}

fn describe(report: &NoKill) -> String {
    let Origin {
        time,
        log_time,
        node,
        ..
    } = &report.origin;
    let time = time.map(|time| time.to_string()).or(log_time.clone());
    let parts = [
        time.map(|time| format!(" at {time}")),
        node.as_ref().map(|node| format!(" on {node}")),
        (report.trigger.as_ref()).map(|name| format!(", when {} asked for memory", Harmless(name))),
    ];
    let circumstances: String = parts.into_iter().flatten().collect();
    let ending = if report.is_nobody_killable {
        "No process could be killed."
    } else {
        "The log may have been cut: paste it up to the line that says \"Killed process\"."
    };
    format!("An out-of-memory report that names no victim{circumstances}. {ending}\n\n")
}

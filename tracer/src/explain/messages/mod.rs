//! What schedulers and libraries print, which is all that a user without root has.
//!
//! A message says too little to diagnose, so each comes with what it means and what to do.

mod gpu;
mod ray;
mod slurm;

use crate::event::{
    Advice, Body, Cause, Diagnosis, Event, Kill, Killer, KillerKind, Origin, Process,
    SCHEMA_VERSION, Scope, Situation, Source, Warning, WarningKind, Workload, derive_id,
};
use crate::words::parse_size;

#[derive(Debug, Default)]
pub struct Messages {
    ray: Option<ray::Message>,
    has_ray_kill: bool,
    /// Slurm's poll kills in two lines, and the second adds nothing.
    after_poll_kill: bool,
    done: Vec<Event>,
}

impl Messages {
    /// Every message has one of these in its first line.
    pub const ANCHORS: &[&str] = &[
        "oom_",
        "oom-kill",
        "y limit",
        "OfMemory",
        "ut of memory",
        "_OF_MEMORY",
        "w on memory",
        "), kill details",
    ];

    pub fn push(&mut self, line: &str) {
        if ray::Message::starts_in(line) {
            let earlier = self.ray.replace(ray::Message::default());
            self.done
                .extend(earlier.filter(|it| !it.is_bare()).map(ray::Message::finish));
        }
        if let Some(message) = &mut self.ray
            && !message.push(line)
        {
            self.interrupt();
        }
        if let Some(event) = slurm::poll_kill(line) {
            self.after_poll_kill = true;
            self.done.push(event);
        } else if let Some(event) = slurm::bare_poll_kill(line) {
            let is_news = !std::mem::take(&mut self.after_poll_kill);
            self.done.extend(is_news.then_some(event));
        } else {
            let readers = [
                slurm::oom_kill,
                slurm::at_some_point,
                ray::refusal,
                gpu::exhausted,
            ];
            self.done.extend(readers.iter().find_map(|read| read(line)));
        }
    }

    pub fn interrupt(&mut self) {
        // Every error that a kill causes further on repeats its heading.
        if let Some(message) = self
            .ray
            .take()
            .filter(|it| !it.is_bare() || !self.has_ray_kill)
        {
            self.has_ray_kill = true;
            self.done.push(message.finish());
        }
    }

    pub fn events(&mut self) -> impl Iterator<Item = Event> {
        self.done.drain(..)
    }
}

/// A message, on its way to being an event.
#[derive(Debug, Default)]
struct Meaning {
    node: Option<String>,
    scope: Scope,
    summary: String,
    advice: Vec<Advice>,
}

impl Meaning {
    /// `identity` is the part of the message that tells it from others.
    fn kill(self, identity: &str, kind: KillerKind, victims: Vec<Process>) -> Event {
        self.event(identity, |situation| {
            Body::Kill(Box::new(Kill {
                killer: Killer { kind, forced: None },
                victims,
                victims_omitted: None,
                trigger: None,
                situation,
            }))
        })
    }

    fn warning(self, identity: &str, kind: WarningKind, workload: Option<Workload>) -> Event {
        self.event(identity, |situation| {
            Body::Warning(Box::new(Warning {
                kind,
                workload,
                time_to_limit_ms: None,
                victims: Vec::new(),
                situation,
            }))
        })
    }

    fn event(self, identity: &str, body: impl FnOnce(Situation) -> Body) -> Event {
        Event {
            schema: SCHEMA_VERSION,
            id: derive_id(&(&self.node, identity.trim())),
            origin: Origin {
                node: self.node,
                ..Origin::default()
            },
            source: Source::Message,
            body: body(Situation {
                scope: self.scope,
                diagnosis: Some(Diagnosis {
                    cause: Cause::Unknown,
                    summary: self.summary,
                    evidence: Vec::new(),
                    advice: self.advice,
                }),
                ..Situation::default()
            }),
        }
    }
}

fn advice(kind: &str, text: &str, command: Option<String>) -> Advice {
    Advice {
        kind: kind.into(),
        text: text.into(),
        command,
        suggested_bytes: None,
        fragment: None,
    }
}

/// The text from the end of `key` to the first of `ends`, or to the end.
fn field<'a>(text: &'a str, key: &str, ends: &[char]) -> Option<&'a str> {
    const MAX_FIELD: usize = 256;
    let value = text.split_once(key)?.1.split(ends).next()?.trim();
    (1..=MAX_FIELD).contains(&value.len()).then_some(value)
}

/// The size that `text` starts with, as in `1.14GB used` or `20.00 MiB`.
fn leading_size(text: &str) -> Option<u64> {
    parse_size(&text[..=text.find('B')?]).ok()
}

#[cfg(test)]
mod tests;

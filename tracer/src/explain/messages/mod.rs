//! What schedulers and libraries print, which is all that a user without root has.
//!
//! A message says too little to diagnose, so each comes with what it means and what to do.

mod gpu;
mod ray;
mod slurm;

use std::path::Path;

use crate::event::{
    Advice, Body, Cause, Diagnosis, Event, Kill, Killer, KillerKind, Origin, Process,
    SCHEMA_VERSION, Scope, Situation, Source, Warning, WarningKind, Workload, derive_id,
};
use crate::ray::Report;
use crate::words::{field, leading_size};

#[derive(Debug, Default)]
pub struct Messages {
    ray: Option<Report>,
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
        if Report::starts_in(line) {
            let earlier = self.ray.replace(Report::default());
            self.done
                .extend(earlier.filter(|it| !it.is_bare()).map(ray::kill));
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

    /// Ray's table of workers can go on for long after its anchor.
    pub fn is_idle(&self) -> bool {
        self.ray.is_none()
    }

    pub fn interrupt(&mut self) {
        // Every error that a kill causes further on repeats its heading.
        if let Some(message) = self
            .ray
            .take()
            .filter(|it| !it.is_bare() || !self.has_ray_kill)
        {
            self.has_ray_kill = true;
            self.done.push(ray::kill(message));
        }
    }

    pub fn events(&mut self) -> impl Iterator<Item = Event> {
        self.done.drain(..)
    }
}

/// A message that names no job or worker is the same in many jobs' output. Its `file` tells them apart.
pub fn tie_to_file(message: &mut Event, file: &Path) {
    let names_victim = matches!(&message.body, Body::Kill(it) if it.victims.iter().any(|it| it.workload.is_some()));
    if !names_victim {
        message.id = derive_id(&(&message.id, file.to_string_lossy()));
    }
}

/// A message, on its way to being an event.
#[derive(Debug, Default)]
struct Meaning {
    node: Option<String>,
    scope: Scope,
    threshold_bytes: Option<u64>,
    summary: String,
    advice: Vec<Advice>,
}

impl Meaning {
    /// `identity` is the part of the message that tells it from others.
    fn kill(self, identity: &str, kind: KillerKind, victims: Vec<Process>) -> Event {
        let threshold_bytes = self.threshold_bytes;
        self.event(identity, |situation| {
            Body::Kill(Box::new(Kill {
                killer: Killer {
                    kind,
                    forced: None,
                    threshold_bytes,
                },
                victims,
                victims_omitted: None,
                recovered: None,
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

#[cfg(test)]
mod tests;

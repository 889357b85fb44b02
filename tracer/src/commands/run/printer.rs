//! `run`'s only sink: its command's kills, on standard error.

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::delivery::{Outgoing, Sink};
use crate::event::{Body, Event};
use crate::render::{Format, Renderer};

#[derive(Clone)]
pub struct Printer {
    renderer: Renderer,
    /// The name of the command's own cgroup, if it has one.
    cgroup_name: Option<String>,
    victims: Arc<AtomicU64>,
}

impl Printer {
    pub fn new(format: Format, cgroup_name: Option<String>) -> Self {
        Self {
            renderer: Renderer::new(format, io::stderr()),
            cgroup_name,
            victims: Arc::default(),
        }
    }

    pub fn print(&self, event: &Event) {
        // A report that can't be written must not change the command's exit status.
        let _ = io::stderr().write_all(self.renderer.render(event).as_bytes());
    }

    /// Whether a process in `cgroup` is the command's.
    pub fn is_own(&self, cgroup: Option<&str>) -> bool {
        let mut names = cgroup.unwrap_or_default().split('/');
        names.any(|name| Some(name) == self.cgroup_name.as_deref())
    }

    /// How many of the command's processes have been reported as killed.
    pub fn victims(&self) -> u64 {
        self.victims.load(Relaxed)
    }
}

impl Sink for Printer {
    fn send(&mut self, outgoing: &Outgoing) {
        let event = &outgoing.whole.event;
        match &event.body {
            Body::Kill(kill) => {
                let own = kill
                    .victims
                    .iter()
                    .filter(|victim| self.is_own(victim.cgroup.as_deref()));
                self.victims.fetch_add(
                    own.count() as u64 + kill.victims_omitted.unwrap_or(0),
                    Relaxed,
                );
            }
            Body::Warning(_) => {}
            _ => return,
        }
        self.print(event);
    }
}

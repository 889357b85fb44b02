//! This node's workloads.
//!
//! The `monitor` makes snapshots of `row`s. They are printed `once`, or shown by the `interactive`
//! loop, where keys change the `state` and the `screen` draws it.

mod detail_screen;
mod details;
mod ended;
mod interactive;
mod kills;
mod monitor;
mod once;
mod row;
mod screen;
mod state;
mod terminal;
mod watch;

use std::io::{self, IsTerminal};

use anyhow::Result;

use self::monitor::Monitor;
pub use self::once::answer;
use crate::host::{self, Host};
use crate::render::Format;

pub struct Top {
    pub once: bool,
    pub output: Format,
    pub reads_contents: bool,
    pub history: std::path::PathBuf,
}

impl Top {
    pub fn run(self) -> Result<()> {
        host::refuse_huge_pages();
        let monitor = Monitor::new(Host::new(None), self.history, self.reads_contents)?;
        let has_screen = io::stdin().is_terminal()
            && io::stdout().is_terminal()
            && std::env::var_os("TERM").is_none_or(|name| name != "dumb");
        if has_screen && !self.once && self.output == Format::Text {
            interactive::run(monitor)
        } else {
            Ok(once::run(monitor, self.output)?)
        }
    }
}

#[cfg(test)]
mod tests;

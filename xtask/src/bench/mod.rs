//! The measurements behind docs/performance.md. Each fails if it misses its target.

mod logs;

use anyhow::Result;

#[derive(clap::Subcommand)]
pub enum Bench {
    /// Time and memory of `explain` on a 1 GiB log, and of `report` on a million events
    Logs,
}

impl Bench {
    pub fn run(self) -> Result<()> {
        match self {
            Self::Logs => logs::run(),
        }
    }
}

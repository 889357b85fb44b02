//! `oomwhy read-contents`, a hidden command that reads one process at once. The tests and the benchmarks
//! of the readers use it, since they need no probes.

use std::io::{self, Write};

use anyhow::{Context, Result};

use crate::host::Procfs;
use crate::render::json_line;
use crate::sources::contents::ContentsReader;

pub fn run(pid: u32) -> Result<()> {
    let contents = ContentsReader::new(Procfs::own(), |_| false).read(pid);
    let contents = contents.with_context(|| format!("can't read the memory of process {pid}"))?;
    Ok(io::stdout().write_all(json_line(&contents).as_bytes())?)
}

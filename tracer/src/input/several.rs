//! What `explain` and `report` share: one bad input among several does not stop the others.

use std::fmt;
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result};

/// Marks the one error that is not the input's.
#[derive(Debug)]
struct Unwritable;

impl fmt::Display for Unwritable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("can't write to standard output")
    }
}

pub fn print(mut stdout: impl Write, text: &str) -> Result<()> {
    stdout.write_all(text.as_bytes()).context(Unwritable)
}

/// Logs why `path` could not be read, and returns whether it could.
pub fn carry_on(path: &Path, outcome: Result<()>) -> Result<bool> {
    match outcome {
        Ok(()) => Ok(true),
        Err(error) if error.is::<Unwritable>() => Err(error),
        Err(error) => {
            log::error!("can't read {}: {error:#}", super::name(path));
            Ok(false)
        }
    }
}

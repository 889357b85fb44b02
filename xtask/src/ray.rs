//! Ray, for the Python of the real-systems guest.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use crate::conda;
use crate::shell::{Run, cached, step};

const VERSION: &str = "2.61.0";
/// The guest's own. Compiling there, under emulation, would take minutes.
const PYTHON: &str = "python=3.13 pip";

/// A folder for `PYTHONPATH`.
pub fn packages() -> Result<PathBuf> {
    cached(&format!("ray-{VERSION}-packages"), |folder| {
        step(format_args!("Fetching Ray {VERSION}"));
        let prefix = folder.join("python");
        conda::create(&prefix, PYTHON)?;
        let python = |arguments: &str| {
            let mut command = Command::new(prefix.join("bin/python"));
            command.args(arguments.split(' ')).current_dir(folder);
            command
        };
        python("-m pip install --quiet --root-user-action=ignore --no-compile --only-binary=:all: --target=site-packages")
            .arg(format!("ray=={VERSION}"))
            .run()?;
        python(
            "-m compileall -qq --invalidation-mode=unchecked-hash -x rllib|/tests/ site-packages",
        )
        .run()?;
        Ok(fs::remove_dir_all(prefix)?)
    })
}

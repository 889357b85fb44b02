//! The time and memory of one command on the host.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;
use std::{fmt, fs};

use anyhow::{Result, bail, ensure};

use crate::apt;
use crate::architecture::Architecture;

pub struct Measured {
    pub seconds: f64,
    pub cpu_seconds: f64,
    pub peak_mib: f64,
    pub output: String,
}

impl fmt::Display for Measured {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (seconds, cpu, peak) = (self.seconds, self.cpu_seconds, self.peak_mib);
        write!(f, "{seconds:.3} s, {cpu:.2} s of CPU time, {peak:.1} MiB")
    }
}

/// The binary that ships.
pub fn build_oomwhy() -> Result<PathBuf> {
    let programs = Architecture::Amd64.build_static(&["oomwhy"])?;
    Ok(programs.join("oomwhy"))
}

/// Runs it in `folder`.
pub fn measure(
    folder: &Path,
    program: &Path,
    arguments: &[&str],
    exit_code: i32,
) -> Result<Measured> {
    apt::ensure_tools(&[("time", "time")])?;
    let (mut command, start) = (Command::new("time"), Instant::now());
    command.args(["-q", "-f", "%U %S %M", "-o", "figures"]);
    command.arg(program).args(arguments).current_dir(folder);
    let output = command.stderr(Stdio::inherit()).output()?;
    let (seconds, status) = (start.elapsed().as_secs_f64(), output.status);
    ensure!(
        status.code() == Some(exit_code),
        "{}: {status}",
        program.display()
    );
    let figures = fs::read_to_string(folder.join("figures"))?;
    let figures: Vec<f64> = figures.split_whitespace().flat_map(str::parse).collect();
    let [user, system, kibibytes] = figures[..] else {
        bail!("time gave no figures");
    };
    Ok(Measured {
        seconds,
        cpu_seconds: user + system,
        peak_mib: kibibytes / 1024.0,
        output: String::from_utf8(output.stdout)?,
    })
}

/// The median run of each. They take turns, so that a busy moment is no one's alone.
pub fn medians<const N: usize>(
    rounds: usize,
    commands: [&dyn Fn() -> Result<Measured>; N],
) -> Result<[Measured; N]> {
    let mut all = commands.map(|_| Vec::new());
    for _ in 0..rounds {
        for (runs, command) in all.iter_mut().zip(commands) {
            runs.push(command()?);
        }
    }
    Ok(all.map(|mut runs| {
        runs.sort_by(|one, other| one.seconds.total_cmp(&other.seconds));
        runs.swap_remove(rounds / 2)
    }))
}

//! The CPU time of cold builds. The crates are downloaded beforehand.

use std::fs;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::architecture::Architecture;
use crate::guests;
use crate::profile::Profile;
use crate::shell::{Run, cargo, emptied, step, target_dir};

const MAX_SHARE: f64 = 0.6;
/// The unit of the times in /proc.
const TICKS_PER_SECOND: f64 = 100.0;

pub fn run() -> Result<()> {
    cargo("fetch --locked").run()?;
    let install = |profile: Profile| cargo(&format!("build --locked {}", profile.flags()));
    let small = measure("a small install", [install(Profile::Small)])?;
    let for_guests = Architecture::Amd64.static_build(Profile::Demo, guests::PROGRAMS)?;
    let xtask = cargo("build --locked --package xtask");
    let demo = measure("the demo", [xtask, for_guests])?;
    let full = measure("a full install", [install(Profile::Release)])?;

    println!("a full install: {full:.0} s");
    for (name, seconds) in [("a small install", small), ("the demo", demo)] {
        println!("{name}: {seconds:.0} s, or {:.0}%", 100.0 * seconds / full);
    }
    ensure!(
        small.max(demo) <= MAX_SHARE * full,
        "a build missed its target"
    );
    Ok(())
}

fn measure(name: &str, builds: impl IntoIterator<Item = Command>) -> Result<f64> {
    step(format_args!("Building {name} from cold"));
    let folder = emptied(target_dir().join("bench-builds"))?;
    let before = cpu_seconds_of_children()?;
    for mut build in builds {
        build.arg("--quiet").env("CARGO_TARGET_DIR", &folder);
        build.env_remove("CARGO_INCREMENTAL").run()?;
    }
    let seconds = cpu_seconds_of_children()? - before;
    fs::remove_dir_all(folder)?;
    Ok(seconds)
}

/// `cutime` and `cstime`, which are the 14th and 15th fields after the name.
fn cpu_seconds_of_children() -> Result<f64> {
    let stat = fs::read_to_string("/proc/self/stat")?;
    let (_, fields) = stat
        .rsplit_once(')')
        .context("no name in /proc/self/stat")?;
    let times = fields.split_whitespace().skip(13).take(2);
    Ok(times.map(str::parse::<f64>).sum::<Result<f64, _>>()? / TICKS_PER_SECOND)
}

//! The CPU time of one reading of a heap, at two sizes.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use super::measure::build_oomwhy;
use crate::heaps;
use crate::shell::command;

const RUNS: usize = 5;
const MAX_MS_FOR_TYPES: u64 = 100;
const SIZES_MIB: [u64; 2] = [128, 2048];

/// Each with the milliseconds that its holders may take: for any heap, and for each GiB.
const PROGRAMS: [(&str, u64, u64); 8] = [
    ("./heaps-c blocks", 1000, 0),
    (
        "java-25/bin/java -XX:+UseG1GC -Xmx3g -Xmn16m Heaps tickets",
        0,
        1500,
    ),
    (
        "java-25/bin/java -XX:+UseG1GC -Xmx4g -Xmn16m Heaps scans",
        0,
        1500,
    ),
    (
        "java-8/bin/java -XX:+UseSerialGC -Xmx3g -Xmn16m Heaps tickets",
        0,
        1500,
    ),
    ("python-3.15/bin/python heaps.py variables", 1000, 0),
    ("python-data/bin/python heaps.py pandas", 1000, 0),
    ("./heaps-go-1.26-profile receipts", 1000, 0),
    (
        "node-26/bin/node --max-old-space-size=4000 heaps.js members",
        1000,
        0,
    ),
];

pub fn run() -> Result<()> {
    let oomwhy = build_oomwhy()?;
    let (folder, mut is_met) = (heaps::compile()?, true);
    for (program, fixed_ms, ms_per_gib) in PROGRAMS {
        for mebibytes in SIZES_MIB {
            let mut start = command(&format!("env {program} {mebibytes} 0"));
            let start = start
                .current_dir(&folder)
                .stdin(Stdio::piped())
                .stdout(Stdio::piped());
            let mut child = start.spawn()?;
            let lines = BufReader::new(child.stdout.take().context("no output")?).lines();
            let is_ready = lines.map_while(Result::ok).any(|line| line == "ready");
            let runs: Result<Vec<_>> = (0..RUNS).map(|_| costs(&oomwhy, child.id())).collect();
            child.kill().and_then(|()| child.wait())?;
            ensure!(is_ready, "{program} failed");

            let runs = runs?;
            let [types, holders] = [0, 1].map(|part| {
                let mut all: Vec<_> = runs.iter().map(|run| run[part]).collect();
                *all.select_nth_unstable(RUNS / 2).1
            });
            println!("{program}, {mebibytes} MiB: types {types} ms, and then {holders} ms");
            is_met &=
                types <= MAX_MS_FOR_TYPES && holders <= fixed_ms + ms_per_gib * mebibytes / 1024;
        }
    }
    ensure!(is_met, "a reading missed its target");
    Ok(())
}

/// The inspector's own count, for its first answer and for its second.
fn costs(oomwhy: &Path, pid: u32) -> Result<[u64; 2]> {
    let output = Command::new(oomwhy)
        .args(["-v", "read-contents", &pid.to_string()])
        .output()?;
    let log = String::from_utf8(output.stderr)?;
    let cost = |line: &str| {
        line.split_once(" took ")?
            .1
            .strip_suffix(" ms")?
            .parse()
            .ok()
    };
    let mut costs = log.lines().filter_map(cost);
    Ok([
        costs.next().context(log.clone())?,
        costs.next().unwrap_or(0),
    ])
}

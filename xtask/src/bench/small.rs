//! Each command on a small input, where its start is most of the time.

use std::fs;

use anyhow::{Result, ensure};

use super::measure::{build_oomwhy, measure, medians};
use crate::fleet::Fleet;
use crate::shell::{emptied, target_dir};

const MAX_SECONDS: f64 = 0.05;
const RUNS: usize = 11;
const PASTE_BYTES: usize = 10 << 20;

const REPORT: &str = include_str!("../../../tracer/src/sources/kernel_log/fixtures/6.1-memcg.log");
const PASTE: &str = r#"Traceback (most recent call last):
  File "/srv/jobs/rollup.py", line 88, in <module>
    table = frame.pivot(index="day", columns="user")
MemoryError
"#;
const CHATTER: &str = "2026-03-14 09:30:11 INFO worker: wrote part # with 4096 rows, memory ok\n";

pub fn run() -> Result<()> {
    let oomwhy = build_oomwhy()?;
    let folder = emptied(target_dir().join("bench-small"))?;
    let one_day = Fleet {
        days: 1,
        pods_per_node: 110,
        deployments: 110,
    };
    one_day.write_node(&folder.join("history"), 0)?;
    let chatter = (0..PASTE_BYTES / CHATTER.len()).map(|it| CHATTER.replace('#', &it.to_string()));
    fs::write(folder.join("long"), chatter.collect::<String>() + PASTE)?;
    fs::write(folder.join("paste"), PASTE)?;
    fs::write(folder.join("kernel"), REPORT)?;

    let time = |words: &str| {
        let arguments: Vec<_> = words.split(' ').collect();
        let [measured] = medians(RUNS, [&|| measure(&folder, &oomwhy, &arguments, 0)])?;
        println!("{words}: {measured}");
        anyhow::Ok(measured.seconds)
    };
    time("explain long")?;
    let mut slowest = 0.0_f64;
    for words in [
        "--version",
        "explain paste",
        "explain kernel",
        "report history",
        "report -o list history",
        "report -o html history",
        "report -o json history",
        "size history",
        "size -o json history",
    ] {
        slowest = slowest.max(time(words)?);
    }
    ensure!(slowest <= MAX_SECONDS, "a command missed its target");
    Ok(())
}

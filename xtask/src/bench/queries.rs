//! `report` and `size` on a fleet's files, beside `DuckDB`.

use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};

use super::measure::{Measured, build_oomwhy, measure, medians};
use crate::duckdb;
use crate::fleet::Fleet;
use crate::shell::{Run, command, emptied, step, target_dir};

const NODES: u64 = 300;
const FLEET: Fleet = Fleet {
    days: 8,
    pods_per_node: 110,
    deployments: 6000,
};
const RUNS: usize = 9;

/// Each reads only the fields that it needs, and does not look for copies of an event.
const KILLS: &str = "SELECT victims[1].workload.kubernetes, count(*) AS kills, count(DISTINCT node), min(time), max(time)
    FROM read_ndjson('history/*', ignore_errors = true, columns = { time: 'TIMESTAMP', node: 'VARCHAR', type: 'VARCHAR',
        victims: 'STRUCT(workload STRUCT(kubernetes STRUCT(namespace VARCHAR, container VARCHAR, owner STRUCT(name VARCHAR))))[]' })
    WHERE type = 'kill' GROUP BY ALL ORDER BY kills DESC LIMIT 50";
const PEAKS: &str = "SELECT workload.kubernetes, max(peak_working_set_bytes) AS peak
    FROM read_ndjson('history/*', ignore_errors = true, columns = { type: 'VARCHAR', peak_working_set_bytes: 'BIGINT',
        workload: 'STRUCT(kubernetes STRUCT(namespace VARCHAR, container VARCHAR, owner STRUCT(name VARCHAR)))' })
    WHERE type = 'usage' GROUP BY ALL ORDER BY peak DESC LIMIT 50";

/// For a shell, in which `$0` is oomwhy.
const OTHER_WAYS: [&str; 8] = [
    "$0 report -o list history",
    "$0 report -o html history",
    "$0 report -o json history",
    "$0 report -o folded history",
    "$0 report --since 2026-03-08T23:00Z history",
    "cat history/* | $0 report",
    "$0 report packed",
    "gzip -dc packed/* | wc -c",
];

pub fn run() -> Result<()> {
    let oomwhy = build_oomwhy()?;
    let folder = emptied(target_dir().join("bench-queries"))?;
    step("Writing 8 days of 300 nodes");
    (0..NODES).try_for_each(|node| FLEET.write_node(&folder.join("history"), node))?;
    let pack = "cp -r history packed; gzip -r packed; sync; du -sm history";
    command("sh -ec").arg(pack).current_dir(&folder).run()?;

    let report = beside_duckdb(&folder, &oomwhy, ("report", "2400 kills"), KILLS);
    let size = beside_duckdb(&folder, &oomwhy, ("size", "6000 workloads"), PEAKS);
    for script in OTHER_WAYS {
        let arguments = ["-c", script, &oomwhy.to_string_lossy()];
        let [measured] = medians(3, [&|| measure(&folder, "sh".as_ref(), &arguments, 0)])?;
        println!("{}: {measured}", script.replace("$0", "oomwhy"));
    }
    fs::remove_dir_all(folder)?;
    report.and(size)
}

fn beside_duckdb(
    folder: &Path,
    oomwhy: &Path,
    (name, total): (&str, &str),
    query: &str,
) -> Result<()> {
    let duckdb = duckdb::program()?;
    let [own, peer]: [Measured; 2] = medians(
        RUNS,
        [&|| measure(folder, oomwhy, &[name, "history"], 0), &|| {
            measure(folder, &duckdb, &["-csv", "-c", query], 0)
        }],
    )?;
    ensure!(own.output.contains(total) && peer.output.lines().count() == 51);
    let ratio = own.cpu_seconds / peer.cpu_seconds;
    println!("{name}: {own}\n  DuckDB: {peer}; in CPU time {ratio:.2}");
    ensure!(ratio <= 1.0, "{name} missed its target");
    Ok(())
}

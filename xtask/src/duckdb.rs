//! Runs the manual's queries for DuckDB, and compares them with `report` and `size` on the same files.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, bail, ensure};
use serde_json::Value;

use crate::architecture::Architecture;
use crate::conda;
use crate::fleet::Fleet;
use crate::shell::{Run, cached, emptied, step, target_dir};

const PACKAGE: &str = "duckdb-cli=1.5.1";

pub fn program() -> Result<std::path::PathBuf> {
    let folder = cached(PACKAGE, |it| conda::create(&it.join("prefix"), PACKAGE))?;
    Ok(folder.join("prefix/bin/duckdb"))
}

/// The view, and then each query.
pub fn queries() -> Result<Vec<String>> {
    let page = fs::read_to_string("docs/fleet.md")?;
    let blocks = page.split("```sql\n").skip(1);
    Ok(blocks
        .filter_map(|it| Some(it.split_once("```")?.0.into()))
        .collect())
}

fn rows(folder: &Path, sql: &str) -> Result<Vec<Value>> {
    let mut duckdb = Command::new(program()?);
    let json = duckdb
        .args(["-json", "-c", sql])
        .current_dir(folder)
        .read()?;
    Ok(serde_json::from_str(&json)?)
}

pub fn test() -> Result<()> {
    step("Running the manual's queries in DuckDB");
    let folder = emptied(target_dir().join("duckdb"))?;
    let fleet = Fleet {
        days: 3,
        pods_per_node: 5,
        deployments: 15,
    };
    // The second copy of each node's files must not count.
    for (node, copy) in (0..6).flat_map(|node| [(node, "a"), (node, "b")]) {
        fleet.write_node(&folder.join("history").join(copy), node)?;
    }
    let torn = r#"{"schema":1,"id":"7","type":"ki"#;
    fs::write(folder.join("history/2026-03-01.torn.jsonl"), torn)?;
    let [view, kills, peaks] = &queries()?[..] else {
        bail!("docs/fleet.md has a query that is not checked");
    };
    let oomwhy = Architecture::Amd64
        .build_static(&["oomwhy"])?
        .join("oomwhy");
    let ask = |words: &str| {
        Command::new(&oomwhy)
            .args(words.split(' '))
            .current_dir(&folder)
            .read()
    };
    let text = |value: &Value| value.to_string().replace('"', "");

    let (list, kills) = (
        ask("report -o list history")?,
        rows(&folder, &format!("{view}{kills}"))?,
    );
    let list = list.split_whitespace().collect::<Vec<_>>().join(" ");
    for row in &kills {
        let [kills, namespace, owner, nodes] =
            ["kills", "namespace", "owner", "nodes"].map(|it| text(&row[it]));
        let line = format!(" {kills} Deployment {namespace}/{owner}, container app {nodes} nodes");
        ensure!(list.contains(&line), "report has no{line}: {list}");
    }
    ensure!(kills.len() == list.matches("Deployment").count());

    let (sizes, peaks) = (
        ask("size -o json history")?,
        rows(&folder, &format!("{view}{peaks}"))?,
    );
    ensure!(peaks.len() == sizes.lines().count());
    for size in sizes.lines().map(serde_json::from_str::<Value>) {
        let size = size?;
        let owner = &size["workload"]["kubernetes"]["owner"]["name"];
        let is_same =
            |row: &Value| row["owner"] == *owner && row["peak"] == size["peak_working_set_bytes"];
        ensure!(
            size["kills"] != 0 || peaks.iter().any(is_same),
            "no row agrees with {size}"
        );
    }
    Ok(())
}

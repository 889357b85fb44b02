//! `report --cluster` on 1,000 nodes, of which 10 hang.

#[path = "../../../tracer/tests/cluster/stand_in.rs"]
#[expect(dead_code, reason = "no node refuses here")]
mod stand_in;

use std::collections::HashMap;
use std::fs;
use std::sync::Mutex;

use anyhow::{Result, ensure};

use self::stand_in::Exec;
use super::measure::{build_oomwhy, measure};
use crate::fleet::Fleet;
use crate::shell::{emptied, step, target_dir};

const NODES: u64 = 1000;
const MAX_SECONDS: f64 = 30.0;
const MAX_MIB: f64 = 128.0;
const FLEET: Fleet = Fleet {
    days: 7,
    pods_per_node: 110,
    deployments: 20_000,
};

pub fn run() -> Result<()> {
    let oomwhy = build_oomwhy()?;
    let folder = emptied(target_dir().join("bench-cluster"))?;
    step("Writing a week of 1,000 nodes");
    let nodes: Vec<_> = (0..NODES).map(|it| format!("node-{it}")).collect();
    for (number, node) in (0..).zip(&nodes) {
        FLEET.write_node(&folder.join(node), number)?;
    }
    // Real nodes have cores of their own. So each answers once, and the timed run gets that answer.
    let (answers, program, histories) =
        (Mutex::new(HashMap::new()), oomwhy.clone(), folder.clone());
    stand_in::start(&folder.join("config"), &nodes, move |node, arguments| {
        let (Ok(mut answers), false) = (answers.lock(), node.ends_with("99")) else {
            return Exec::Hangs;
        };
        let run = || stand_in::run(&program, &histories.join(node), arguments);
        Exec::Ran(answers.entry(node.to_owned()).or_insert_with(run).clone())
    })?;
    let ask = || {
        measure(
            &folder,
            &oomwhy,
            &["report", "--kubeconfig=config", "-olist"],
            1,
        )
    };
    let (_, report) = (ask()?, ask()?);
    fs::remove_dir_all(&folder)?;

    println!("report --cluster: {report}");
    let words = report
        .output
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ");
    let hung: Vec<_> = nodes.iter().filter(|it| it.ends_with("99")).collect();
    let (_, ending) = words
        .split_once("6930 kills. This is incomplete: 10 of 1000")
        .unwrap_or_default();
    ensure!(
        hung.iter().all(|node| ending.contains(*node)),
        "the answer is wrong: {words}"
    );
    ensure!(
        report.seconds <= MAX_SECONDS && report.peak_mib <= MAX_MIB,
        "report --cluster missed its target"
    );
    Ok(())
}

//! Time and memory of `size` on a fleet's history, which takes 7 GB of disk while this runs.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::Path;

use anyhow::{Result, ensure};

use super::measure::{build_oomwhy, measure};
use crate::shell::{Run, command, emptied, step, target_dir};

const NODES: u64 = 1000;
const PODS_PER_NODE: u64 = 250;
const MAX_SECONDS: f64 = 20.0;
const MAX_MIB: f64 = 256.0;

/// One `usage` event for each pod and day.
struct History {
    days: u64,
    /// The number of a pod's Deployment, from the day and the pod's own number.
    deployment: fn(u64, u64) -> u64,
}

pub fn run() -> Result<()> {
    let oomwhy = build_oomwhy()?;

    step("Sizing 30 days of 1,000 nodes, whose Deployments have two pods each");
    let month = History {
        days: 30,
        deployment: |_, pod| pod % (NODES * PODS_PER_NODE / 2),
    };
    let page = size(&oomwhy, &month, 0)?;
    let total = format!("{} workloads. While", NODES * PODS_PER_NODE / 2);
    ensure!(page.contains(&total), "not every workload got a size");

    step("Sizing a million workloads, which is more than there is room for");
    let flood = History {
        days: 4,
        deployment: |day, pod| day * NODES * PODS_PER_NODE + pod,
    };
    size(&oomwhy, &flood, 1).map(drop)
}

/// Returns what `size` printed.
fn size(oomwhy: &Path, history: &History, exit_code: i32) -> Result<String> {
    let folder = emptied(target_dir().join("bench-sizes"))?;
    for day in 1..=history.days {
        (0..NODES).try_for_each(|node| history.write(&folder, day, node))?;
    }
    command("sync").run()?;
    let measured = measure(&folder, oomwhy, &["size", "."], exit_code);
    fs::remove_dir_all(folder)?;

    let measured = measured?;
    let total = measured
        .output
        .lines()
        .rfind(|it| it.contains(" workloads"));
    let events = history.days * NODES * PODS_PER_NODE;
    println!(
        "size, {events} events: {measured}\n  {}",
        total.unwrap_or_default()
    );
    ensure!(
        measured.seconds <= MAX_SECONDS && measured.peak_mib < MAX_MIB,
        "size missed its target"
    );
    Ok(measured.output)
}

impl History {
    fn write(&self, folder: &Path, day: u64, node: u64) -> io::Result<()> {
        let name = format!("2026-03-{day:02}.node-{node}.jsonl");
        let mut file = BufWriter::new(File::create(folder.join(name))?);
        for pod in node * PODS_PER_NODE..(node + 1) * PODS_PER_NODE {
            let id = day << 32 | pod;
            let deployment = (self.deployment)(day, pod);
            let (team, used) = (deployment % 500, (100 + deployment % 700) << 20);
            let uid = format!("{pod:08x}-0123-4567-89ab-0123456789ab");
            writeln!(
                file,
                r#"{{"schema":1,"id":"{id:032x}","time":"2026-03-{day:02}T12:00:00Z","node":"node-{node}","source":"sampler","type":"usage","scope":{{"level":"container","cgroup":"/kubepods/burstable/pod{uid}/{pod:064x}","limit_bytes":1073741824}},"workload":{{"kubernetes":{{"pod_uid":"{uid}","qos_class":"Burstable","namespace":"team-{team}","pod":"service-{deployment}-7d9f8b6c5-{pod:05x}","container":"app","owner":{{"kind":"Deployment","name":"service-{deployment}"}},"restart_count":0,"memory_request_bytes":1073741824,"memory_limit_bytes":1073741824}},"container":{{"id":"{pod:064x}","runtime":"containerd"}}}},"working_set_bytes":{used},"peak_working_set_bytes":{used},"peak_bytes":{used},"peak_cache_in_use_bytes":0,"runtimes":[],"observed_ms":86400000,"manifest":{{"owner_api_version":"apps/v1","requests":{{"cpu":"100m"}}}}}}"#
            )?;
        }
        file.flush()
    }
}

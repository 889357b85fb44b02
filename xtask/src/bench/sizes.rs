//! The memory of `size` on a fleet's history, which is piped to it as it is made up.

use std::fs;
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};

use crate::apt;
use crate::architecture::Architecture;
use crate::shell::{step, target_dir};

const NODES: u64 = 1000;
const PODS_PER_NODE: u64 = 250;
const MAX_MIB: f64 = 256.0;

/// One `usage` event for each pod and day.
struct History {
    days: u64,
    /// The number of a pod's Deployment, from the day and the pod's own number.
    deployment: fn(u64, u64) -> u64,
}

pub fn run() -> Result<()> {
    apt::ensure_tools(&[("time", "time")])?;
    let programs = Architecture::Amd64.build_static(&["oomwhy"])?;
    let oomwhy = programs.join("oomwhy");

    step("Sizing 30 days of 1,000 nodes, whose Deployments have two pods each");
    let month = History {
        days: 30,
        deployment: |_, pod| pod % (NODES * PODS_PER_NODE / 2),
    };
    let page = measure(&oomwhy, &month, 0)?;
    let total = format!("{} workloads. While", NODES * PODS_PER_NODE / 2);
    ensure!(page.contains(&total), "not every workload got a size");

    step("Sizing a million workloads, which is more than there is room for");
    let flood = History {
        days: 4,
        deployment: |day, pod| day * NODES * PODS_PER_NODE + pod,
    };
    measure(&oomwhy, &flood, 1).map(drop)
}

/// Returns what `size` printed.
fn measure(oomwhy: &Path, history: &History, exit_code: i32) -> Result<String> {
    let peak_file = target_dir().join("bench-sizes-peak");
    let start = Instant::now();
    let mut size = Command::new("time")
        .args(["-q", "-f", "%M %U", "-o"])
        .args([&peak_file, oomwhy])
        .args(["size", "-"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()?;
    history.write(BufWriter::new(size.stdin.take().context("no pipe")?))?;
    let output = size.wait_with_output()?;
    ensure!(
        output.status.code() == Some(exit_code),
        "size: {}",
        output.status
    );

    let figures = fs::read_to_string(&peak_file)?;
    let (kibibytes, cpu) = figures
        .trim()
        .split_once(' ')
        .context("time gave no peak")?;
    let peak_mib = kibibytes.parse::<f64>()? / 1024.0;
    let page = String::from_utf8(output.stdout)?;
    let total = page.lines().rfind(|line| line.contains(" workloads"));
    println!(
        "size: {} events in {:.0} s, {cpu} s of user time, and {peak_mib:.1} MiB\n  {}",
        history.days * NODES * PODS_PER_NODE,
        start.elapsed().as_secs_f64(),
        total.unwrap_or_default()
    );
    ensure!(peak_mib < MAX_MIB, "size missed its target");
    Ok(page)
}

impl History {
    fn write(&self, mut pipe: impl Write) -> io::Result<()> {
        for day in 1..=self.days {
            for pod in 0..NODES * PODS_PER_NODE {
                let (id, node) = (day << 32 | pod, pod / PODS_PER_NODE);
                let deployment = (self.deployment)(day, pod);
                let (team, used) = (deployment % 500, (100 + deployment % 700) << 20);
                let uid = format!("{pod:08x}-0123-4567-89ab-0123456789ab");
                writeln!(
                    pipe,
                    r#"{{"schema":1,"id":"{id:032x}","time":"2026-03-{day:02}T12:00:00Z","node":"node-{node}","source":"sampler","type":"usage","scope":{{"level":"container","cgroup":"/kubepods/burstable/pod{uid}/{pod:064x}","limit_bytes":1073741824}},"workload":{{"kubernetes":{{"pod_uid":"{uid}","qos_class":"Burstable","namespace":"team-{team}","pod":"service-{deployment}-7d9f8b6c5-{pod:05x}","container":"app","owner":{{"kind":"Deployment","name":"service-{deployment}"}},"restart_count":0,"memory_request_bytes":1073741824,"memory_limit_bytes":1073741824}},"container":{{"id":"{pod:064x}","runtime":"containerd"}}}},"working_set_bytes":{used},"peak_working_set_bytes":{used},"peak_bytes":{used},"peak_cache_in_use_bytes":0,"runtimes":[],"observed_ms":86400000,"manifest":{{"owner_api_version":"apps/v1","requests":{{"cpu":"100m"}}}}}}"#
                )?;
            }
        }
        pipe.flush()
    }
}

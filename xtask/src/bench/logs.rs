use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::{Result, ensure};

use super::measure::{build_oomwhy, measure, medians};
use crate::shell::{step, target_dir};

const LOG_BYTES: usize = 1 << 30;
const BYTES_PER_KILL: usize = 10_000_000;
const EVENTS: u64 = 1_000_000;
const RUNS: usize = 5;
const MAX_RATIO: f64 = 2.0;
const MAX_EXPLAIN_MIB: f64 = 16.0;
const MAX_REPORT_MIB: f64 = 64.0;

const REPORT: &str = include_str!("../../../tracer/src/sources/kernel_log/fixtures/6.1-memcg.log");
/// With words that nearly match, as a real node's log has.
const CHATTER: &[&str] = &[
    "systemd[1]: Started Session # of User backup.",
    "kubelet[812]: I0314 reconciler.go:#] \"Volume detached\" volume=\"kube-api-access\" result=ok",
    "sshd[#]: Accepted publickey for deploy from 192.0.2.7 port 50122 ssh2",
    "containerd[640]: level=info msg=\"shim disconnected\" id=# cgroup=/kubepods.slice memory=ok",
    "kernel: [#.000000] cni0: port 3(veth1) entered forwarding state",
    "systemd[1]: run-#.scope: Consumed 1.2s CPU time, 14.0M memory peak.",
    "app[#]: request will be retried: the process is still starting",
];

pub fn run() -> Result<()> {
    let oomwhy = build_oomwhy()?;
    let folder = target_dir().join("bench-logs");
    fs::create_dir_all(&folder)?;
    let outcome = explain(&oomwhy, &folder).and(report(&oomwhy, &folder));
    fs::remove_dir_all(folder)?;
    outcome
}

fn explain(oomwhy: &Path, folder: &Path) -> Result<()> {
    step("Writing a syslog of 1 GiB");
    let kills = write_syslog(&folder.join("syslog"))?;
    let [grep, explain] = medians(
        RUNS,
        [
            &|| {
                measure(
                    folder,
                    "grep".as_ref(),
                    &["-c", "Killed process", "syslog"],
                    0,
                )
            },
            &|| measure(folder, oomwhy, &["explain", "-ojson", "syslog"], 0),
        ],
    )?;
    fs::remove_file(folder.join("syslog"))?;
    ensure!(grep.output.trim() == kills.to_string() && explain.output.lines().count() == kills);
    let ratio = explain.seconds / grep.seconds;
    println!(
        "explain: {kills} kills in {:.2} s and {:.1} MiB; grep -c: {:.2} s; ratio {ratio:.2}",
        explain.seconds, explain.peak_mib, grep.seconds
    );
    ensure!(
        ratio <= MAX_RATIO && explain.peak_mib <= MAX_EXPLAIN_MIB,
        "explain missed its target"
    );
    Ok(())
}

fn report(oomwhy: &Path, folder: &Path) -> Result<()> {
    step("Writing a history of a million kills, each in a job of its own");
    write_history(&folder.join("history"))?;
    let report = measure(folder, oomwhy, &["report", "history"], 0)?;
    ensure!(report.output.contains(&format!("{EVENTS} kills")));
    println!(
        "report: {EVENTS} kills in {:.1} s and {:.1} MiB",
        report.seconds, report.peak_mib
    );
    ensure!(report.peak_mib < MAX_REPORT_MIB, "report missed its target");
    Ok(())
}

/// Returns how many kills it has.
fn write_syslog(path: &Path) -> Result<usize> {
    let mut file = BufWriter::new(File::create(path)?);
    let (mut written, mut kills) = (0, 0);
    for (number, chatter) in CHATTER.iter().cycle().enumerate() {
        let second = number / 200;
        let prefix = format!(
            "Mar 14 {:02}:{:02}:{:02} node1",
            second / 3600,
            second / 60 % 60,
            second % 60
        );
        let mut lines = vec![format!(
            "{prefix} {}\n",
            chatter.replace('#', &number.to_string())
        )];
        if written / BYTES_PER_KILL > kills {
            kills += 1;
            let messages = REPORT
                .lines()
                .map(|line| line.split_once("] ").map_or(line, |(_, message)| message));
            lines.extend(messages.map(|message| format!("{prefix} kernel: {message}\n")));
        }
        for line in lines {
            file.write_all(line.as_bytes())?;
            written += line.len();
        }
        if written >= LOG_BYTES {
            break;
        }
    }
    file.into_inner()?.sync_all()?;
    Ok(kills)
}

fn write_history(folder: &Path) -> Result<()> {
    const DAYS: u64 = 25;
    fs::create_dir_all(folder)?;
    for day in 1..=DAYS {
        let mut file = BufWriter::new(File::create(
            folder.join(format!("2026-03-{day:02}.node1.jsonl")),
        )?);
        for second in 0..EVENTS / DAYS {
            let job = day * EVENTS + second;
            let time = format!(
                "2026-03-{day:02}T{:02}:{:02}:{:02}Z",
                second / 3600,
                second / 60 % 60,
                second % 60
            );
            let victim = format!(
                r#"{{"pid":7,"tid":7,"comm":"solver","cmdline":["solver","--mesh","fine"],"uid":1000,"cgroup":"/slurm/uid_1000/job_{job}/step_0","anon_rss_bytes":330000000,"workload":{{"slurm":{{"job_id":{job},"step":"0"}}}}}}"#
            );
            writeln!(
                file,
                r#"{{"schema":1,"id":"{job:032x}","time":"{time}","node":"node1","source":"ebpf","type":"kill","killer":{{"kind":"kernel"}},"victims":[{victim}],"trigger":{victim},"scope":{{"constraint":"memcg","level":"slurm_job","limit_bytes":335544320}},"top_consumers":[{victim}],"timeline":[{{"offset_ms":-9000,"usage_bytes":1000000}},{{"offset_ms":0,"usage_bytes":335544320}}]}}"#
            )?;
        }
        file.flush()?;
    }
    Ok(())
}

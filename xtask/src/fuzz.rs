//! Runs libFuzzer on one of the parsers, with stable Rust.

use std::fs;
use std::process::Command;

use anyhow::Result;

use crate::shell::{Run, cargo, command, step, target_dir};

/// Coverage for oomwhy's own code only, so that the release build's dependencies serve as they are.
const INSTRUMENT: &str = "-Cpasses=sancov-module -Cllvm-args=-sanitizer-coverage-level=4 \
    -Cllvm-args=-sanitizer-coverage-inline-8bit-counters -Cllvm-args=-sanitizer-coverage-pc-table \
    -Cllvm-args=-sanitizer-coverage-trace-compares -Coverflow-checks -Cdebug-assertions";
const FEATURES: &str = "fuzz,libfuzzer-sys/link_libfuzzer";
const PATHS: &[&str] = &[
    "/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod0123abcd_0123_4567_89ab_0123456789ab.slice/crio-ID.scope/container",
    "/kubepods/besteffort/pod0123abcd-0123-4567-89ab-0123456789ab/ID",
    "/system.slice/kubepods-pod0123abcd_0123_4567_89ab_0123456789ab.slice:cri-containerd:ID",
    "/docker/ID",
    "/slurm_n1/uid_1000/job_42/step_0/task_1",
    "/system.slice/slurmstepd.scope/sEKNKTV3WPV500/step_batch/user/task_special",
    "/user.slice/user-1000.slice/user@1000.service/app.slice/libpod-ID.scope",
];
const MESSAGES: &str = "slurmstepd-n1: error: Detected 1 oom_kill event in StepId=2.0.
StepId=2.0 exceeded memory limit (2 > 1), being killed
Exceeded step memory limit at some point.
CUDA out of memory. Tried to allocate 2.00 GiB
RayOutOfMemoryError: More than 95% of the memory on node n1 is used (7.7 / 8.0 GB)
1 worker(s), kill details: Memory on the node (IP: 192.0.2.1, ID: a) was 1.1GB / 1.2GB (0.9)
Selected to kill: (Task: job ID=1, task name=a:B.__init__, pid=3, actual memory used=1GB)
Mar 14 09:30:00 n1 kernel: Killed process 7 (a)
[Sat Mar 14 09:30:00 2026] Killed process 8 (a)
2026-03-14T09:30:00.5+01:00 n1 kernel: Killed process 9 (a)
4,1,1000,-;Killed process 10 (a\\x0a)
{\"MESSAGE\":\"Killed process 11 (a)\",\"__REALTIME_TIMESTAMP\":\"1\",\"_BOOT_ID\":\"a\"}
";

#[derive(clap::Args)]
pub struct Fuzz {
    target: Target,
    /// How long to run
    #[arg(long, default_value_t = 600)]
    seconds: u32,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Target {
    /// All that `explain` reads
    Log,
    /// What a cgroup's path says of its workload
    CgroupPath,
    /// A workload's executable, its stack and Python's frames
    Executable,
}

impl Fuzz {
    pub fn run(self) -> Result<()> {
        let (name, max_len) = match self.target {
            Target::Log => ("log", 16_384),
            Target::CgroupPath => ("cgroup-path", 1024),
            Target::Executable => ("executable", 65_536),
        };
        let folder = target_dir().join("fuzz").join(name);
        let corpus = folder.join("corpus");
        fs::create_dir_all(&corpus)?;
        match self.target {
            Target::Log => {
                fs::write(corpus.join("messages"), MESSAGES)?;
                for entry in fs::read_dir("tracer/src/sources/kernel_log/fixtures")? {
                    let entry = entry?;
                    fs::copy(entry.path(), corpus.join(entry.file_name()))?;
                }
                // Each of these files has many cases, which make better seeds apart.
                for entry in fs::read_dir("tracer/src/commands/explain/fixtures")? {
                    let entry = entry?;
                    let cases = fs::read_to_string(entry.path())?;
                    for (index, case) in cases.split("\n=== ").enumerate() {
                        let text = case.split_once('\n').map_or(case, |(_, text)| text);
                        let name = format!("{}.{index}", entry.file_name().display());
                        fs::write(corpus.join(name), text)?;
                    }
                }
            }
            Target::Executable => {
                for (name, flags) in [
                    ("dwarf-5", "-gdwarf-5"),
                    ("dwarf-4", "-gdwarf-4"),
                    ("bare", "-s"),
                ] {
                    command(&format!("cc -O2 {flags} tests/runtimes/sites.c -o"))
                        .arg(corpus.join(name))
                        .run()?;
                }
            }
            Target::CgroupPath => {
                for (index, path) in PATHS.iter().enumerate() {
                    fs::write(
                        corpus.join(index.to_string()),
                        path.replace("ID", &"0f".repeat(32)),
                    )?;
                }
            }
        }

        step("Building the fuzzer");
        cargo(&format!(
            "rustc --locked --release --package oomwhy --features {FEATURES} -- {INSTRUMENT}"
        ))
        .run()?;
        // Moved, so that nothing takes it for the command.
        fs::rename(target_dir().join("release/oomwhy"), folder.join("fuzzer"))?;
        step(format_args!(
            "Fuzzing; an input that fails is left in {}",
            folder.display()
        ));
        Command::new("./fuzzer")
            .current_dir(&folder)
            .env("FUZZ_TARGET", name)
            .args([
                "corpus",
                "-timeout=10",
                "-rss_limit_mb=512",
                "-verbosity=0",
                "-print_final_stats=1",
            ])
            .args([
                format!("-max_total_time={}", self.seconds),
                format!("-max_len={max_len}"),
            ])
            .run()
    }
}

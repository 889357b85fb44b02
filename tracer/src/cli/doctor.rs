mod cluster;

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use serde::Serialize;

use crate::host::{Hierarchy, Host};
use crate::kernel_log::Follower;
use crate::output::{Format, Page, Text, json_line};
use crate::probes::{Attach, Obstacle, Probes};

#[derive(clap::Args)]
pub struct Doctor {
    /// How to print the checks
    #[arg(short, long, value_name = "FORMAT", value_enum, default_value_t)]
    output: Format,
    /// Check the Kubernetes cluster of your kubeconfig, in place of this machine
    #[arg(long)]
    cluster: bool,
}

#[serde_with::skip_serializing_none]
#[derive(Serialize)]
struct Check {
    #[serde(rename = "check")]
    name: &'static str,
    status: Status,
    detail: String,
    fix: Option<&'static str>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Status {
    Ok,
    /// Kills are reported, with less in them.
    Limited,
    Failed,
}

impl Check {
    fn ok(name: &'static str, detail: impl Into<String>) -> Self {
        Self {
            name,
            status: Status::Ok,
            detail: detail.into(),
            fix: None,
        }
    }

    fn limited(name: &'static str, detail: impl Into<String>, fix: &'static str) -> Self {
        Self {
            status: Status::Limited,
            fix: Some(fix),
            ..Self::ok(name, detail)
        }
    }

    fn blocked(name: &'static str, obstacle: &Obstacle) -> Self {
        Self::limited(name, obstacle.to_string(), obstacle.fix())
    }
}

impl Doctor {
    /// Exits with 1 if `trace` can't have its probes, or a node of the cluster has no agent.
    pub fn run(self) -> Result<ExitCode> {
        let checks = if self.cluster {
            cluster::checks()?
        } else {
            machine()
        };
        let report = match self.output {
            Format::Text => as_text(&checks),
            Format::Json => checks.iter().map(json_line).collect(),
        };
        io::stdout().write_all(report.as_bytes())?;
        let has_failed = checks.iter().any(|check| check.status == Status::Failed);
        Ok(if has_failed {
            ExitCode::FAILURE
        } else {
            ExitCode::SUCCESS
        })
    }
}

fn machine() -> Vec<Check> {
    let host = Host::new(None);
    let mut checks = vec![Check::ok(
        "kernel",
        format!("Linux {} on {}", host.kernel, std::env::consts::ARCH),
    )];
    checks.extend(probes());
    checks.extend([kernel_log(), cgroups(&host), processes(&host)]);
    checks
}

/// Features are found by trying them: version numbers say little about a vendor's kernel.
fn probes() -> Vec<Check> {
    let probes = match Probes::attach(Attach::Auto) {
        Ok(probes) => probes,
        Err(obstacle) => {
            let blocked = Check::blocked("probes", &obstacle);
            return vec![Check {
                status: Status::Failed,
                ..blocked
            }];
        }
    };
    let features = probes.features.iter().map(|(feature, state)| match state {
        Ok(()) => Check::ok(feature.name, feature.hook_names().join(", ")),
        Err(obstacle) => Check::blocked(feature.name, obstacle),
    });
    let step = Check::ok("probes", format!("attached by {}", probes.step));
    std::iter::once(step).chain(features).collect()
}

fn kernel_log() -> Check {
    match Follower::from_now() {
        Ok(_) => Check::ok("kernel log", "readable"),
        Err(_) => Check::limited(
            "kernel log",
            "not readable, so a kill's memory split comes from the last sample",
            "Run it with sudo, or grant CAP_SYSLOG.",
        ),
    }
}

fn cgroups(host: &Host) -> Check {
    const NAME: &str = "cgroups";
    match Hierarchy::find(&host.procfs) {
        Some(hierarchy) if hierarchy.is_whole() => {
            let version = if hierarchy.top.is_v1 { "v1" } else { "v2" };
            Check::ok(
                NAME,
                format!("{version} at {}", hierarchy.top.folder.display()),
            )
        }
        Some(_) => Check::limited(
            NAME,
            "only one branch is mounted, so other cgroups get no warnings and no long timelines",
            "Mount the host's /sys/fs/cgroup anywhere in the container, read-only.",
        ),
        None => Check::limited(
            NAME,
            "no memory controller is mounted, so there are warnings for the node only",
            "Mount /sys/fs/cgroup. If /proc/cmdline has cgroup_disable=memory, boot with cgroup_enable=memory.",
        ),
    }
}

fn processes(host: &Host) -> Check {
    const NAME: &str = "processes";
    if host.procfs.shows_all_processes() {
        Check::ok(NAME, "in the host's pid namespace")
    } else {
        Check::limited(
            NAME,
            "the host's are hidden, so consumers that survive have no command line or growth",
            "Share the host's pid namespace: hostPID in a pod, --pid=host in Docker.",
        )
    }
}

fn as_text(checks: &[Check]) -> String {
    let options = Text::for_stream(io::stdout());
    let mut page = Page::new(&options);
    for check in checks {
        let label = match check.status {
            Status::Ok => "ok",
            Status::Limited => "limited",
            Status::Failed => "FAILED",
        };
        let finding = format!("{}: {}", check.name, check.detail);
        page.row(
            label,
            std::iter::once(finding).chain(check.fix.map(Into::into)),
        );
    }
    page.finish()
}

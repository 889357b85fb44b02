//! `oomwhy doctor`: says what works here, what doesn't, and the fix.

mod agent;
mod check;
#[cfg(feature = "kubernetes")]
mod cluster;
mod notice;
mod service;

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;

use self::check::{Check, Status};
use self::service::Service;
use crate::host::{Hierarchy, Host};
use crate::platforms::kubernetes::access::Access;
use crate::render::{Format, Page, Text, json_line};
use crate::sources::contents;
use crate::sources::kernel_log::Follower;
use crate::sources::probes::{Attach, Probes};
use crate::sources::stacks::Stacks;

pub struct Doctor {
    pub output: Format,
    /// Check the Kubernetes cluster of the user's kubeconfig, in place of this machine.
    pub cluster: Option<Access>,
    /// Only send a notice to the webhook.
    pub tests_notice: bool,
}

impl Doctor {
    /// Exits with 1 if `trace` can't have its probes, a node of the cluster has no agent, or a notice fails.
    pub fn run(self) -> Result<ExitCode> {
        let checks = match &self.cluster {
            #[cfg(feature = "kubernetes")]
            Some(access) => cluster::checks(access)?,
            #[cfg(not(feature = "kubernetes"))]
            Some(_) => {
                anyhow::bail!("--cluster: this oomwhy was built without the feature `kubernetes`")
            }
            None => {
                let service = Service::find();
                for (name, value) in service.iter().flat_map(Service::missing_variables) {
                    // SAFETY: this process has not started a thread yet.
                    unsafe { std::env::set_var(name, value) };
                }
                if self.tests_notice {
                    vec![notice::check()]
                } else {
                    machine()
                        .into_iter()
                        .chain(agent::checks(service.as_ref()))
                        .collect()
                }
            }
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
    if checks.iter().all(|check| check.status != Status::Failed) {
        checks.push(stacks(&host));
    }
    checks.extend([kernel_log(), cgroups(&host), processes(&host), inspector()]);
    checks.push(contents());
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
    let facts =
        (probes.unknown_facts.iter()).map(|(fact, obstacle)| Check::blocked(fact, obstacle));
    std::iter::once(step).chain(features).chain(facts).collect()
}

fn stacks(host: &Host) -> Check {
    const NAME: &str = "stacks";
    match Stacks::check(&host.procfs) {
        Ok(hooks) if hooks.shared.is_some() => Check::ok(NAME, hooks.names().join(", ")),
        Ok(_) => Check::limited(
            NAME,
            "this kernel offers no hook on shared memory, so writers to tmpfs are not named",
            "Nothing else is affected. Another build of the kernel may have the hook.",
        ),
        Err(error) => Check::limited(
            NAME,
            format!("{error}, so no line of code is named"),
            "Stacks need x86-64 or arm64, a kernel with fentry and pages of 4 KiB, and the host's pid namespace.",
        ),
    }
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

fn inspector() -> Check {
    const NAME: &str = "inspector";
    match crate::inspector::check() {
        Ok(()) => Check::ok(NAME, "starts, and is confined by seccomp"),
        Err(error) => Check::limited(
            NAME,
            format!("{error:#}, so nothing is read of the workloads' own files and memory"),
            "Let oomwhy start a child process, and install a seccomp filter with prctl.",
        ),
    }
}

fn contents() -> Check {
    const NAME: &str = "contents";
    if contents::can_read_others() {
        Check::ok(NAME, "the inspector can read what a process's memory is")
    } else {
        Check::limited(
            NAME,
            "the inspector may not read other processes' memory, so only `run` says what it is",
            "Run it with sudo, or grant CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH. With kernel.yama.ptrace_scope=3, nothing may read it.",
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

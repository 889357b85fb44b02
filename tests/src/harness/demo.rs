//! Real kills in a throwaway guest, and what oomwhy prints for them.

use anyhow::{Result, ensure};

use crate::checks::{Schema, logged_victims};
use crate::lab::Lab;
use crate::machine::{Guest, Machine};
use crate::scenarios::paths::{CONTAINER, JOB, POD};
use crate::sites::{CATALOG_PY, IN_CONTAINER, line_with};

const OTHER_POD: &str = "kubepods.slice/kubepods-pod0b7c2e19_64d5_4a38_b1f0_93e8c5d2a746.slice";
const OTHER_CONTAINER: &str =
    "cri-containerd-41b8e07c5d92f36a0c7e4b1d98f52a63e0d7c4b19a8f5e2360d7c1b4a9e8f523.scope";

pub fn run(guest: &Guest) -> Result<()> {
    eprintln!(
        "==> Booting a guest with Linux {}, and starting `oomwhy trace` in it",
        guest.name
    );
    let schema = Schema::load()?;
    let mut lab = Lab::new(guest, Machine::boot(guest)?, &schema);
    lab.sh("hog adj=-1000 exec oomwhy trace --stacks auto --warn none >>/run/text 2>&1 & echo $! >/run/agent.pid");
    show(&mut lab)?;

    eprintln!("==> A Ray actor in a container of 128 MiB takes 100 MiB more at once\n");
    lab.cgroup(POD, "max");
    lab.cgroup(&format!("{POD}/{CONTAINER}"), "128M");
    lab.hog(&format!(
        "in={POD}/{CONTAINER} unshare=pid title=ray::ConsumerActor.run take=48M sleep=8 take=100M"
    ));
    show(&mut lab)?;

    eprintln!("==> Five ranks of 44 MiB start in a Slurm job of 200 MiB\n");
    lab.cgroup(JOB, "200M");
    lab.cgroup(&format!("{JOB}/step_0/user/task_0"), "max");
    lab.spawn(&format!(
        "in={JOB}/step_0/user/task_0 title=solver uid=1000 fork=5 in-turn take=44M ready hold"
    ));
    show(&mut lab)?;
    lab.sh(&format!(
        "xargs kill <$CG/{JOB}/step_0/user/task_0/cgroup.procs"
    ));

    if guest.overlay.is_none() {
        eprintln!("==> The last kill needs Debian's Python, and this host has no apt to fetch it");
        return Ok(());
    }
    eprintln!("==> A Python service in another container of 128 MiB leaks for 45 s\n");
    lab.cgroup(OTHER_POD, "max");
    lab.cgroup(&format!("{OTHER_POD}/{OTHER_CONTAINER}"), "128M");
    lab.hog(&format!(
        "in={OTHER_POD}/{OTHER_CONTAINER} unshare=pid exec {IN_CONTAINER} /usr/bin/python3 /app/catalog.py 0.2"
    ));
    let line = format!(
        "render_page (catalog.py:{})",
        line_with(CATALOG_PY, "# pages")
    );
    let text = show(&mut lab)?;
    for name in [&line, "cache, a dict of"] {
        ensure!(text.contains(name), "oomwhy did not name {name}");
    }
    Ok(())
}

/// Prints what the agent has written, once it has started and has caught up with the kernel.
fn show(lab: &mut Lab) -> Result<String> {
    let has_ended = "! kill -0 $(cat /run/agent.pid)";
    let text = lab.wait_until("oomwhy's report", |lab| {
        let text = lab.sh("cat /run/text");
        let rows = || text.lines().filter(|row| row.starts_with("  killed"));
        let is_told = |pid: &u64| rows().any(|row| row.contains(&format!("(pid {pid}")));
        let is_whole = !text.is_empty() && logged_victims(&lab.kernel_log).iter().all(is_told);
        (is_whole || lab.try_sh(has_ended).status == 0).then_some(text)
    });
    print!("{text}");
    ensure!(lab.try_sh(has_ended).status != 0, "oomwhy has stopped");
    lab.kernel_log.clear();
    lab.sh(": >/run/text");
    Ok(text)
}

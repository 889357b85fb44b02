//! Real kills in a throwaway guest, and what oomwhy prints for them.

use anyhow::{Result, ensure};

use crate::checks::{Schema, logged_victims};
use crate::lab::Lab;
use crate::machine::{Guest, Machine};
use crate::scenarios::paths::{CONTAINER, JOB, POD};

pub fn run(guest: &Guest) -> Result<()> {
    eprintln!(
        "==> Booting a guest with Linux {}, and starting `oomwhy trace` in it",
        guest.name
    );
    let schema = Schema::load()?;
    let mut lab = Lab::new(guest, Machine::boot(guest)?, &schema);
    lab.sh("hog adj=-1000 exec oomwhy trace --warn forecast >>/run/text 2>&1 & echo $! >/run/agent.pid");
    show(&mut lab)?;

    eprintln!("==> A container with a 128 MiB limit takes 100 MiB more at once\n");
    lab.cgroup(POD, "max");
    lab.cgroup(&format!("{POD}/{CONTAINER}"), "128M");
    lab.hog(&format!(
        "in={POD}/{CONTAINER} unshare=pid title=api-server take=48M sleep=8 take=100M"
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

    eprintln!("==> A Ray actor in a pod of 256 MiB leaks for 45 s\n");
    lab.cgroup(POD, "256M");
    lab.cgroup(&format!("{POD}/{CONTAINER}"), "max");
    lab.spawn(&format!(
        "in={POD}/{CONTAINER} title=raylet take=24M ready hold"
    ));
    lab.hog(&format!(
        "in={POD}/{CONTAINER} unshare=pid title=ray::ConsumerActor.run take=all@5M"
    ));
    show(&mut lab)
}

/// Prints what the agent has written, once it has started and has caught up with the kernel.
fn show(lab: &mut Lab) -> Result<()> {
    let has_ended = "! kill -0 $(cat /run/agent.pid)";
    let text = lab.wait_until("oomwhy's report", |lab| {
        let text = lab.sh("cat /run/text");
        let is_told = |pid: &u64| text.contains(&format!("(pid {pid}"));
        let is_whole = !text.is_empty() && logged_victims(&lab.kernel_log).iter().all(is_told);
        (is_whole || lab.try_sh(has_ended).status == 0).then_some(text)
    });
    print!("{text}");
    ensure!(lab.try_sh(has_ended).status != 0, "oomwhy has stopped");
    lab.kernel_log.clear();
    lab.sh(": >/run/text");
    Ok(())
}

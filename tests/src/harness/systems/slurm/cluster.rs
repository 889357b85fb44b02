//! A cluster of two nodes in one guest, which share one agent under the unit that ships.

use serde_json::Value;

use crate::lab::Lab;
use crate::systems::service;
pub use crate::systems::service::run_agent;

const SLURM_CONF: &str = "ClusterName=lab
SlurmctldHost=node1(127.0.0.1)
SlurmUser=slurm
StateSaveLocation=/var/lib/slurm/slurmctld
SlurmdSpoolDir=/var/lib/slurm/%n
SlurmdPidFile=/run/slurmd-%n.pid
ProctrackType=proctrack/cgroup
TaskPlugin=task/cgroup
JobAcctGatherType=jobacct_gather/linux
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SchedulerParameters=batch_sched_delay=0,sched_interval=2,bf_interval=3
SlurmdParameters=config_overrides
MessageTimeout=60
KillWait=2
ReturnToService=2
NodeName=node1 NodeAddr=127.0.0.1 CPUs=8 RealMemory=3600
NodeName=node2 NodeHostname=node1 NodeAddr=127.0.0.1 Port=6820 CPUs=2 RealMemory=400
PartitionName=p Nodes=node1 Default=YES State=UP DefMemPerCPU=100
PartitionName=both Nodes=node[1-2] State=UP DefMemPerCPU=100";
const CGROUP_CONF: &str = "CgroupPlugin=cgroup/v2\nConstrainRAMSpace=yes\nConstrainSwapSpace=yes";

pub const SETTINGS: &str = "OOMWHY_JOB_NOTES=beside\nOOMWHY_JOB_HISTORY=/shared/jobs";

pub fn set_up(lab: &mut Lab) {
    lab.write("/etc/slurm/slurm.conf", SLURM_CONF);
    lab.write("/etc/slurm/cgroup.conf", CGROUP_CONF);
    service::set_up(lab, "OOMWHY_STALLED_AFTER=4s");
    // A filesystem of its own can be frozen.
    lab.sh(
        "groupadd research; useradd --create-home --uid 1001 other; usermod -aG research user
        truncate -s 64M /shared.img; busybox mke2fs -F /shared.img; modprobe loop
        mkdir /shared; mount -t ext4 -o loop /shared.img /shared
        systemctl start munge slurmctld slurmd; systemd-run -p Delegate=yes slurmd -D -N node2",
    );
    lab.wait_for("sinfo -h -p both -o '%D %t' | grep -x '2 idle'");
}

pub fn begin(lab: &mut Lab) {
    lab.sh(
        "fsfreeze --unfreeze /shared 2>/dev/null || :; echo 0 >/proc/sys/vm/nr_hugepages
        echo 0 >/sys/kernel/mm/lru_gen/min_ttl_ms
        if ls -d /sys/fs/cgroup/system.slice/*slurmstepd.scope/job_*; then scancel -p p; scancel -p both; fi",
    );
    lab.wait_for("! ls -d /sys/fs/cgroup/system.slice/*slurmstepd.scope/job_*");
    lab.sh("rm -rf /home/user/* /home/other/*; mkdir -p -m 1777 /shared/jobs");
    run_agent(lab, SETTINGS);
}

/// A command line that runs as `user`, at home.
pub fn by(user: &str, command: &str) -> String {
    format!("cd /home/{user}; setpriv --reuid {user} --regid {user} --init-groups {command}")
}

/// Submits a batch script, and returns the job's id.
#[track_caller]
pub fn submit(lab: &mut Lab, user: &str, options: &str, script: &str) -> u64 {
    let sbatch = by(user, &format!("sbatch --parsable {options}"));
    lab.number(&format!("{sbatch} <<'END'\n#!/bin/sh\n{script}\nEND"))
}

/// What the controller has on record, once the job is in this state.
#[track_caller]
pub fn record_in_state(lab: &mut Lab, job: impl std::fmt::Display, state: &str) -> String {
    let record = lab.wait_for(&format!(
        "scontrol -o show job {job} | grep -Ev 'JobState=(PENDING|RUNNING|COMPLETING)' ||
         scontrol -o show job {job} | grep JobState={state}"
    ));
    crate::checks::assert_contains(&record, &format!("JobState={state} "));
    record
}

/// Waits for the summary of a job, or of one of its steps.
#[track_caller]
pub fn summary(lab: &mut Lab, job: u64, step: Option<&str>) -> Value {
    lab.wait_until("a summary", |lab| {
        lab.of_type("summary").into_iter().find(|summary| {
            let slurm = &summary["workload"]["slurm"];
            slurm["job_id"] == job && slurm["step"].as_str() == step
        })
    })
}

/// Waits for the first kill in a job.
#[track_caller]
pub fn kill_in(lab: &mut Lab, job: u64) -> Value {
    let is_there = |kill: &Value| kill["victims"][0]["workload"]["slurm"]["job_id"] == job;
    lab.wait_until("a kill", |lab| {
        lab.of_type("kill").into_iter().find(is_there)
    })
}

/// What `oomwhy report` tells a user, as one line, once it says `part`.
#[track_caller]
pub fn report(lab: &mut Lab, user: &str, arguments: &str, part: &str) -> String {
    let report = by(
        user,
        &format!("env OOMWHY_JOB_HISTORY=/shared/jobs oomwhy report {arguments}"),
    );
    once_it_says(lab, &report, part)
}

/// What a script prints, as one line, once that has `part`.
#[track_caller]
pub fn once_it_says(lab: &mut Lab, script: &str, part: &str) -> String {
    lab.wait_until(&format!("{part:?} from {script}"), |lab| {
        let text = lab.try_sh(script).stdout;
        let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
        text.contains(part).then_some(text)
    })
}

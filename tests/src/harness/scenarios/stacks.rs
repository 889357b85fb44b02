//! Which sampled pages count at a kill, on each kernel. `runtimes/stacks.rs` checks the frames.

use serde_json::Value;

use super::scenarios;
use crate::checks::{MIB, assert_contains, assert_json, list, number};
use crate::lab::Lab;

scenarios! {
    stacks_count_what_is_still_there: Every + OwnAgent,
    stacks_of_a_group_under_a_shared_limit: OneV2 + OwnAgent,
    stacks_on_a_full_node: One + OwnAgent,
    stacks_that_cannot_be_had: One + OwnAgent,
    stacks_in_a_storm: OneV2 + OwnAgent,
}

const AGENT: &str = "oomwhy trace -o json --stacks auto";

/// Asserts that the sites of a process have about `mebibytes`, in `hog`'s own code.
#[track_caller]
fn assert_sampled(kill: &Value, pid: u64, mebibytes: u64) {
    let all = &kill["allocations"];
    let is_in_hog = |site: &Value| {
        list(&site["frames"])
            .iter()
            .any(|frame| frame["file"] == "/bin/hog")
    };
    let own = (list(&all["sites"]).iter()).filter(|site| site["pid"] == pid && is_in_hog(site));
    let sampled = own.map(|site| number(&site["bytes"])).sum::<u64>() / MIB;
    assert!(
        sampled.abs_diff(mebibytes) <= (mebibytes / 8).max(5),
        "{pid} has {sampled} MiB: {all}"
    );
}

/// The agent reads a process's maps at its first sample, so each hog pauses after a few.
const START: &str = "take=2M sleep=0.5";

fn stacks_count_what_is_still_there(lab: &mut Lab) {
    let start = lab.start_agent(AGENT);
    lab.cgroup("app", "48M");
    let survivor = lab.spawn(&format!(
        "in=app {START} take=8M take=20M free=20M ready hold"
    ));
    lab.hog(&format!("in=app {START} take=all"));
    let kill = lab.kill();
    if lab.guest.uses_kprobes() {
        return assert_json!(kill, { "allocations": null });
    }
    assert_contains(&start["hooks"].to_string(), "shmem_add_to_page_cache");
    assert_sampled(&kill, survivor, 10);
    // This guest's programs are in memory, and such a file is never held.
    lab.sh("! ls -l /proc/$(cat /run/agent.pid)/fd | grep /bin/hog");
    assert_sampled(&kill, number(&kill["victims"][0]["pid"]), 37);
    // The loop that touches the pages is unrolled, and is still one site.
    assert!(
        number(&kill["allocations"]["sites"][0]["bytes"]) > 30 * MIB,
        "{kill}"
    );
    assert_json!(kill["allocations"]["last"], { "pid": kill["trigger"]["pid"] });
}

fn stacks_of_a_group_under_a_shared_limit(lab: &mut Lab) {
    lab.start_agent(AGENT);
    lab.cgroup("pod", "48M");
    lab.cgroup("pod/sidecar", "max");
    lab.cgroup("pod/app", "1G");
    lab.sh("echo 1 >$CG/pod/memory.oom.group");
    let sidecar = lab.spawn(&format!("in=pod/sidecar {START} take=12M ready hold"));
    lab.hog(&format!("in=pod/app {START} take=all"));
    let kill = lab.kill();
    assert_sampled(&kill, sidecar, 14);
    assert_sampled(&kill, number(&kill["victims"][0]["pid"]), 33);
}

/// No cgroup has a limit, and the victim is not the only holder.
fn stacks_on_a_full_node(lab: &mut Lab) {
    lab.start_agent(AGENT);
    lab.cgroup("steady", "max");
    lab.cgroup("growing", "max");
    let steady = lab.spawn("in=steady take=12M sleep=0.5 take=108M ready hold");
    lab.hog("in=growing take=12M sleep=0.5 take=all");
    let kill = lab.kill();
    let victim = &kill["victims"][0];
    assert_sampled(&kill, steady, 120);
    assert_sampled(
        &kill,
        number(&victim["pid"]),
        number(&victim["anon_rss_bytes"]) / MIB,
    );
}

/// Where the probes don't load, `on` is an error, and `auto` goes on without them.
fn stacks_that_cannot_be_had(lab: &mut Lab) {
    let samples = |start: Value| start["hooks"].to_string().contains("add_new_anon_rmap");
    assert!(!samples(
        lab.start_agent(&format!("{AGENT} --cmdline none"))
    ));
    lab.stop_agent();

    // A kernel whose BTF lacks a field that only the stack probes need.
    lab.sh(
        "sed 's/self_exec_id/self_exec_xx/' /sys/kernel/btf/vmlinux >/tmp/btf
        mount --bind /tmp/btf /sys/kernel/btf/vmlinux",
    );
    let refusal = lab.try_sh("timeout 120 oomwhy trace --stacks on");
    let doctor = lab.sh("oomwhy doctor -o json");
    let start = lab.start_agent(AGENT);
    lab.sh("umount /sys/kernel/btf/vmlinux; rm /tmp/btf");
    assert_ne!(refusal.status, 0);
    assert_contains(
        &refusal.stderr,
        "this kernel has no task_struct.self_exec_id",
    );
    assert_contains(&doctor, r#""check":"stacks","status":"limited""#);
    assert!(!samples(start));

    lab.cgroup("app", "16M");
    lab.hog("in=app take=all");
    assert_json!(lab.kill(), { "source": "ebpf", "allocations": null });
}

/// After every scenario, the victims must equal those in the kernel's log.
fn stacks_in_a_storm(lab: &mut Lab) {
    lab.start_agent(AGENT);
    lab.cgroup("storm1", "6M");
    lab.cgroup("storm2", "6M");
    lab.sh("for loop in 1 2; do
            for _ in $(seq 10); do hog in=storm$loop take=all || :; done 2>/dev/null &
        done; wait");
    assert!(lab.kills().len() >= 20);
}

//! The inspector on each kernel. `runtimes/harm.rs` has more, on a clock that allows for timing them.

use super::scenarios;
use crate::checks::{assert_json, list, logged_victims};
use crate::file_server::{APP, FileServer, INSPECTORS};
use crate::lab::Lab;

scenarios! {
    stalled_mount_holds_up_no_kill: Every + OwnAgent,
    inspector_can_only_read: Every,
    reading_a_victim_costs_no_second_kill: OneRecent + OwnAgent,
}

fn stalled_mount_holds_up_no_kill(lab: &mut Lab) {
    lab.cgroup("agent", "64M");
    lab.start_agent("hog in=agent exec oomwhy trace -o json --stacks auto --notify kill --on-event 'tee -a /tmp/hooked'");
    let server = stall_an_inspector(lab);
    lab.cgroup("app", "48M");
    lab.spawn("in=app take=8M ready hold");
    lab.hog("in=app take=2M sleep=0.5 take=all");
    let kill = lab.kill();
    assert_json!(kill["top_consumers"][1], { "cmdline": ["hog"] });
    assert_eq!(
        list(&kill["allocations"]["sites"]).is_empty(),
        lab.guest.uses_kprobes()
    );
    lab.wait_for("grep -q killer /tmp/hooked");
    lab.stop_agent();
    assert_eq!(lab.of_type("stop").len(), 1);
    server.end(lab);
    lab.wait_for(&format!("! {INSPECTORS} | grep ."));
}

/// Returns once an inspector hangs on a tenant's file beyond any signal, and has been replaced.
pub fn stall_an_inspector(lab: &mut Lab) -> FileServer {
    let server = FileServer::start(lab);
    FileServer::withhold_flushes(lab);
    lab.cgroup("tenant", "32M");
    lab.sh(&format!(
        "hog in=tenant exec {APP} take=8M hold >/dev/null 2>&1 &"
    ));
    // An agent has two inspectors, and two more once it has read a heap.
    lab.wait_for(&format!("{INSPECTORS} | wc -l | grep -x '[35]'"));
    server
}

fn inspector_can_only_read(lab: &mut Lab) {
    let pids = lab.wait_for(&format!(
        "pids=$({INSPECTORS}); [ $(for pid in $pids; do grep '^Seccomp:.2' /proc/$pid/status; done | wc -l) = 2 ]; echo $pids"
    ));
    for pid in pids.split_whitespace() {
        let found = lab.sh(&format!(
            "cd /proc/{pid}; awk '/^CapPrm/ {{ print $2 }}' status; wc -c <environ; ls fd
            awk '/^Max data/ {{ print $5 }}' limits"
        ));
        // CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH.
        let expected = ["0000000000080004", "0", "0", "1", "2", "8388608"];
        assert_eq!(found.split_whitespace().collect::<Vec<_>>(), expected);
    }
}

/// A victim's memory is not freed while a read of its arguments waits for a page.
fn reading_a_victim_costs_no_second_kill(lab: &mut Lab) {
    lab.cgroup("app", "max");
    lab.sh("mkfifo /tmp/go");
    lab.spawn("in=app name=bystander take=16M ready hold");
    let victim = lab.spawn("in=app ready create=/tmp/go take=all");
    let asker = lab.spawn(&format!("adj=-1000 inspect={victim}"));
    lab.sh(&format!(
        "cat /tmp/go; while [ -e /proc/{asker} ]; do sleep 1; done"
    ));
    lab.catch_up();
    assert_eq!(logged_victims(&lab.kernel_log), [victim].into());
}

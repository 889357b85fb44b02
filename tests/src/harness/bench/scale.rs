//! The agent on a node with many cgroups, under the DaemonSet's limit.

use super::{Sizes, mebibytes, peak, rss_anon};
use crate::lab::Lab;
use crate::scenarios::scenarios;

scenarios! {
    idle_at_500_cgroups: Every,
    churn_at_5000_cgroups: Every,
}

const MAX_INSTRUCTIONS_A_SECOND: f64 = 5e6;
const ROUNDS: u64 = 12;
const CHURN: u64 = 250;

fn start(lab: &mut Lab) {
    lab.cgroup("agent", "64M");
    lab.cgroup("many/first", "max");
    lab.start_agent("hog in=agent exec oomwhy trace -o json");
}

fn make(lab: &mut Lab, first: u64, count: u64, then: &str) {
    let names = format!("$(seq {first} {})", first + count - 1);
    lab.sh(&format!(
        "cd $CG/many; mkdir {names}; for name in {names}; do echo 16M >$name/memory.max; {then}; done"
    ));
}

fn idle_at_500_cgroups(lab: &mut Lab) {
    start(lab);
    make(
        lab,
        0,
        500,
        "hog in=many/$name take=1M hold >/dev/null 2>&1 & :",
    );
    lab.sh("sleep 120");
    let rate = lab.number(
        "used() { awk '/^usage_usec/ { print $2 }' $CG/agent/cpu.stat; }
         before=$(used); sleep 300; echo $((($(used) - before) * 1000 / 300))",
    ) as f64;
    println!(
        "        {:.2} million instructions a second; RssAnon {:.1} MiB",
        rate / 1e6,
        rss_anon(lab, "agent")
    );
    lab.stop_agent();
    lab.sh("echo 1 >$CG/many/cgroup.kill; sleep 5; rmdir $CG/many/[0-9]* $CG/agent");
    assert!(rate <= MAX_INSTRUCTIONS_A_SECOND, "it missed its target");
}

fn churn_at_5000_cgroups(lab: &mut Lab) {
    start(lab);
    make(lab, 0, 5000, ":");
    let mut sizes = Sizes::default();
    for round in 0..ROUNDS {
        let oldest = round * CHURN;
        lab.sh(&format!(
            "cd $CG/many; rmdir $(seq {oldest} {})",
            oldest + CHURN - 1
        ));
        make(lab, 5000 + oldest, CHURN, "hog in=many/$name take=1M");
        lab.sh("sleep 45");
        sizes.0.push(rss_anon(lab, "agent"));
    }
    let usage = mebibytes(lab.number("cat $CG/agent/memory.current"));
    println!(
        "        {sizes}; cgroup {usage:.1} MiB, peak {:.1} MiB",
        peak(lab, "agent")
    );
    assert_eq!(
        lab.number("awk '/^oom / { print $2 }' $CG/agent/memory.events"),
        0
    );
    lab.stop_agent();
    assert!(sizes.is_flat(), "it is not flat");
}

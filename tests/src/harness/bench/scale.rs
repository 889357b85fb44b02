//! A node with many cgroups: the agent under the DaemonSet's limit, and `top`.

use super::{Sizes, mebibytes, peak, rss_anon};
use crate::lab::Lab;
use crate::scenarios::scenarios;

scenarios! {
    idle_at_500_cgroups: Every,
    top_at_5000_cgroups: Every,
    usage_of_250_pods: Every,
    churn_at_5000_cgroups: Every,
}

const MAX_INSTRUCTIONS_A_SECOND: f64 = 5e6;
const ROUNDS: u64 = 12;
const CHURN: u64 = 250;
const MAX_FIRST_SCREEN_SECONDS: f64 = 2.0;
const MAX_TOP_MIB: f64 = 32.0;
const MAX_USAGE_MIB_A_DAY: f64 = 1.0;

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

fn top_at_5000_cgroups(lab: &mut Lab) {
    lab.cgroup("many/first", "max");
    make(lab, 0, 5000, ":");
    lab.write("/tmp/first_screen.py", include_str!("first_screen.py"));
    let printed = lab.sh("python3 /tmp/first_screen.py");
    lab.sh("rmdir $CG/many/[0-9]*");
    let figures: Vec<f64> = printed.split_whitespace().flat_map(str::parse).collect();
    let [workloads, seconds, peak] = figures[..] else {
        panic!("{printed}");
    };
    println!(
        "        {workloads} workloads: first screen after {seconds:.2} s; peak RSS {peak:.1} MiB"
    );
    assert!(workloads >= 5000.0);
    assert!(
        seconds <= MAX_FIRST_SCREEN_SECONDS && peak < MAX_TOP_MIB,
        "it missed its target"
    );
}

/// The agent is stopped for most of each hour, so that the guest's clock skips it. No API server
/// runs, and the pods have the names that the kubelet's log files give.
fn usage_of_250_pods(lab: &mut Lab) {
    let parent = "kubepods.slice/kubepods-burstable.slice";
    lab.cgroup(&format!("{parent}/first"), "max");
    lab.sh(&format!(
        "mkdir -p /var/log/containers; cd $CG/{parent}
        for number in $(seq 1000 1249); do
            name=checkout-7d9f8b6c5-$number id=$(printf %064d $number)
            pod=kubepods-burstable-pod0123${{number}}_0123_4567_89ab_0123456789ab.slice
            logs=/var/log/pods/shop_${{name}}_0123$number-0123-4567-89ab-0123456789ab/app
            mkdir -p $logs $pod/cri-containerd-$id.scope; echo +memory >$pod/cgroup.subtree_control
            echo 64M >$pod/cri-containerd-$id.scope/memory.max
            ln -s $logs/0.log /var/log/containers/${{name}}_shop_app-$id.log
            hog in={parent}/$pod/cri-containerd-$id.scope take=1M hold >/dev/null 2>&1 &
        done"
    ));
    lab.start_agent("oomwhy trace -o json --history /var/tmp/history");
    for _ in 0..48 {
        lab.sh("sleep 3; kill -STOP $(cat /run/agent.pid); sleep 3597; kill -CONT $(cat /run/agent.pid)");
    }
    lab.stop_agent();
    let days = lab
        .sh(r#"for day in /var/tmp/history/*.jsonl; do grep '"type":"usage"' $day | wc -c; done"#);
    let named =
        lab.number(r#"grep -oh '"pod":"checkout[^"]*' /var/tmp/history/*.jsonl | sort -u | wc -l"#);
    lab.sh("echo 1 >$CG/kubepods.slice/cgroup.kill; sleep 5; find $CG/kubepods.slice -depth -type d -delete");
    let days: Vec<_> = days.lines().flat_map(str::parse).map(mebibytes).collect();
    println!("        usage events of {named} pods, by day: {days:.2?} MiB");
    assert!(named == 250 && days.len() >= 3);
    assert!(
        days.iter().all(|&day| day <= MAX_USAGE_MIB_A_DAY),
        "it missed its target"
    );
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

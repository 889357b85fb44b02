//! What sampling stacks and reading heaps cost real programs, and the agent. The guest's clock counts instructions,
//! the agent's among them.

use super::contents::{warm_up_java, warm_up_node};
use super::stacks::warm_up;
use crate::bench::{peak, rss_anon};
use crate::lab::Lab;
use crate::scenarios::scenarios;
use crate::sites::share_of_first;

scenarios! {
    bench_programs_with_stacks: One + OwnAgent,
    bench_agent_with_50_workloads: One + OwnAgent,
    bench_heaps_near_their_limits: One + OwnAgent,
    bench_heaps_of_100_idle_workloads: One + OwnAgent,
}

const AGENT: &str = "oomwhy trace -o json --stacks on";
const MAX_RATIO: f64 = 1.01;
const MAX_RSS_ANON_MIB: f64 = 16.0;

/// Prints the time in nanoseconds.
pub const CLOCK: &str = "awk '/^now at/ { print $3; exit }' /proc/timer_list";

const PANDAS: &str = "frames.py report 1000000";
const COMPILE: &str = "gcc -O2 -S -o /dev/null -Wall -Werror routines.c";
const REDIS: &str =
    "sh -ec 'redis-server --port 0 --unixsocket /tmp/redis --save \"\" --loglevel nothing &
    until redis-cli -s /tmp/redis ping; do :; done
    redis-benchmark -s /tmp/redis -t set,get -n 60000 -r 1000000 -d 1000 -P 8 -q
    redis-cli -s /tmp/redis shutdown; wait'";

/// The instructions that a command takes under a limit of 1 GiB: the mean of two runs.
fn instructions(lab: &mut Lab, command: &str) -> f64 {
    let [first, second] = [(); 2].map(|()| {
        lab.number(&format!(
            "cd /programs; export PATH=/bin:/usr/bin OPENBLAS_NUM_THREADS=1; began=$({CLOCK})
            hog in=job exec {command} >/dev/null; echo $(($({CLOCK}) - began))"
        ))
    });
    first.midpoint(second) as f64
}

fn bench_programs_with_stacks(lab: &mut Lab) {
    lab.cgroup("job", "1G");
    let pandas = format!("python3 {PANDAS}");
    let programs = [("pandas", &*pandas), ("compile", COMPILE), ("Redis", REDIS)];
    let memray = format!("python3 -m memray run -qf -o /tmp/memray {PANDAS}");
    // The clock leaps ahead while the guest waits for a disk, so every file is read before.
    warm_up(lab);
    lab.sh(&format!(
        "cd /programs; export PATH=/bin:/usr/bin OPENBLAS_NUM_THREADS=1; {COMPILE}; {REDIS}; {pandas}
        python3 -m memray run -qf -o /tmp/memray frames.py report 1000
        cat /usr/bin/redis-server /usr/libexec/gcc/*/*/cc1 >/dev/null"
    ));
    let without = programs.map(|(_, command)| instructions(lab, command));
    let under_memray = instructions(lab, &memray);
    lab.start_agent(AGENT);
    let mut is_met = true;
    for ((name, command), without) in programs.into_iter().zip(without) {
        let ratio = instructions(lab, command) / without;
        println!(
            "        {name}: ×{ratio:.4} of {:.1} billion instructions",
            without / 1e9
        );
        is_met &= ratio <= MAX_RATIO;
    }
    println!(
        "        pandas under memray: ×{:.4}",
        under_memray / without[0]
    );
    assert!(is_met, "it missed a target");
}

/// Ten of them are then killed, so that it also has their names to look up.
fn bench_agent_with_50_workloads(lab: &mut Lab) {
    lab.cgroup("agent", "64M");
    // From a disk, so that its own code is charged to it.
    lab.sh("cp /bin/oomwhy /disk; sync; echo 3 >/proc/sys/vm/drop_caches");
    warm_up(lab);
    lab.start_agent(&format!("hog in=agent exec /disk/{AGENT}"));
    for index in 0..50 {
        let command = ["python3 sites.py idle", "./sites hold"][index % 2];
        lab.cgroup(&format!("work{index}"), "40M");
        lab.sh(&format!(
            "cd /programs; hog in=work{index} exec {command} >/dev/null 2>&1 & sleep 2"
        ));
    }
    let sampling = rss_anon(lab, "agent");
    for index in 0..10 {
        lab.sh(&format!("echo 8M >$CG/work{index}/memory.max; sleep 2"));
        let kill = lab.first_in("kill", &format!("work{index}"));
        share_of_first(
            &kill["allocations"],
            ["records", "load_cells"][index % 2],
            None,
        );
    }
    let (after, peak) = (rss_anon(lab, "agent"), peak(lab, "agent"));
    println!(
        "        RssAnon {sampling:.1} MiB, and {after:.1} MiB after the kills; peak {peak:.1} MiB"
    );
    assert!(
        sampling.max(after) <= MAX_RSS_ANON_MIB,
        "it missed its target"
    );
}

/// The agent and its inspectors, in the chart's 64 MiB.
fn start_limited_agent(lab: &mut Lab) {
    warm_up_java(lab);
    warm_up_node(lab);
    lab.cgroup("agent", "64M");
    lab.sh("echo +cpu >$CG/cgroup.subtree_control");
    lab.start_agent(&format!("hog in=agent exec {AGENT}"));
}

/// The percentage of a core that they take in the next five minutes.
fn agents_share(lab: &mut Lab) -> f64 {
    let used = "sed -n 's/^usage_usec //p' $CG/agent/cpu.stat";
    let microseconds = lab.number(&format!(
        "before=$({used}); sleep 300; echo $(($({used}) - before))"
    ));
    microseconds as f64 / 3e6
}

/// A reading pauses nothing, so a service that shares one core with the agent loses the agent's share.
fn bench_heaps_near_their_limits(lab: &mut Lab) {
    const PYTHON: &str = "import time
kept = {key: bytes(1000) for key in range(70_000)}
while True: kept.update((key, bytes(1000)) for key in range(9000)); time.sleep(0.1)";
    start_limited_agent(lab);
    lab.write("/tmp/service.py", PYTHON);
    let mut most = 0f64;
    for (name, limit, command) in [
        ("JVM", "140M", "java -Xmx72m Heaps window 99999 100"),
        (
            "Node",
            "150M",
            "node --max-old-space-size=64 heaps.js window 99999 100",
        ),
        ("Python", "96M", "python3 /tmp/service.py"),
    ] {
        lab.cgroup(name, limit);
        lab.sh(&format!(
            "cd /programs; hog in={name} exec {command} >/dev/null 2>&1 & sleep 30"
        ));
        let share = agents_share(lab);
        let used = lab.number(&format!(
            "cat $CG/{name}/memory.current; kill $(cat $CG/{name}/cgroup.procs)"
        ));
        println!(
            "        {name} at {} of {limit}: {share:.2}% of a core",
            used >> 20
        );
        most = most.max(share);
    }
    println!(
        "        the agent and its inspectors peaked at {:.1} MiB",
        peak(lab, "agent")
    );
    assert!(most <= 1.0, "it missed its target");
}

fn bench_heaps_of_100_idle_workloads(lab: &mut Lab) {
    start_limited_agent(lab);
    for index in 0..100 {
        let command = [
            "java -Xmx32m -Xint Heaps scans 1 9999999",
            "python3 heaps.py variables 1 9999999",
        ];
        lab.cgroup(&format!("idle{index}"), "128M");
        lab.sh(&format!(
            "cd /programs; hog in=idle{index} exec {} >/dev/null 2>&1 & sleep 1",
            command[index % 2]
        ));
    }
    lab.sh("sleep 60");
    let (share, peak) = (agents_share(lab), peak(lab, "agent"));
    assert_eq!(lab.number("cat $CG/idle*/cgroup.procs | wc -l"), 100);
    println!("        {share:.2}% of a core; the agent and its inspectors peaked at {peak:.1} MiB");
    lab.start_agent(&format!("hog in=agent exec {AGENT} --contents off"));
    lab.sh("sleep 30");
    println!("        {:.2}% with --contents off", agents_share(lab));
    assert!(share <= 0.5, "it missed its target");
}

//! What sampling stacks costs real programs, and the agent. The guest's clock counts instructions,
//! the agent's among them.

use super::stacks::warm_up;
use crate::bench::{peak, rss_anon};
use crate::lab::Lab;
use crate::scenarios::scenarios;
use crate::sites::share_of_first;

scenarios! {
    bench_programs_with_stacks: One + OwnAgent,
    bench_agent_with_50_workloads: One + OwnAgent,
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

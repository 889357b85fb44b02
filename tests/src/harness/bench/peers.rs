//! oomwhy beside the two `oomkill` tools, one after another in the same guest.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{peak, rss_anon};
use crate::checks::{list, logged_victims, number};
use crate::lab::Lab;
use crate::scenarios::scenarios;

scenarios! {
    oomwhy: Every,
    libbpf_tools: Every,
    bpftrace: Every,
    start_to_attached: Every,
    page_faults: Every,
}

const RUNS: usize = 5;
const LOOP_RUNS: usize = 11;
const FAULTS_IN_A_LOOP: f64 = 16_384.0;
const STORM_LOOPS: u64 = 4;
const VICTIMS: u64 = 200;
/// Follows whatever is timed. Reading the kernel's log takes the guest's only CPU from the tool,
/// and takes more of it the longer the log is.
const WAIT_IDLE: &str = "sleep 5";
/// A new agent looks twice at every process that was there before it.
const SETTLE: &str = "sleep 10";

struct Tool {
    command: &'static str,
    /// What it prints once it is attached, and for a kill.
    ready: &'static str,
    kill: &'static str,
    /// The pids that it reported, and how many had a command line.
    victims: fn(&mut Lab) -> (BTreeSet<u64>, u64),
}

/// With the tool and without, in instructions.
struct Cost {
    with: f64,
    without: f64,
}

struct Figures {
    forks: Cost,
    signals: Cost,
    slowest_line_ms: f64,
    has_every_victim: bool,
}

const OOMWHY: Tool = Tool {
    command: "oomwhy trace -o json --stacks off",
    ready: r#""type":"start""#,
    kill: r#""type":"kill""#,
    victims: |lab| {
        let tally: Value = serde_json::from_str(&lab.sh("hog tally </run/out")).expect("a tally");
        (
            list(&tally["tids"]).iter().map(number).collect(),
            number(&tally["with_cmdline"]),
        )
    },
};
const WITH_STACKS: Tool = Tool {
    command: "oomwhy trace -o json --stacks on",
    ..OOMWHY
};
const LIBBPF_TOOLS: Tool = peer("stdbuf -oL oomkill-libbpf");
const BPFTRACE: Tool = peer("oomkill.bt");

fn oomwhy(lab: &mut Lab) {
    let figures = OOMWHY.measure(lab);
    let is_met = figures.forks.ratio() <= 1.01
        && figures.signals.added() <= 300.0
        && figures.slowest_line_ms <= 1500.0
        && figures.has_every_victim;
    assert!(is_met, "it missed a target");
}

fn libbpf_tools(lab: &mut Lab) {
    LIBBPF_TOOLS.measure(lab);
}

fn bpftrace(lab: &mut Lab) {
    BPFTRACE.measure(lab);
}

/// The second start, since the clock leaps ahead while the guest waits for a disk.
fn start_to_attached(lab: &mut Lab) {
    let [without_stacks, ..] = [OOMWHY, WITH_STACKS, LIBBPF_TOOLS, BPFTRACE].map(|tool| {
        let [_, warm_ms] = [(); 2].map(|()| {
            let ms = tool.start(lab);
            stop(lab);
            ms
        });
        println!("        {}: {warm_ms:.0} ms", tool.command);
        warm_ms
    });
    assert!(without_stacks <= 600.0, "it missed its target");
}

/// A tool is started for each pair of runs, since its first workload costs it the most. The lower the
/// limit, the more pages are sampled.
fn page_faults(lab: &mut Lab) {
    let rows = [
        (OOMWHY, "4G"),
        (WITH_STACKS, "4G"),
        (WITH_STACKS, "256M"),
        (LIBBPF_TOOLS, "4G"),
        (BPFTRACE, "4G"),
    ];
    let [off, on, ..] = rows.map(|(tool, limit)| {
        let twice = |lab: &mut Lab| [(); 2].map(|()| time_loop(lab, "faults", limit));
        let rounds = [(); LOOP_RUNS].map(|()| {
            let without = twice(lab);
            tool.start(lab);
            lab.sh(SETTLE);
            let with = twice(lab);
            stop(lab);
            [with[0] / without[0], with[1] / without[1], without[1] / FAULTS_IN_A_LOOP]
        });
        let [first, second, each] = [0, 1, 2].map(|index| median(rounds.map(|it| it[index])));
        let command = tool.command;
        println!("        {command}, under {limit}: ×{first:.4} and then ×{second:.4}, of {each:.0} instructions");
        first.max(second)
    });
    assert!(off <= 1.003 && on <= 1.025, "it missed a target");
}

fn median(mut runs: [f64; LOOP_RUNS]) -> f64 {
    runs.sort_by(f64::total_cmp);
    runs[LOOP_RUNS / 2]
}

fn stop(lab: &mut Lab) {
    lab.sh("echo 1 >$CG/tool/cgroup.kill; until rmdir $CG/tool; do sleep 1; done; sleep 10");
}

const fn peer(command: &'static str) -> Tool {
    Tool {
        command,
        ready: "Tracing",
        kill: "OOM kill of PID",
        victims: |lab| {
            let pids = lab.sh(r"grep -oP 'OOM kill of PID \K\d+' /run/out");
            // They print a name of 15 bytes.
            (pids.lines().flat_map(str::parse).collect(), 0)
        },
    }
}

impl Cost {
    fn ratio(&self) -> f64 {
        self.with / self.without
    }

    fn added(&self) -> f64 {
        self.with - self.without
    }
}

impl Tool {
    fn measure(&self, lab: &mut Lab) -> Figures {
        let before = time_loops(lab);
        // So that its own code is charged to it.
        lab.sh("sync; echo 3 >/proc/sys/vm/drop_caches; hog");
        self.start(lab);
        lab.sh(SETTLE);
        let (idle, peak) = (rss_anon(lab, "tool"), peak(lab, "tool"));
        println!("        RssAnon {idle:.1} MiB idle, peak {peak:.1} MiB");
        let with = time_loops(lab);

        let mut lines_ms: Vec<_> = (0..RUNS).map(|_| self.time_a_kill(lab)).collect();
        lines_ms.sort_by(f64::total_cmp);
        let (median, slowest_line_ms) = (lines_ms[RUNS / 2], lines_ms[RUNS - 1]);
        println!("        kill to line: {median:.1} ms, at most {slowest_line_ms:.1} ms");
        let has_every_victim =
            self.count(lab, "storm", storm) & self.count(lab, "group kill", group_kill);

        stop(lab);
        let after = time_loops(lab);
        let [forks, signals] = [0, 1].map(|index| Cost {
            with: with[index],
            without: f64::midpoint(before[index], after[index]),
        });
        println!(
            "        fork and exit ×{:.4}, a signal {:+.0} of {:.0} instructions",
            forks.ratio(),
            signals.added(),
            signals.without
        );
        Figures {
            forks,
            signals,
            slowest_line_ms,
            has_every_victim,
        }
    }

    fn start(&self, lab: &mut Lab) -> f64 {
        lab.cgroup("tool", "max");
        lab.forget();
        lab.sh(&format!(
            ": >/run/out; echo starting >/dev/kmsg
             (hog in=tool adj=-1000 exec {} 2>>/run/agent.log | hog stamp >>/run/out) >/dev/null 2>&1 &
             {WAIT_IDLE}",
            self.command
        ));
        between(lab, "starting", self.ready)
    }

    fn time_a_kill(&self, lab: &mut Lab) -> f64 {
        lab.cgroup("single", "32M");
        lab.forget();
        lab.sh(&format!(
            "sleep 5; hog in=single take=all || :; {WAIT_IDLE}"
        ));
        between(lab, "invoked oom-killer", self.kill)
    }

    /// Whether it reported every victim, each with its command line.
    fn count(&self, lab: &mut Lab, name: &str, provoke: fn(&mut Lab)) -> bool {
        lab.forget();
        lab.sh(": >/run/out");
        provoke(lab);
        lab.sh("sleep 30");
        lab.catch_up();
        let (logged, (reported, with_cmdline)) =
            (logged_victims(&lab.kernel_log), (self.victims)(lab));
        let found = reported.intersection(&logged).count();
        let placed = lab.kernel_log.matches("] oom-kill:").count();
        println!(
            "        {name}: {found} of {} victims, {with_cmdline} with a command line; the log gave {placed} a cgroup",
            logged.len()
        );
        reported == logged && with_cmdline == logged.len() as u64
    }
}

/// The medians for forks and signals, in a cgroup with a limit.
fn time_loops(lab: &mut Lab) -> [f64; 2] {
    ["forks", "signals"].map(|name| median([(); LOOP_RUNS].map(|()| time_loop(lab, name, "1G"))))
}

fn time_loop(lab: &mut Lab, name: &str, limit: &str) -> f64 {
    lab.cgroup("loop", limit);
    lab.number(&format!("hog in=loop time={name}")) as f64
}

/// Milliseconds from one line of the kernel's log to another.
fn between(lab: &mut Lab, first: &str, second: &str) -> f64 {
    lab.wait_until(second, |lab| {
        let seconds = |text| {
            let line = lab.kernel_log.lines().find(|line| line.contains(text))?;
            line.split(['[', ']']).nth(1)?.trim().parse::<f64>().ok()
        };
        Some(1000.0 * (seconds(second)? - seconds(first)?))
    })
}

fn storm(lab: &mut Lab) {
    for index in 1..=STORM_LOOPS {
        lab.cgroup(&format!("storm{index}"), "1M");
    }
    lab.sh(&format!(
        "for loop in $(seq {STORM_LOOPS}); do
             for _ in $(seq {}); do hog in=storm$loop take=all || :; done 2>/dev/null &
         done; wait",
        VICTIMS / STORM_LOOPS
    ));
}

fn group_kill(lab: &mut Lab) {
    lab.cgroup("group", "128M");
    lab.sh("sleep 5; echo 1 >$CG/group/memory.oom.group");
    lab.spawn(&format!("in=group fork={} ready hold", VICTIMS - 1));
    lab.hog("in=group take=all");
}

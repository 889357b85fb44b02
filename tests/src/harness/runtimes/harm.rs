//! Reading one workload must cost nobody else. The agent has the chart's 64 MiB in each, inspectors and
//! hooks included, and any kill in its cgroup ends it.

use serde_json::Value;

use super::stacks::warm_up;
use crate::checks::{assert_json, list, number};
use crate::file_server::{APP, FileServer, INSPECTORS};
use crate::lab::Lab;
use crate::scenarios::scenarios;
use crate::sites::{SITES_C, assert_first, line_with};

scenarios! {
    harm_of_a_stopped_file_server: One + OwnAgent,
    harm_of_tenants_whose_files_all_hang: One + OwnAgent,
    harm_of_killing_the_inspectors: One + OwnAgent,
    harm_to_a_mount_that_is_done_with: One + OwnAgent,
    harm_to_a_container_that_runs_from_tmpfs: One + OwnAgent,
    harm_of_long_paths_in_inlined_calls: One + OwnAgent,
    harm_of_a_crash_loop_with_many_symbols: One + OwnAgent,
    harm_of_many_libraries: One + OwnAgent,
    harm_of_a_storm_to_the_history: One + OwnAgent,
}

const MAX_DELAY_SECONDS: f64 = 1.5;
const POD: &str = "kubepods/burstable/pod0b7c2e19";

/// Each line of the agent's also goes to the kernel's log, and so has a time there.
fn start_agent(lab: &mut Lab, flags: &str) {
    warm_up(lab);
    lab.cgroup("agent", "64M");
    lab.sh(
        "echo 1 >$CG/agent/memory.oom.group; mkfifo /tmp/lines; : >/tmp/hooked
        hog stamp </tmp/lines >>/run/events 2>/dev/null &",
    );
    lab.start_agent(&format!(
        "hog in=agent adj=0 exec sh -c \"exec oomwhy trace -o json --stacks on {flags} --notify kill \
            --on-event 'sh -c \\\"echo >>/tmp/hooked\\\"' >/tmp/lines\""
    ));
}

/// Stops the agent. It must have reported every kill in time, and run the hook for each.
#[track_caller]
fn assert_all_in_time(lab: &mut Lab) {
    lab.sh("sleep 2");
    lab.stop_agent();
    lab.wait_until("the agent's last line", |lab| lab.of_type("stop").pop());
    let time_of = |text: &str| {
        let line = lab.kernel_log.lines().find(|line| line.contains(text));
        let time = line.and_then(|line| line[1..].split(']').next()?.trim().parse::<f64>().ok());
        time.unwrap_or_else(|| panic!("the kernel's log lacks {text}"))
    };
    let delay = |kill: &Value| {
        let killed = time_of(&format!("Killed process {} ", kill["victims"][0]["tid"]));
        time_of(&kill["id"].to_string()) - killed
    };
    let slowest = lab.of_type("kill").iter().map(delay).fold(0.0, f64::max);
    println!("        the slowest kill took {slowest:.2} s");
    assert!(slowest <= MAX_DELAY_SECONDS);
    assert_eq!(lab.number("wc -l </tmp/hooked"), lab.kills().len() as u64);
}

/// A neighbour runs out of memory, in a program that is on a disk.
fn kill_a_neighbour(lab: &mut Lab, name: &str) -> Value {
    lab.cgroup(name, "64M");
    lab.sh(&format!("[ -e /disk/sites ] || cp /programs/sites /disk; hog in={name} exec /disk/sites || :; sleep 2"));
    lab.catch_up();
    lab.all_in("kill", name)
        .pop()
        .expect("the neighbour's kill, by now")
}

#[track_caller]
fn assert_named(kill: &Value) {
    assert_first(kill, "fill", Some(line_with(SITES_C, "// cells")), 70);
}

#[track_caller]
fn assert_counted(lab: &Lab, what: &str) {
    let losses = lab.of_type("loss");
    assert!(losses.iter().any(|loss| loss["what"] == what), "{losses:?}");
}

fn harm_of_a_stopped_file_server(lab: &mut Lab) {
    start_agent(lab, "");
    let server = FileServer::start(lab);
    lab.cgroup("ending", "32M");
    lab.cgroup("growing", "32M");
    lab.sh(&format!(
        "{APP} in=ending take=8M sleep=4 >/dev/null 2>&1 &
        {APP} in=growing take=2M sleep=4 take=all >/dev/null 2>&1 & sleep 2"
    ));
    server.stop(lab);
    for round in 0..3 {
        lab.sh("sleep 12");
        assert_named(&kill_a_neighbour(lab, &format!("neighbour{round}")));
    }
    assert_all_in_time(lab);
    assert_counted(lab, "stacks");
    server.end(lab);
}

fn harm_of_tenants_whose_files_all_hang(lab: &mut Lab) {
    start_agent(lab, "");
    let server = FileServer::start(lab);
    FileServer::withhold_flushes(lab);
    let docker = format!("system.slice/docker-{}.scope", "9f".repeat(32));
    for tenant in [POD, &docker, "lxc.payload.web"] {
        lab.cgroup(tenant, "max");
        lab.sh(&format!(
            "cd $CG/{tenant}; echo +memory >cgroup.subtree_control
            for child in $(seq 32); do
                mkdir $child; echo 8M >$child/memory.max
                hog in={tenant}/$child exec {APP} take=2M hold >/dev/null 2>&1 &
            done; sleep 2"
        ));
    }
    lab.sh("sleep 60");
    // One is left behind for each tenant.
    let all = lab.sh("ps -o pid,ppid,stat,args | grep oomwhy");
    assert_eq!(lab.number(&format!("{INSPECTORS} | wc -l")), 2 + 3, "{all}");
    lab.cgroup("neighbour", "64M");
    lab.spawn("in=neighbour take=3M ready hold");
    let kill = kill_a_neighbour(lab, "neighbour");
    assert_named(&kill);
    assert_json!(kill["top_consumers"][1], { "cmdline": ["hog"] });
    assert_all_in_time(lab);
    server.end(lab);
}

fn harm_of_killing_the_inspectors(lab: &mut Lab) {
    start_agent(lab, "");
    lab.cgroup("killer", "max");
    lab.write(
        "/tmp/killer",
        &format!(
            "while :; do {INSPECTORS} | tee -a /tmp/killed | xargs -r kill -9; sleep 0.02; done"
        ),
    );
    lab.sh("hog in=killer exec sh /tmp/killer >/dev/null 2>&1 &");
    for round in 0..5 {
        kill_a_neighbour(lab, &format!("during{round}"));
    }
    lab.sh("xargs kill -9 <$CG/killer/cgroup.procs || :; sleep 2");
    assert!(lab.number("sort -u /tmp/killed | wc -l") > 10);
    assert_named(&kill_a_neighbour(lab, "after"));
    assert_all_in_time(lab);
}

fn harm_to_a_mount_that_is_done_with(lab: &mut Lab) {
    start_agent(lab, "");
    for (name, command) in [
        ("exits", "/tmp/mount/hog take=8M sleep=3"),
        (
            "becomes-another",
            "/tmp/mount/hog take=8M sleep=3 exec hog take=8M hold",
        ),
        (
            "closes-its-library",
            "/programs/plugins close /tmp/mount/plugin.so",
        ),
        ("is-killed", "/tmp/mount/sites hold"),
    ] {
        lab.cgroup(name, "32M");
        // The agent must have had a hold on the mount, or this would show nothing.
        lab.sh(&format!(
            "mkdir -p /disk/app /tmp/mount; cp /bin/hog /programs/sites /programs/plugin.so /disk/app
            mount --bind /disk/app /tmp/mount; hog in={name} exec {command} >/dev/null 2>&1 & pid=$!
            sleep 2; ls -l /proc/$(cat /run/agent.pid)/fd | grep /tmp/mount; rm /disk/app/*
            [ {name} != is-killed ] || echo 4M >$CG/{name}/memory.max
            while grep -q /tmp/mount /proc/$pid/maps; do sleep 0.1; done
            sleep 3; umount /tmp/mount"
        ));
    }
    assert_named(&lab.first_in("kill", "is-killed"));
    assert_all_in_time(lab);
}

fn harm_to_a_container_that_runs_from_tmpfs(lab: &mut Lab) {
    start_agent(lab, "");
    lab.cgroup(POD, "96M");
    let start = format!(
        "mkdir -p /tmp/own; mount -t tmpfs own /tmp/own
        hog in={POD} exec sh -ec 'cp /programs/sites /tmp/own; dd if=/dev/zero of=/tmp/own/data bs=1M count=60'"
    );
    lab.sh(&format!(
        "{start}; hog in={POD} exec /tmp/own/sites || :; umount -l /tmp/own; sleep 0.2
        {start}; umount /tmp/own"
    ));
    assert_all_in_time(lab);
    let [kill] = &lab.kills()[..] else {
        panic!("the restart was killed too");
    };
    assert_named(kill);
}

fn harm_of_long_paths_in_inlined_calls(lab: &mut Lab) {
    start_agent(lab, "");
    for name in ["inlined-latin-1", "inlined-controls"] {
        lab.cgroup(name, "64M");
        lab.sh(&format!(
            "cp /programs/{name} /disk; hog in={name} exec /disk/{name} || :; sleep 3"
        ));
        let kill = lab.first_in("kill", name);
        assert!(
            kill.to_string().len() < 64 << 10,
            "{name} has {} bytes",
            kill.to_string().len()
        );
        assert!(
            kill["allocations"]["sites"][0]
                .to_string()
                .contains(r#""function":"site1"#)
        );
    }
    assert_named(&kill_a_neighbour(lab, "neighbour"));
    assert_all_in_time(lab);
}

fn harm_of_a_crash_loop_with_many_symbols(lab: &mut Lab) {
    lab.sh("python3 /programs/pad_symbols.py /programs/sites /disk/padded; sync");
    start_agent(lab, "");
    lab.cgroup(POD, "8M");
    // Each round has a new file, as far as anyone can tell, so nothing that was looked up serves the next.
    lab.sh(&format!(
        "for _ in $(seq 30); do touch /disk/padded; hog in={POD} exec /disk/padded || :; done"
    ));
    assert_named(&kill_a_neighbour(lab, "neighbour"));
    assert_all_in_time(lab);
    assert_counted(lab, "stacks");
}

fn harm_of_many_libraries(lab: &mut Lab) {
    start_agent(lab, "");
    for child in 0..12 {
        lab.cgroup(&format!("{POD}/{child}"), "32M");
        lab.sh(&format!(
            "mkdir /disk/{child}; for name in $(seq 47); do cp /programs/plugin.so /disk/{child}/$name.so; done
            hog in={POD}/{child} exec /programs/plugins keep /disk/{child}/*.so >/tmp/out 2>&1 &
            until grep -q loaded /tmp/out; do sleep 0.5; done; rm /tmp/out"
        ));
    }
    assert_named(&kill_a_neighbour(lab, "neighbour"));
    assert!(lab.number("ls /proc/$(cat /run/agent.pid)/fd | wc -l") < 200);
    // Past the files that may be held, even the pod itself loses no names.
    lab.sh(&format!("echo 4M >$CG/{POD}/11/memory.max"));
    let kill = lab.first_in("kill", &format!("{POD}/11"));
    assert_first(&kill, "take", None, 95);
    assert_all_in_time(lab);
}

fn harm_of_a_storm_to_the_history(lab: &mut Lab) {
    const KILLS: u64 = 250;
    lab.start_agent("oomwhy trace -o json --history /tmp/history --history-max-size 1M");
    let quiet = kill_a_neighbour(lab, "quiet");
    lab.cgroup(POD, "4M");
    lab.sh(&format!(
        "for _ in $(seq {KILLS}); do hog in={POD} take=all -- $(seq 700) || :; done"
    ));
    let kills = lab.kills().len() as u64;
    lab.stop_agent();
    let stored = lab.sh("oomwhy report -o json /tmp/history");
    let mut stored = lab.parse_events(&stored);
    stored.retain(|event| event["type"] == "kill" && event["recovered"] != true);
    assert!(stored.contains(&quiet));
    let counts = stored
        .iter()
        .map(|kill| 1 + kill.get("repeats_omitted").map_or(0, number));
    assert_eq!(counts.sum::<u64>(), kills);
    assert!(
        stored
            .iter()
            .any(|kill| kill["abridged"] == true && list(&kill["timeline"]).is_empty())
    );
    let page = lab.sh("oomwhy report --pod 0b7c2e19 /tmp/history");
    assert!(
        page.contains(" kills in ") && page.contains("command"),
        "{page}"
    );
}

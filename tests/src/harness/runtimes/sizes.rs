//! Real programs under generous limits, and then under the ones that `size` gives them.

use serde_json::Value;

use super::advice::create_database;
use super::bench::CLOCK;
use crate::checks::{AS_A_DAY, MIB, assert_contains, assert_json, list, number};
use crate::lab::Lab;
use crate::scenarios::scenarios;

scenarios! {
    sizes_keep_the_throughput_of_services: One + OwnAgent,
    sizes_keep_the_throughput_of_batch_jobs: One + OwnAgent,
    sizes_lower_a_heap_with_its_limit: One + OwnAgent,
    sizes_leave_an_unread_heap_alone: One + OwnAgent,
}

const AGENT: &str = "oomwhy trace -o json --history /tmp/history";
const GENEROUS_MIB: u64 = 1024;
const MIN_THROUGHPUT: f64 = 0.9;

/// A server, the command that warms it up, and the one that is timed.
const SERVICES: [(&str, &str, &str, &str); 2] = [
    (
        "redis",
        "redis-server --port 0 --unixsocket /tmp/redis --save '' --loglevel nothing --enable-debug-command yes",
        "until redis-cli -s /tmp/redis debug populate 100000 key 1000; do sleep 1; done",
        "redis-benchmark -s /tmp/redis -t get,set -n 10000 -r 10000 -d 1000 -P 16 -q",
    ),
    (
        // Its tables are far larger than its own buffers, so it relies on the page cache.
        "postgres",
        "postgres -D /disk/.postgres -c listen_addresses= -c unix_socket_directories=/tmp -c fsync=off \
            -c jit=off -c autovacuum=off -c max_parallel_workers=0",
        "until pg_isready -q; do sleep 1; done; psql -c \"$QUERY\" -c \"$QUERY\"",
        "psql -c \"$QUERY\" -c \"$QUERY\" -c \"$QUERY\"",
    ),
];
const ENVIRONMENT: &str = "export PATH=/bin:/usr/bin:/usr/lib/postgresql/17/bin PGHOST=/tmp PGDATABASE=postgres
    export QUERY='SELECT count(*) FROM (TABLE pages1 UNION ALL TABLE pages2 UNION ALL TABLE pages3)'; cd /programs";

fn unit(name: &str) -> String {
    format!("system.slice/{name}.service")
}

/// A new cgroup for a unit. No file of the disk is in the page cache, so that the run pays for its own.
fn prepare(lab: &mut Lab, name: &str, mebibytes: u64) -> String {
    lab.sh(&format!("[ ! -e $CG/{0} ] || until rmdir $CG/{0}; do sleep 1; done; sync; echo 3 >/proc/sys/vm/drop_caches", unit(name)));
    lab.cgroup(&unit(name), &format!("{mebibytes}M"));
    format!("hog in={} uid=1000 exec", unit(name))
}

/// `as_a_day` stretches each run to a day of watching.
fn size_of(lab: &mut Lab, name: &str, as_a_day: bool) -> Value {
    let stretch = if as_a_day { AS_A_DAY } else { "" };
    let lines = lab.sh(&format!(
        "sleep 10; cat /tmp/history/* | sed '{stretch}' | oomwhy size -o json -"
    ));
    let is_wanted = |size: &Value| size["workload"]["systemd"]["unit"] == format!("{name}.service");
    lab.parse_events(&lines)
        .into_iter()
        .find(is_wanted)
        .expect("a size")
}

/// `time` gives the time of the work under a limit in MiB.
#[track_caller]
fn assert_lowered_at_no_cost(
    lab: &mut Lab,
    name: &str,
    as_a_day: bool,
    mut time: impl FnMut(&mut Lab, u64) -> u64,
) {
    let before = time(lab, GENEROUS_MIB);
    let size = size_of(lab, name, as_a_day);
    assert!(size["advice"][0]["kind"] == "lower_limit", "{size}");
    let mebibytes = number(&size["suggested_bytes"]) / MIB;
    let throughput = before as f64 / time(lab, mebibytes) as f64;
    println!(
        "        {name}: {GENEROUS_MIB} MiB → {mebibytes} MiB, at {:.0}% of its throughput",
        100.0 * throughput
    );
    assert!(
        throughput >= MIN_THROUGHPUT && lab.kills().is_empty(),
        "{size}"
    );
}

fn sizes_keep_the_throughput_of_services(lab: &mut Lab) {
    create_database(lab);
    lab.start_agent(AGENT);
    for (name, server, warm_up, work) in SERVICES {
        assert_lowered_at_no_cost(lab, name, true, |lab, mebibytes| {
            let start = prepare(lab, name, mebibytes);
            lab.write("/tmp/warm-up", &format!("{warm_up}; {work}; sleep 20"));
            lab.write("/tmp/work", work);
            lab.number(&format!(
                "{ENVIRONMENT}; {start} {server} >/dev/null 2>&1 & server=$!
                hog uid=1000 exec sh -e /tmp/warm-up >/dev/null 2>&1
                began=$({CLOCK}); hog uid=1000 exec sh -e /tmp/work >/dev/null; echo $(($({CLOCK}) - began))
                sleep 5; kill $server; wait $server"
            ))
        });
    }
}

/// Each rereads a file of 300 MiB, which is more than a quarter of its limit.
fn sizes_keep_the_throughput_of_batch_jobs(lab: &mut Lab) {
    lab.sh("dd if=/dev/zero of=/disk/index bs=1M count=300; chmod a+r /disk/index");
    lab.start_agent(AGENT);
    for name in ["map", "read"] {
        assert_lowered_at_no_cost(lab, name, false, |lab, mebibytes| {
            let start = prepare(lab, name, mebibytes);
            let job = format!("{start} python3 batch.py {name} /disk/index 20");
            let run = |lab: &mut Lab| {
                lab.number(&format!(
                    "{ENVIRONMENT}; began=$({CLOCK}); {job}; echo $(($({CLOCK}) - began)); sleep 10"
                ))
            };
            let [_cold, _, warm] = [(); 3].map(|()| run(lab));
            // The agent writes the runs that it has added up when it stops.
            lab.start_agent(AGENT);
            warm
        });
    }
}

fn sizes_lower_a_heap_with_its_limit(lab: &mut Lab) {
    lab.start_agent(AGENT);
    for (name, command) in [
        ("jvm", "java {} Heaps window 200 100"),
        ("node", "node {} heaps.js window 200 100"),
    ] {
        let run = |lab: &mut Lab, mebibytes, flags: &str| {
            let (start, command) = (prepare(lab, name, mebibytes), command.replace("{}", flags));
            lab.sh(&format!("{ENVIRONMENT}; {start} {command} </dev/null"))
        };
        run(lab, 4 * GENEROUS_MIB, "");
        let size = size_of(lab, name, true);
        assert_json!(size["advice"][0], { "kind": "lower_limit" });
        let flag = |it: &Value| {
            ["name", "value"]
                .map(|key| it[key].as_str().expect("text"))
                .concat()
        };
        let flags: Vec<_> = list(&size["advice"][0]["settings"])
            .iter()
            .map(flag)
            .collect();
        let mebibytes = number(&size["suggested_bytes"]) / MIB;
        println!("        {name}: {mebibytes} MiB with {flags:?}");
        assert!(!flags.is_empty());
        assert_contains(&run(lab, mebibytes, &flags.join(" ")), "ready");
    }
}

fn sizes_leave_an_unread_heap_alone(lab: &mut Lab) {
    for (name, flags, command, reason) in [
        (
            "jvm",
            "--contents off",
            "java Service cache 8",
            "It runs the JVM",
        ),
        (
            "node",
            "--contents off",
            "node -e 'process.title = \"next-server\"; setTimeout(() => {}, 5000)'",
            "It runs Node",
        ),
        // Its step in Node falls between two samples.
        (
            "script",
            "",
            "sh -c 'sleep 3; node -e 0; sleep 3'",
            "It runs Node",
        ),
    ] {
        lab.start_agent(&format!("{AGENT} {flags}"));
        let start = prepare(lab, name, GENEROUS_MIB);
        lab.sh(&format!("{ENVIRONMENT}; node -e 0; {start} {command}"));
        let size = size_of(lab, name, true);
        assert_json!(size, { "suggested_bytes": GENEROUS_MIB * MIB, "advice": [{ "kind": "keep_limit" }] });
        assert_contains(&size["advice"].to_string(), reason);
    }
}

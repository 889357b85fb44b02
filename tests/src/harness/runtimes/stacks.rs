//! The line of code that took the memory. The truth is in each program's source.

use serde_json::Value;

use crate::checks::{MIB, assert_contains, assert_json, list, number};
use crate::lab::Lab;
use crate::scenarios::scenarios;
use crate::sites::{SITES_C, assert_first, line_with, share_of_first};

scenarios! {
    stacks_of_python: One + OwnAgent,
    stacks_of_every_python: One + OwnAgent,
    stacks_of_writers_to_tmpfs: One + OwnAgent,
    stacks_through_pandas: One + OwnAgent,
    stacks_of_a_librarys_threads: One + OwnAgent,
    stacks_of_interpreters: One + OwnAgent,
    stacks_of_a_slow_leak: One + OwnAgent,
    stacks_of_c: One + OwnAgent,
    stacks_of_compiled_languages: One + OwnAgent,
    stacks_of_go: One + OwnAgent,
    stacks_of_jit_runtimes: One + OwnAgent,
    stacks_of_damaged_files: One + OwnAgent,
    stacks_at_the_peak_of_run: One + OwnAgent,
    stacks_with_a_late_agent: One + OwnAgent,
}

const AGENT: &str = "oomwhy trace -o json --stacks on";
const SITES_PY: &str = include_str!("../../../runtimes/sites.py");
const FRAMES_PY: &str = include_str!("../../../runtimes/frames.py");

/// Reads files into the page cache. This guest's clock leaps ahead while it waits for a disk, and
/// the agent would take that for a file that hangs.
pub fn warm_up(lab: &mut Lab) {
    lab.sh(
        "cat /usr/lib/*/libc.so.6 /usr/lib/*/ld-linux* /usr/bin/python3 >/dev/null
        python3 -c 'import mmap, threading'",
    );
}

/// Runs a command in a cgroup of its own until it is killed.
pub fn kill(lab: &mut Lab, cgroup: &str, limit: &str, command: &str) -> Value {
    warm_up(lab);
    lab.cgroup(cgroup, limit);
    lab.sh(&format!(
        "cd /programs; hog in={cgroup} exec {command} || :"
    ));
    lab.first_in("kill", cgroup)
}

/// What `report` prints of one event, on one line.
pub fn report(lab: &mut Lab, event: &Value, format: &str) -> String {
    lab.write("/tmp/event", &event.to_string());
    let text = lab.sh(&format!("oomwhy report -o {format} /tmp/event"));
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn stacks_of_python(lab: &mut Lab) {
    lab.start_agent(AGENT);
    let records = Some(line_with(SITES_PY, "# records"));
    for (job, percent) in [("forked", 72), ("moved", 63)] {
        let kill = kill(lab, job, "128M", &format!("python3 sites.py {job}"));
        assert_first(&kill, "records", records, percent);
    }

    // It dies while its temporary is being filled, with 100 MiB kept.
    let threaded = kill(lab, "threaded", "112M", "python3 sites.py threaded");
    assert_first(&threaded, "records", records, 52);
    let buffers = format!("größe (sites.py:{})", line_with(SITES_PY, "# buffers"));
    assert_contains(&report(lab, &threaded, "text"), &buffers);
    assert_contains(&report(lab, &threaded, "folded"), &format!(";{buffers} "));
    assert_json!(threaded["allocations"]["last"], { "frames": [{ "function": "mixed" }] });

    let setting = "/sys/kernel/mm/transparent_hugepage/enabled";
    lab.sh(&format!("echo madvise >{setting}"));
    let huge = kill(lab, "huge", "128M", "python3 sites.py huge_pages");
    lab.sh(&format!(
        "echo never >{setting}; grep 'thp_fault_alloc [1-9]' /proc/vmstat"
    ));
    assert_first(&huge, "huge_pages", Some(line_with(SITES_PY, "# huge")), 68);
}

/// conda-forge's builds and one for musl, each in a second thread.
fn stacks_of_every_python(lab: &mut Lab) {
    lab.start_agent(AGENT);
    let versions = lab.sh("ls /disk/.pythons");
    assert_eq!(versions.lines().count(), 11, "{versions}");
    for version in versions.lines() {
        let python = format!("/disk/.pythons/{version}/bin/python");
        lab.sh(&format!(
            "cat {python} >/dev/null; {python} -c 'import mmap, threading'"
        ));
        let kill = kill(
            lab,
            version,
            "128M",
            &format!("{python} sites.py in_a_thread"),
        );
        assert_first(&kill, "records", Some(line_with(SITES_PY, "# records")), 66);
        let buffers = format!("größe (sites.py:{})", line_with(SITES_PY, "# buffers"));
        assert_contains(&report(lab, &kill, "text"), &buffers);
    }
}

fn stacks_of_writers_to_tmpfs(lab: &mut Lab) {
    lab.start_agent(AGENT);
    let kill = kill(lab, "spill", "128M", "python3 sites.py spilled");
    let (shared, line) = (
        &kill["allocations"]["shared_memory"],
        line_with(SITES_PY, "# spill"),
    );
    assert!(
        share_of_first(shared, "spilled", Some(line)) >= 90,
        "{shared}"
    );
    let (sampled, on_file) = (
        number(&shared["sampled_bytes"]),
        lab.number("stat -c %s /dev/shm/spill"),
    );
    assert!(
        sampled.abs_diff(on_file) < 8 * MIB,
        "{sampled} of {on_file}"
    );
    assert_first(&kill, "records", None, 80);
    let text = report(lab, &kill, "text");
    assert_contains(&text, &format!("spilled (sites.py:{line})"));
    assert_contains(&text, "first wrote the tmpfs or shared memory");
}

fn stacks_through_pandas(lab: &mut Lab) {
    lab.start_agent(AGENT);
    lab.sh("python3 -c 'import pandas'");
    let kill = kill(lab, "join", "400M", "python3 frames.py join 9000");
    let line = line_with(FRAMES_PY, ".merge(");
    assert_first(&kill, "join", Some(line), 85);
    let text = format!("pandas.DataFrame.merge, called by join (frames.py:{line})");
    assert_contains(&report(lab, &kill, "text"), &text);
}

fn stacks_of_a_librarys_threads(lab: &mut Lab) {
    lab.start_agent(AGENT);
    let library = "/disk/lib/site-packages/engine/_core.so";
    lab.sh(&format!(
        "mkdir -p $(dirname {library}); cp /programs/engine.so {library}; python3 -c 'import ctypes'"
    ));
    let kill = kill(
        lab,
        "engine",
        "128M",
        &format!("python3 query.py {library}"),
    );
    let line = line_with(include_str!("../../../runtimes/query.py"), "# waits");
    assert_first(&kill, "report", Some(line), 95);
    assert_contains(
        &report(lab, &kill, "text"),
        &format!("threads of engine, while the main thread was in report (query.py:{line})"),
    );
}

fn stacks_of_interpreters(lab: &mut Lab) {
    lab.start_agent(AGENT);
    lab.sh("cat /usr/lib/*/libruby* >/dev/null; /usr/bin/ruby -e 0");
    let ruby = |code| format!("/usr/bin/ruby -e '{code}'");
    let grown = kill(
        lab,
        "ruby",
        "96M",
        &ruby("a = []; loop { a << \"x\" * 9000; sleep 0.001 }"),
    );
    assert_json!(grown, { "allocations": null });
    let block = kill(lab, "block", "96M", &ruby("sleep 1; \"x\" * (600 << 20)"));
    assert_contains(
        &report(lab, &block, "text"),
        "libruby-3.3, filling one block of 600 MiB",
    );

    // `venv --copies` leaves an interpreter whose name has no version.
    lab.sh("mkdir -p /disk/venv/bin; cp /usr/bin/python3 /disk/venv/bin/python");
    let copied = kill(
        lab,
        "venv",
        "128M",
        "/disk/venv/bin/python sites.py in_a_thread",
    );
    assert_first(
        &copied,
        "records",
        Some(line_with(SITES_PY, "# records")),
        66,
    );
}

/// The largest site is not the one that grows.
fn stacks_of_a_slow_leak(lab: &mut Lab) {
    lab.start_agent(AGENT);
    let kill = kill(lab, "leak", "128M", "python3 sites.py slow_leak");
    assert_first(&kill, "größe", None, 55);
    assert_first(&lab.first_in("warning", "leak"), "größe", None, 70);
    let first = &kill["diagnosis"]["advice"][0];
    let site = format!("records (sites.py:{})", line_with(SITES_PY, "# records"));
    assert_contains(first["text"].as_str().unwrap_or_default(), &site);
}

fn stacks_of_c(lab: &mut Lab) {
    lab.start_agent(AGENT);
    let with_dwarf = kill(lab, "c", "128M", "./sites");
    assert_first(
        &with_dwarf,
        "fill",
        Some(line_with(SITES_C, "// cells")),
        70,
    );
    assert_first(
        &with_dwarf,
        "main",
        Some(line_with(SITES_C, "load_cells();")),
        70,
    );

    // Only its offsets are known, and binutils say what they are.
    let stripped = kill(lab, "stripped", "128M", "./sites-stripped");
    let frames = list(&stripped["allocations"]["sites"][0]["frames"]);
    let own = frames
        .iter()
        .find(|frame| frame["file"] == "/programs/sites-stripped");
    let own = own.expect("a frame of its own");
    assert_json!(own, { "function": null, "line": null });
    let text = report(lab, &stripped, "text");
    let (_, offsets) = text
        .split_once("./sites-stripped.debug")
        .expect("a command");
    let offsets = offsets
        .split_whitespace()
        .take_while(|word| word.starts_with("0x"));
    let (offsets, id) = (
        offsets.collect::<Vec<_>>().join(" "),
        own["build_id"].as_str(),
    );
    let told = lab.sh(&format!(
        "/usr/bin/addr2line -fCe /programs/sites {offsets}; /usr/bin/readelf -n /programs/sites"
    ));
    assert_contains(
        &told,
        &format!("sites.c:{}", line_with(SITES_C, "// cells")),
    );
    assert_contains(&told, &format!("Build ID: {}\n", id.expect("a build id")));
}

/// All are optimised, and none has frame pointers.
fn stacks_of_compiled_languages(lab: &mut Lab) {
    lab.start_agent(AGENT);
    lab.sh("cat /usr/lib/*/libstdc++.so.6 /usr/lib/*/libgfortran.so.5 /usr/lib/*/libm.so.6 /usr/lib/*/libgcc_s.so.1 >/dev/null");
    for (suffix, function) in [
        ("cc", "solver::Grid::refine"),
        ("rs", "sites::read_batch"),
        ("f90", "fields::save_velocity"),
    ] {
        let line = line_with(
            &lab.sh(&format!("cat /programs/sites.{suffix}")),
            " largest",
        );
        let kill = kill(lab, suffix, "128M", &format!("./sites-{suffix}"));
        assert_first(&kill, function, Some(line), 70);
        let leading = format!("% {function} (sites.{suffix}:{line})");
        assert_contains(&report(lab, &kill, "text"), &leading);
    }
}

fn stacks_of_go(lab: &mut Lab) {
    lab.start_agent(AGENT);
    lab.sh("/usr/bin/strip -o /disk/go-service /programs/go-service");
    let kill = kill(lab, "go", "96M", "/disk/go-service leak 8");
    assert_first(&kill, "main.leak", None, 95);
    assert_contains(&report(lab, &kill, "text"), "(service.go:");
}

/// Their collectors would get the blame. A library that the JVM calls has frames of its own.
fn stacks_of_jit_runtimes(lab: &mut Lab) {
    lab.start_agent(AGENT);
    lab.sh("cd /programs; java Service cache 0 2>/dev/null || :; node -e 0");
    let java = kill(lab, "java", "96M", "java -Xmx1g Heaps tickets 500 20");
    assert!(!report(lab, &java, "text").contains(" code "), "{java}");
    lab.sh("cat /usr/lib/*/libz.so.1 /usr/lib/jvm/*/lib/lib[jz][vi][mp].so >/dev/null");
    let zlib = kill(lab, "zlib", "160M", "java -Xmx32m Heaps deflaters 500 20");
    assert!(share_of_first(&zlib["allocations"], "deflateReset", None) > 50);
    let node = kill(
        lab,
        "node",
        "96M",
        "node --max-old-space-size=999 service.js leak 40",
    );
    assert_json!(node, { "allocations": null });
}

/// Each loses its own names at most, and the agent goes on naming the next.
fn stacks_of_damaged_files(lab: &mut Lab) {
    lab.start_agent(AGENT);
    warm_up(lab);
    let library = "/disk/damaged/libc.so.6";
    for (name, damage) in [
        ("truncated", format!("truncate -s 100 {library}")),
        ("huge", format!("truncate -s 8000000000000 {library}")),
        ("fifo", format!("rm {library}; mkfifo {library}")),
    ] {
        lab.cgroup(name, "max");
        lab.sh(&format!(
            "rm -rf /disk/damaged; mkdir /disk/damaged; cp /usr/lib/x86_64-linux-gnu/libc.so.6 {library}
             echo 64M >$CG/{name}/memory.high
             hog in={name} exec env LD_LIBRARY_PATH=/disk/damaged /programs/sites & pid=$!
             until grep -q 'high [1-9]' $CG/{name}/memory.events; do sleep 1; done
             kill -STOP $pid; {damage}
             echo 32M >$CG/{name}/memory.max; wait $pid || :"
        ));
        assert_first(&lab.first_in("kill", name), "load_cells", None, 70);
    }
}

fn stacks_at_the_peak_of_run(lab: &mut Lab) {
    warm_up(lab);
    let output =
        lab.sh("oomwhy run -o json --stacks on -- python3 /programs/sites.py brief_peak 2>&1");
    let summary = &lab.parse_events(&output)[0];
    assert_first(
        summary,
        "records",
        Some(line_with(SITES_PY, "# records")),
        92,
    );
}

fn stacks_with_a_late_agent(lab: &mut Lab) {
    warm_up(lab);
    lab.cgroup("late", "128M");
    lab.sh("hog in=late exec python3 /programs/sites.py late >/tmp/late 2>&1 &");
    lab.wait_for("grep ready /tmp/late");
    lab.start_agent(AGENT);
    lab.sh("touch /tmp/go");
    let kill = lab.first_in("kill", "late");
    assert_first(&kill, "records", None, 100);
    let sampled = number(&kill["allocations"]["sampled_bytes"]);
    assert!((25 * MIB..45 * MIB).contains(&sampled), "{sampled}");
    assert_contains(&report(lab, &kill, "text"), "Samples cover only");
}

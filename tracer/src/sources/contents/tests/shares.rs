//! What is read, beside what each runtime's own tool says.

use super::program::{Program, Sizes, command, largest};
use crate::event::{Contents, Item, ItemKind};
use crate::format::MIB;
use crate::sources::contents::own_limits::HeapGauge;

const JAVAS: [&str; 6] = [
    "java-8/bin/java -XX:+UseSerialGC",
    "java-8/bin/java -XX:+UseParallelGC",
    "java-25/bin/java -XX:+UseSerialGC",
    "java-25/bin/java -XX:+UseParallelGC -XX:+UseCompactObjectHeaders",
    "java-25/bin/java -XX:+UseG1GC",
    "java-25/bin/java -XX:+UseZGC",
];
const PYTHONS: [&str; 2] = ["python-3.8/bin/python", "python-3.15/bin/python"];
const NODES: [&str; 3] = ["node-18/bin/node", "node-22/bin/node", "node-26/bin/node"];

/// Both agree on the largest, and each share of the true total is within so many points.
#[track_caller]
fn assert_shares(read: &Sizes, truth: &Sizes, points: u64) {
    let largest = |sizes: &Sizes| sizes.iter().max_by_key(|it| it.1).unwrap().0.clone();
    assert_eq!(largest(read), largest(truth), "{truth:?}");
    let total: u64 = truth.values().sum();
    for (name, bytes) in truth {
        let error = read.get(name).unwrap_or(&0).abs_diff(*bytes);
        assert!(100 * error <= points * total, "{name} in {truth:?}");
    }
}

fn sizes_by(contents: &Contents, name: impl Fn(&Item) -> Option<String>) -> Sizes {
    let mut sizes = Sizes::new();
    for (name, item) in contents.items.iter().filter_map(|it| Some((name(it)?, it))) {
        *sizes.entry(name).or_default() += item.bytes;
    }
    sizes
}

fn sizes_of(contents: &Contents, kind: &ItemKind) -> Sizes {
    sizes_by(contents, |item| {
        item.name.clone().filter(|_| item.kind == *kind)
    })
}

#[track_caller]
fn assert_about(item: &Item, name: &str, mebibytes: u64) {
    assert_eq!(item.name.as_deref(), Some(name));
    assert!(
        item.bytes.abs_diff(mebibytes * MIB) < mebibytes * MIB / 6,
        "{item:?}"
    );
}

#[test]
#[ignore = "needs the runtimes of `cargo xtask heaps`"]
fn malloc_as_mallinfo2_has_it() {
    for kind in ["arenas", "blocks", "block"] {
        let program = Program::start(&format!("./heaps-c {kind} 96 0"));
        let contents = program.contents();
        let read = sizes_by(&contents, |item| Some(item.kind.to_string()));
        assert_shares(&read, &program.printed, 10);
        let count = contents.items[0].count.unwrap();
        let expected = match kind {
            "arenas" => 13,
            "blocks" => 96 * 256,
            _ => 1,
        };
        assert!(count.abs_diff(expected) <= expected / 10, "{count}");
    }
}

fn class_histogram(java: &str, pid: u32) -> Sizes {
    let jcmd = java
        .split(' ')
        .next()
        .unwrap()
        .replace("bin/java", "bin/jcmd");
    let output = command(&format!("{jcmd} {pid} GC.class_histogram"))
        .output()
        .unwrap();
    let row = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [_, _, bytes, name, ..] if !name.contains("Filler") => {
            let arrays = [("[J", "long[]"), ("[B", "byte[]"), ("[C", "char[]")];
            let name = arrays
                .iter()
                .find(|it| it.0 == name)
                .map_or(name, |it| it.1);
            Some((name.to_owned(), bytes.parse().ok()?))
        }
        _ => None,
    };
    str::from_utf8(&output.stdout)
        .unwrap()
        .lines()
        .filter_map(row)
        .collect()
}

#[test]
#[ignore = "needs the runtimes of `cargo xtask heaps`"]
fn java_classes_as_jcmd_has_them_and_their_holders() {
    for java in JAVAS {
        for (kind, holders) in [
            ("tickets", ["Heaps$Ticket.history", "static Heaps.OPEN"]),
            ("scans", ["Heaps$Scan.image", "static Heaps.INBOX"]),
        ] {
            let program = Program::start(&format!("{java} -Xmx256m -Xmn3m Heaps {kind} 40 0"));
            // ZGC may not have collected yet, and jcmd makes it.
            if java.ends_with("ZGC") {
                class_histogram(java, program.pid());
            }
            let contents = program.contents();
            let truth = class_histogram(java, program.pid());
            assert_shares(&sizes_of(&contents, &ItemKind::Type), &truth, 10);
            // ZGC's references can't be followed.
            let holders = if java.ends_with("ZGC") {
                &[][..]
            } else {
                &holders
            };
            assert_eq!(largest(&contents, &ItemKind::Type).held_by, holders);
        }
    }
}

#[test]
#[ignore = "needs the runtimes of `cargo xtask heaps`"]
fn java_garbage_in_the_old_generation_is_left_out() {
    for java in [JAVAS[0], JAVAS[4]] {
        // Or Serial leaves a twentieth of the heap uncompacted, which jcmd counts as `int[]`.
        let options = "-Xmx256m -Xmn3m -XX:MarkSweepDeadRatio=0";
        let program = Program::start(&format!("{java} {options} Heaps dropped 25 0"));
        let contents = program.contents();
        let truth = class_histogram(java, program.pid());
        assert_shares(&sizes_of(&contents, &ItemKind::Type), &truth, 20);
    }
}

#[test]
#[ignore = "needs the runtimes of `cargo xtask heaps`"]
fn java_outside_its_heap() {
    for java in [JAVAS[0], JAVAS[4]] {
        let contents = |kind| {
            let options = "-Xmx32m -XX:MaxDirectMemorySize=1g -Xint";
            Program::start(&format!("{java} {options} Heaps {kind} 90 0")).contents()
        };
        assert_about(&contents("direct").items[0], "direct buffers", 90);
        let threads = contents("threads").items.swap_remove(0);
        assert!(threads.count.unwrap().abs_diff(450) < 15);
        assert!(threads.name.unwrap().starts_with("pool-N-thread"));
    }
}

#[test]
#[ignore = "needs the runtimes of `cargo xtask heaps`"]
fn python_variables_as_tracemalloc_has_them() {
    for python in PYTHONS {
        let start =
            |options, kind| Program::start(&format!("{python} {options} heaps.py {kind} 60 0"));
        let contents = start("", "variables").contents();
        let truth = &start("-X tracemalloc", "variables").printed;
        assert_shares(&sizes_of(&contents, &ItemKind::Variable), truth, 10);
        assert_eq!(
            largest(&contents, &ItemKind::Type).name.as_deref(),
            Some("str")
        );

        let variable = |kind| largest(&start("", kind).contents(), &ItemKind::Variable).clone();
        assert_about(&variable("cache"), "profile_of", 60);
        assert_about(&variable("queue"), "BACKLOG", 60);
        assert_about(&variable("sent"), "Actor.held", 60);
        assert_about(&variable("secrets"), "settings", 60);
    }
}

#[test]
#[ignore = "needs the runtimes of `cargo xtask heaps`"]
fn python_frames_and_tensors() {
    for kind in ["pandas", "torch"] {
        let program = Program::start(&format!("python-data/bin/python heaps.py {kind} 200 0"));
        assert_about(
            largest(&program.contents(), &ItemKind::Variable),
            "TABLES",
            200,
        );
    }
}

#[test]
#[ignore = "needs the runtimes of `cargo xtask heaps`"]
fn go_as_its_exact_profile_has_it() {
    for go in ["1.21-profile", "1.26-profile", "1.26-cgo"] {
        let start = |setting| Program::start(&format!("{setting} ./heaps-go-{go} receipts 128 0"));
        let truth = start("GODEBUG=memprofilerate=1").finish();
        let function = |item: &Item| item.frames.first()?.function.clone();
        assert_shares(&sizes_by(&start("").contents(), function), &truth, 20);
    }
}

#[test]
#[ignore = "needs the runtimes of `cargo xtask heaps`"]
fn stripped_go_without_a_profile() {
    let source = include_str!("../../../../../tests/runtimes/heaps.go");
    let line = source
        .lines()
        .position(|it| it.ends_with("// waits"))
        .unwrap()
        + 1;
    for (go, entries) in [("1.21", "Go"), ("1.26", "main.Entry")] {
        let mut items = Program::start(&format!("./heaps-go-{go} receipts 64 0"))
            .contents()
            .items;
        items.retain(|item| item.kind != ItemKind::Free);
        assert_about(&items[0], "Go", 44);
        assert_eq!((items[0].bytes / items[0].count.unwrap()) >> 10, 16);
        assert_about(&items[1], entries, 22);

        let contents = Program::start(&format!("./heaps-go-{go} goroutines 64 1")).contents();
        let Item { count, frames, .. } = &contents.items[0];
        assert!(count.unwrap().abs_diff(64 * 132) < 200);
        assert_eq!(frames[0].function.as_deref(), Some("main.awaitReply"));
        assert_eq!(frames[0].line, line.try_into().ok());
    }
}

#[test]
#[ignore = "needs the runtimes of `cargo xtask heaps`"]
fn node_as_a_heap_snapshot_has_it() {
    for node in NODES {
        let start = |kind| {
            Program::start(&format!(
                "{node} --max-semi-space-size=1 heaps.js {kind} 48 0"
            ))
        };
        let program = start("members");
        let read = sizes_of(&program.contents(), &ItemKind::Type);
        assert_shares(&read, &program.finish(), 20);
        assert_about(
            &start("listeners").contents().items[0],
            "array's numbers",
            48,
        );
    }
}

/// A walk that jumps too far or leaves out a page misses some of them, in some runs.
#[test]
#[ignore = "needs the runtimes of `cargo xtask heaps`"]
fn every_buffer_of_node_is_found() {
    for node in NODES {
        for kind in ["buffers", "scripts", "scripts", "scripts", "scripts"] {
            let line = format!("{node} --max-semi-space-size=1 heaps.js {kind} 48 0");
            let program = Program::start(&line);
            // A last collection may move the young ones under the first reading.
            let read = || largest(&program.contents(), &ItemKind::Buffers).bytes;
            assert_eq!(read().max(read()) / MIB, 48);
        }
    }
}

#[test]
#[ignore = "needs the runtimes of `cargo xtask heaps`"]
fn own_limits_as_their_flags_set_them() {
    let javas = JAVAS.map(|java| format!("{java} -Xmx320m -Xmn16m Heaps tickets 96 0"));
    let nodes = NODES.map(|node| format!("{node} --max-old-space-size=320 heaps.js members 8 0"));
    for line in javas.iter().chain(&nodes) {
        let program = Program::start(line);
        let target = program.target();
        let gauge = HeapGauge::find(&target).unwrap();
        assert_eq!(gauge.limit_bytes(), 320 * MIB);
        if let HeapGauge::Jvm(gauge) = gauge {
            let level = gauge.read(&target.memory).unwrap();
            assert!(gauge.counts_errors() && gauge.counts_collections());
            // ZGC leaves objects young for long.
            let least = if line.contains("ZGC") { 0 } else { 48 };
            assert!(
                (least..140).contains(&(level.used_bytes / MIB)),
                "{level:?}"
            );
        }
    }
}

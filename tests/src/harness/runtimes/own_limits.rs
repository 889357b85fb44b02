//! A JVM or Node at the limit of its own heap. The truth is in the error that it prints.

use serde_json::Value;

use super::contents::{warm_up_java, warm_up_node};
use super::stacks::report;
use crate::checks::{MIB, advice, advice_text, assert_contains, assert_json, number};
use crate::lab::Lab;
use crate::recorder::Truth;
use crate::scenarios::scenarios;

scenarios! {
    own_limit_of_java: One + UsualAgent,
    own_limit_caught_or_sudden: One + UsualAgent,
    own_limit_of_node: One + UsualAgent,
    own_limit_is_foreseen: One + UsualAgent,
    own_limit_of_healthy_runs: One + UsualAgent,
    own_limit_in_run: One + OwnAgent,
}

const JAVA_ERROR: &str = "java.lang.OutOfMemoryError";

/// Runs a command as a unit until it ends, and gives what it printed.
fn run(lab: &mut Lab, name: &str, limit: &str, command: &str) -> String {
    lab.forget();
    lab.cgroup(&format!("system.slice/{name}.service"), limit);
    lab.sh(&format!(
        "cd /programs; hog in=system.slice/{name}.service exec {command} </dev/null 2>&1 || :; sleep 3"
    ))
}

#[track_caller]
fn warning(lab: &mut Lab, kind: &str) -> Value {
    lab.wait_until(kind, |lab| {
        (lab.of_type("warning").into_iter()).find(|it| it["kind"] == kind)
    })
}

fn own_limit_of_java(lab: &mut Lab) {
    warm_up_java(lab);
    assert_contains(
        &run(lab, "desk", "300M", "java -Xmx64m Heaps tickets 80 400"),
        JAVA_ERROR,
    );
    let full = warning(lab, "heap_limit");
    assert_json!(full, {
        "heap": { "runtime": "jvm", "limit_bytes": 64 * MIB },
        "workload": { "systemd": { "unit": "desk.service" } },
        "victims": [{ "comm": "java", "cmdline": ["java", "-Xmx64m"] }],
    });
    assert_contains(advice_text(&full, "find_leak"), "Heaps.OPEN");
    lab.prove(&full, &Truth::FirstAdvice("find_leak"));
    let text = report(lab, &full, "text");
    assert_contains(
        &text,
        "long[], referred to by Heaps$Ticket.history ← static Heaps.OPEN",
    );
    assert_contains(&text, "1 failure at a runtime's own heap limit.");
    assert_contains(&lab.sh("oomwhy size /tmp/event"), "Use -Xmx96m");
    assert_json!(advice(&full, "raise_heap"), { "settings": [{ "name": "-Xmx", "value": "96m" }] });
    assert_contains(
        &run(lab, "desk", "300M", "java -Xmx96m Heaps tickets 80 0"),
        "ready",
    );

    // A larger heap alone would be killed here. The limit is in a file.
    lab.write("/tmp/options", "-Xmx96m -XX:+ExitOnOutOfMemoryError");
    assert_contains(
        &run(
            lab,
            "inbox",
            "160M",
            "java @/tmp/options Heaps scans 110 50",
        ),
        JAVA_ERROR,
    );
    let full = warning(lab, "heap_limit");
    let raise = advice(&full, "raise_limit");
    let (limit, heap) = (
        number(&raise["suggested_bytes"]),
        &raise["settings"][0]["value"],
    );
    let command = format!(
        "java -Xmx{} Heaps scans 110 0",
        heap.as_str().expect("a size")
    );
    assert_contains(&run(lab, "inbox", &limit.to_string(), &command), "ready");
}

fn own_limit_caught_or_sudden(lab: &mut Lab) {
    warm_up_java(lab);
    assert_contains(
        &run(lab, "caught", "max", "java -Xmx48m Heaps caught 110 200"),
        "ready",
    );
    let full = warning(lab, "heap_limit");
    assert_contains(&report(lab, &full, "text"), "static Heaps.OPEN");
    assert_eq!(
        lab.of_type("warning")
            .iter()
            .filter(|it| it["kind"] == "heap_limit")
            .count(),
        1
    );

    assert_contains(
        &run(lab, "whole", "300M", "java -Xmx64m Heaps whole 9 1000"),
        JAVA_ERROR,
    );
    let full = warning(lab, "heap_limit");
    lab.assert_cause(&full, "spike");
    assert_json!(full, { "contents": null });
}

fn own_limit_of_node(lab: &mut Lab) {
    warm_up_node(lab);
    let node = |heap| format!("node --max-old-space-size={heap} heaps.js members 80 200");
    assert_contains(&run(lab, "club", "300M", &node(64)), "heap out of memory");
    let full = warning(lab, "heap_limit");
    assert_json!(full["heap"], { "runtime": "node", "limit_bytes": 64 * MIB });
    assert_contains(&report(lab, &full, "text"), "% Member, about");
    assert_json!(advice(&full, "raise_heap"), { "settings": [{ "value": "96" }] });

    let aborts = "node -e 'b = Buffer.alloc(2e8, 1); setTimeout(process.abort, 5000)'";
    run(
        lab,
        "aborts",
        "max",
        &format!("env NODE_OPTIONS=--max-old-space-size=64 {aborts}"),
    );
    lab.catch_up();
    assert_eq!(lab.of_type("warning"), [] as [Value; 0]);
}

fn own_limit_is_foreseen(lab: &mut Lab) {
    warm_up_java(lab);
    let command = "java -XX:+UseG1GC -Xmx96m -Xmn4m Heaps tickets 200 1000";
    assert_contains(&run(lab, "slow", "400M", command), JAVA_ERROR);
    let (forecast, full) = (warning(lab, "forecast"), warning(lab, "heap_limit"));
    let age = |warning: &Value| number(&warning["top_consumers"][0]["age_ms"]) as f64;
    let (foreseen, truth) = (
        number(&forecast["time_to_limit_ms"]) as f64,
        age(&full) - age(&forecast),
    );
    println!("        {foreseen:.0} ms left by the forecast, and {truth:.0} ms in truth");
    assert_json!(forecast["heap"], { "limit_bytes": 96 * MIB });
    // Near its end a JVM mostly collects, and so grows more slowly than was foreseen.
    assert!((0.33..1.5).contains(&(foreseen / truth)));
}

fn own_limit_of_healthy_runs(lab: &mut Lab) {
    warm_up_java(lab);
    warm_up_node(lab);
    for command in [
        "java -XX:+UseSerialGC -Xmx80m Heaps window 400 300",
        "java -XX:+UseParallelGC -Xmx96m Heaps window 400 300",
        "java -XX:+UseG1GC -Xmx128m Heaps window 400 300",
        "node --max-old-space-size=80 heaps.js window 400 300",
    ] {
        assert_contains(&run(lab, "healthy", "400M", command), "ready");
        lab.catch_up();
        assert_eq!(lab.of_type("warning"), [] as [Value; 0], "{command}");
    }
}

/// With the probes, and as a user who has none.
fn own_limit_in_run(lab: &mut Lab) {
    warm_up_java(lab);
    warm_up_node(lab);
    for user in ["", "hog uid=1000 exec"] {
        for command in [
            "java -Xmx64m Heaps whole 9 500",
            "sh -c 'java -Xmx32m Heaps scans 99 50; exit $?'",
            "node --max-old-space-size=48 heaps.js listeners 99 50",
        ] {
            let output = lab.sh(&format!(
                "cd /programs; {user} oomwhy run -o json -- {command} 2>&1 </dev/null | grep '^{{'"
            ));
            assert_eq!(
                lab.parse_events(&output)[0]["kind"],
                "heap_limit",
                "{user} {command}"
            );
        }
    }
}

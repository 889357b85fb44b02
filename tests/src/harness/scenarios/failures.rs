//! Failures without a kill, and limits that change. Each needs something of the kernel's own.

use serde_json::Value;

use super::scenarios;
use crate::checks::{MIB, advice, assert_contains, assert_json};
use crate::lab::Lab;

scenarios! {
    refused_memory: Every,
    limit_lowered: V2,
    run_tells_of_refused_memory: OneV2,
    warn_chooses_among_failures: OneV2 + OwnAgent,
}

fn summary(event: &Value) -> &str {
    event["diagnosis"]["summary"].as_str().unwrap_or_default()
}

/// A file that is larger than its tmpfs, so that touching all of it gives SIGBUS.
const SMALL_TMPFS: &str =
    "mkdir /tmp/small; mount -t tmpfs -o size=2M tmpfs /tmp/small; truncate -s 8M /tmp/small/file";

fn refused_memory(lab: &mut Lab) {
    for name in ["plain", "ulimit", "data", "overcommit", "shm"] {
        lab.cgroup(name, "64M");
    }
    lab.sh(SMALL_TMPFS);
    // The kernel keeps the records in order, so the last one's warning shows that all are in.
    lab.sh("hog in=plain segv || :
        (ulimit -v 50000; hog in=ulimit exec dd if=/dev/zero of=/dev/null count=1 bs=80M) || :
        (ulimit -d 50000; hog in=data exec dd if=/dev/zero of=/dev/null count=1 bs=80M) || :
        hog in=overcommit exec dd if=/dev/zero of=/dev/null count=1 bs=1900M || :
        hog in=shm map=/tmp/small/file || :; hog in=shm map=/tmp/small/file || :");
    let full = lab.first_in("warning", "shm");
    lab.sh("umount /tmp/small");
    assert_json!(full, { "kind": "shm_full", "victims": [{ "comm": "hog", "cmdline": ["hog", "in=shm"] }] });
    assert_contains(summary(&full), "died of SIGBUS");
    assert_contains(summary(&full), "filled up at 2.0 MiB");

    if lab.guest.uses_kprobes() {
        return assert_eq!(lab.of_type("warning").len(), 1);
    }
    assert_eq!(lab.of_type("warning").len(), 4);
    for (name, reason) in [
        ("ulimit", "ulimit -v of 49 MiB refused it 80 MiB"),
        ("data", "ulimit -d of 49 MiB refused it 80 MiB"),
        ("overcommit", "the kernel refused it 1.9 GiB"),
    ] {
        let refused = lab.first_in("warning", name);
        assert_json!(refused, { "kind": "allocation_refused", "victims": [{ "comm": "dd" }] });
        assert_contains(summary(&refused), reason);
    }
}

fn limit_lowered(lab: &mut Lab) {
    lab.cgroup("app", "44M");
    lab.spawn("in=app take=40M ready hold");
    // The warning shows that the sampler has seen the first limit.
    lab.first_in("warning", "app");
    let writer = lab.number("echo $$; echo 16M >$CG/app/memory.max");
    let kill = lab.kill();
    assert_json!(kill, { "diagnosis": { "cause": "limit_lowered" } });
    assert_contains(
        &kill["diagnosis"]["evidence"][0]["text"].to_string(),
        &format!("lowered from 44 MiB to 16 MiB by sh (pid {writer})"),
    );
    assert_json!(advice(&kill, "raise_limit"), { "suggested_bytes": 44 * MIB });
}

/// With root and its probes, and without.
fn run_tells_of_refused_memory(lab: &mut Lab) {
    lab.cgroup("job", "64M");
    // Without the probes, only /dev/shm is looked at.
    for (user, mount) in [("", "/tmp/small"), ("hog in=job uid=1000 exec", "/dev/shm")] {
        lab.sh(&format!(
            "mkdir -p {mount}; mount -t tmpfs -o size=2M tmpfs {mount}
            truncate -s 8M {mount}/file; chmod 666 {mount}/file"
        ));
        let output = lab.try_sh(&format!("{user} oomwhy run -- hog map={mount}/file"));
        lab.sh(&format!("umount {mount}; rm -rf /tmp/small"));
        let words: Vec<_> = output.stderr.split_whitespace().collect();
        let report = words.join(" ");
        assert_contains(&report, &format!("died of SIGBUS after {mount} filled up"));
        assert_contains(&report, "ended SIGBUS");
        assert!(!report.contains("oomwhy-run-"), "{report}");
    }
}

fn warn_chooses_among_failures(lab: &mut Lab) {
    lab.start_agent("oomwhy trace -o json --warn shm_full");
    lab.cgroup("app", "64M");
    lab.sh(SMALL_TMPFS);
    lab.sh(
        "(ulimit -v 50000; hog in=app exec dd if=/dev/zero of=/dev/null count=1 bs=80M) || :
        hog in=app map=/tmp/small/file || :",
    );
    let first = lab.first_in("warning", "app");
    lab.sh("umount /tmp/small");
    assert_json!(first, { "kind": "shm_full" });
}

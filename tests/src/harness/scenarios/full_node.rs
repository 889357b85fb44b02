//! What filled a whole node, besides one large process.

use serde_json::Value;

use super::causes::AWAIT_RATE_LIMIT;
use super::scenarios;
use crate::checks::{assert_contains, assert_json};
use crate::lab::Lab;

scenarios! {
    node_full_of_unused_huge_pages: One,
    node_full_of_like_processes: One,
}

fn diagnosis(lab: &mut Lab) -> Value {
    let kill = lab.kills().pop().expect("a kill");
    assert_json!(kill, { "diagnosis": { "cause": "node_exhausted" } });
    kill["diagnosis"].clone()
}

fn node_full_of_unused_huge_pages(lab: &mut Lab) {
    // Earlier scenarios have left memory in pieces.
    lab.sh("sync; echo 3 >/proc/sys/vm/drop_caches; echo 1 >/proc/sys/vm/compact_memory");
    lab.sh("echo 200 >/proc/sys/vm/nr_hugepages");
    lab.sh(AWAIT_RATE_LIMIT);
    lab.hog("take=all");
    lab.kills();
    let pool = lab.number("cat /proc/sys/vm/nr_hugepages; echo 0 >/proc/sys/vm/nr_hugepages");
    let diagnosis = diagnosis(lab);
    assert_contains(
        &diagnosis["advice"][0].to_string(),
        &format!(
            "{} MiB is set aside as huge pages that nothing uses",
            2 * pool
        ),
    );
}

fn node_full_of_like_processes(lab: &mut Lab) {
    lab.cgroup("system.slice/build.service", "max");
    let each = lab.number("awk '/MemAvailable/ { print int($2 / 1024 / 8) }' /proc/meminfo");
    for _ in 0..6 {
        lab.spawn(&format!(
            "in=system.slice/build.service take={each}M ready hold"
        ));
    }
    lab.sh(AWAIT_RATE_LIMIT);
    lab.hog("in=system.slice/build.service take=all");
    let diagnosis = diagnosis(lab);
    assert_contains(
        &diagnosis["evidence"].to_string(),
        "7 hog processes ran at once",
    );
    assert_json!(diagnosis["advice"][0], { "kind": "fewer_workers" });
}

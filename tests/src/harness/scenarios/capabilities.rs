//! The least that `trace` can run with, as docs/security.md lists it.

use super::scenarios;
use crate::checks::assert_json;
use crate::lab::Lab;

scenarios! {
    least_capabilities: Every + OwnAgent,
}

/// Each is needed, and together they are enough.
fn least_capabilities(lab: &mut Lab) {
    let mut needed = if lab.guest.uses_kprobes() {
        // Debian's perf_event_paranoid of 3 asks for it, and it includes the other two.
        vec!["SYS_ADMIN"]
    } else {
        vec!["BPF", "PERFMON"]
    };
    if lab.sh("uname -r").starts_with("5.10.") {
        needed.push("SYS_RESOURCE");
    }
    let trace = |held: &[&str]| {
        format!(
            "hog caps={} exec oomwhy trace -o json --source ebpf",
            held.join(",")
        )
    };
    for index in 0..needed.len() {
        let mut fewer = needed.clone();
        let missing = fewer.remove(index);
        let refused = lab.try_sh(&format!("{} | head -n 1", trace(&fewer)));
        assert!(
            refused.stdout.is_empty() && refused.stderr.contains("CAP_"),
            "without {missing}: {}",
            refused.stderr
        );
    }
    lab.start_agent(&trace(&needed));
    lab.cgroup("app", "16M");
    lab.hog("in=app uid=1000 take=all");
    assert_json!(lab.kill(), { "source": "ebpf", "victims": [{ "cgroup": "/app", "cmdline": ["hog"] }] });
}

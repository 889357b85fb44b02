//! Jobs that are submitted again with the line that `size` gave.

use serde_json::{Value, json};

use super::cluster::{once_it_says, record_in_state, submit, summary};
use crate::checks::{AS_A_DAY, MIB, assert_contains, assert_json, number};
use crate::lab::Lab;

/// Each job's name, its first request in MiB, how that ends, and its script.
const JOBS: [(&str, u64, &str, &str); 4] = [
    ("oversized", 1000, "COMPLETED", "hog take=60M sleep=3"),
    (
        "spiky",
        600,
        "COMPLETED",
        "hog take=20M sleep=2 take=200M free=200M sleep=2",
    ),
    (
        "reader",
        1000,
        "COMPLETED",
        "dd if=/dev/zero of=large bs=1M count=300 conv=fsync; hog take=30M sleep=5",
    ),
    ("starved", 64, "OUT_OF_MEMORY", "hog take=80M sleep=1"),
];

pub fn jobs_fit_their_sizes(lab: &mut Lab) {
    let since = lab.sh("date -u +%FT%TZ");
    let first = JOBS.map(|(name, mebibytes, _, script)| {
        submit(
            lab,
            "user",
            &format!("-J {name} -A physics --mem={mebibytes}M"),
            script,
        )
    });
    for (job, (_, _, state, _)) in first.into_iter().zip(JOBS) {
        record_in_state(lab, job, state);
        summary(lab, job, None);
    }
    lab.wait_for(&format!(
        r#"grep '"type":"usage".*"job_id":{},' /var/lib/oomwhy/*"#,
        first[2]
    ));
    lab.sh(r#"grep '"job_name":"oversized".*"ending":"completed"' /var/lib/oomwhy/*"#);
    let size = format!(
        "cat /var/lib/oomwhy/* | sed '{AS_A_DAY}' | oomwhy size --user user --since {} -",
        since.trim()
    );
    let (page, lines) = (lab.sh(&size), lab.sh(&format!("{size} -o json")));
    println!("{page}");
    assert_contains(
        &page.split_whitespace().collect::<Vec<_>>().join(" "),
        "user physics 4 ",
    );

    let sizes = lab.parse_events(&lines);
    lab.forget();
    let second = JOBS.map(|(name, mebibytes, _, script)| {
        let is_own = |size: &&Value| size["workload"]["slurm"]["job_name"] == name;
        let size = sizes.iter().find(is_own).expect("a size for each name");
        let suggested = number(&size["suggested_bytes"]) / MIB;
        assert!(name != "oversized" || suggested < mebibytes / 2, "{size}");
        let line = size["advice"][0]["fragment"].as_str().expect("a fragment");
        (
            submit(
                lab,
                "user",
                &format!("-J {name}"),
                &format!("{line}\n{script}"),
            ),
            suggested,
        )
    });
    for (job, mebibytes) in second {
        record_in_state(lab, job, "COMPLETED");
        assert_eq!(
            summary(lab, job, None)["scope"]["limit_bytes"],
            mebibytes * MIB
        );
    }
    assert!(!lab.kernel_log.contains("Killed process"));
}

pub fn no_size_from_jobs_that_ended_early(lab: &mut Lab) {
    let since = lab.sh("date -u +%FT%TZ");
    let failed = submit(
        lab,
        "user",
        "-J failed --mem=800M",
        "hog take=10M sleep=3; exit 1",
    );
    let cancelled = submit(
        lab,
        "user",
        "-J cancelled --mem=800M",
        "sleep 3; echo up; sleep 600",
    );
    once_it_says(lab, &format!("cat /home/user/slurm-{cancelled}.out"), "up");
    lab.sh(&format!("scancel {cancelled}"));
    for job in [failed, cancelled] {
        assert_json!(summary(lab, job, None), { "failed": true });
        let usage = lab.wait_for(&format!(
            r#"grep -h '"type":"usage".*"job_id":{job},' /var/lib/oomwhy/*.jsonl"#
        ));
        assert_json!(lab.parse_events(&usage)[0], { "failed_runs": 1, "whole_runs": null });
    }
    let lines = lab.sh(&format!(
        "oomwhy size -o json --user user --since {} /var/lib/oomwhy",
        since.trim()
    ));
    let none = json!({ "failed_runs": 1, "suggested_bytes": null });
    let mut sizes = lab.parse_events(&lines);
    sizes.retain(|size| size["workload"]["slurm"]["job_id"].as_u64() >= Some(failed));
    assert_json!(json!(sizes), [none, none, null]);
}

//! After every scenario, `explain` on the guest's log must agree with what the agent saw live.

use std::collections::BTreeSet;
use std::io::{Seek, Write};
use std::process::Command;

use serde_json::Value;

use crate::checks::{list, logged_victims, number, reported_victims};
use crate::initramfs::built;

/// On the host, as one would with a pasted log.
pub fn explain(log: &str) -> String {
    let run = || {
        let mut file = tempfile::tempfile()?;
        file.write_all(log.as_bytes())?;
        file.rewind()?;
        Command::new(built("oomwhy"))
            .args(["explain", "-o", "json"])
            .stdin(file)
            .output()
    };
    let output = run().expect("explain runs");
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8_lossy(&output.stdout).into_owned()
}

pub fn assert_agreement(explained: &[Value], live: &[Value], log: &str) {
    let victims = reported_victims(explained);
    let distinct: BTreeSet<_> = victims.iter().copied().collect();
    assert_eq!(
        distinct,
        logged_victims(log),
        "explain's victims are not the log's"
    );
    assert_eq!(victims.len(), distinct.len(), "explain has a victim twice");
    let limits = explained.iter().filter(|kill| {
        kill["scope"]["constraint"] == "memcg" && kill["scope"]["limit_bytes"].is_u64()
    });
    assert_eq!(
        limits.count(),
        log.matches("] memory: usage ")
            .count()
            .saturating_sub(log.matches("no killable processes").count()),
        "explain missed a limit"
    );

    for kill in explained {
        for tid in list(&kill["victims"])
            .iter()
            .map(|victim| number(&victim["tid"]))
        {
            let has_victim =
                |event: &&Value| reported_victims(std::slice::from_ref(event)).contains(&tid);
            let Some(seen) = live.iter().find(has_victim) else {
                // No agent was running. With one, `Lab::kills` has compared the victims.
                continue;
            };
            for field in ["constraint", "limit_bytes", "numa_nodes"] {
                let (logged, seen) = (&kill["scope"][field], &seen["scope"][field]);
                assert!(
                    logged.is_null() || logged == seen,
                    "for {tid}, explain's {field} is {logged}, not {seen}"
                );
            }
        }
    }
}

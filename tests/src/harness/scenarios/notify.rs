//! A hook or a webhook gets each kill once, and costs nothing else when it fails.

use serde_json::Value;

use super::scenarios;
use crate::checks::{assert_contains, number};
use crate::lab::Lab;

scenarios! {
    webhook_gets_each_kill_once_or_counts_it_lost: One + OwnAgent,
    hook_runs_unprotected_and_holds_up_nothing: One + OwnAgent,
}

const RECEIVER: &str = r#"#!/bin/sh
head -c "$CONTENT_LENGTH" >>/tmp/received
printf 'Content-Type: text/plain\r\n\r\nok'"#;

/// Provokes a kill, and returns all that have been announced.
fn one_more_kill(lab: &mut Lab) -> Vec<Value> {
    lab.cgroup("app", "16M");
    lab.hog("in=app take=all");
    lab.kills()
}

fn lost(lab: &Lab, what: &str) -> u64 {
    let losses = lab.of_type("loss");
    let own = losses.iter().filter(|loss| loss["what"] == what);
    own.map(|loss| number(&loss["count"])).sum()
}

/// Waits until the file has exactly these events.
fn wait_for_events(lab: &mut Lab, path: &str, expected: &[Value]) {
    let lines = lab.wait_for(&format!(
        "[ $(wc -l <{path}) -ge {} ]; cat {path}",
        expected.len()
    ));
    assert_eq!(lab.parse_events(&lines), expected);
}

fn webhook_gets_each_kill_once_or_counts_it_lost(lab: &mut Lab) {
    let listen = "hog in=receiver exec httpd -p 127.0.0.1:8090 -h /tmp/www";
    lab.cgroup("receiver", "max");
    lab.write("/tmp/www/cgi-bin/s3cret", RECEIVER);
    lab.sh("chmod +x /tmp/www/cgi-bin/s3cret; ip link set lo up; : >/run/agent.log");
    lab.start_agent(
        "oomwhy trace -o json -v --notify kill --webhook http://127.0.0.1:8090/cgi-bin/s3cret",
    );

    // It is down for the first kill.
    one_more_kill(lab);
    lab.wait_for("grep 'posting to the webhook: Connection refused' /run/agent.log");
    lab.sh(listen);
    one_more_kill(lab);
    let kills = one_more_kill(lab);
    wait_for_events(lab, "/tmp/received", &kills);
    assert_eq!(lost(lab, "webhook"), 0);

    lab.sh("rm /tmp/www/cgi-bin/s3cret");
    let refused = (one_more_kill(lab).len() - kills.len()) as u64;
    lab.wait_until("the refusal to be counted", |lab| {
        (lost(lab, "webhook") == refused).then_some(())
    });

    // It takes the connection, and never answers.
    lab.sh("xargs kill -STOP <$CG/receiver/cgroup.procs");
    one_more_kill(lab);
    let missed = one_more_kill(lab).len() - kills.len();
    lab.stop_agent();
    assert_eq!(lost(lab, "webhook"), missed as u64);
    assert_eq!(lab.of_type("stop").len(), 1);
    wait_for_events(lab, "/tmp/received", &kills);
    assert!(!lab.sh("cat /run/agent.log").contains("s3cret"));
}

fn hook_runs_unprotected_and_holds_up_nothing(lab: &mut Lab) {
    lab.write(
        "/tmp/hook",
        "#!/bin/sh
        cat /proc/$$/oom_score_adj /proc/$$/environ >/tmp/found; echo not an event
        cat >>/tmp/received; [ ! -e /tmp/hang ] || exec sleep 9999",
    );
    lab.sh("chmod +x /tmp/hook");
    lab.start_agent("oomwhy trace -o json --notify kill --on-event /tmp/hook");
    let first = one_more_kill(lab);
    wait_for_events(lab, "/tmp/received", &first);
    let found = lab.sh("cat /tmp/found");
    assert!(
        found.starts_with("0\nPATH=") && !found.contains("OOMWHY"),
        "{found}"
    );
    assert_contains(&lab.sh("cat /run/agent.log"), "not an event");

    lab.wait_for("! pidof hook");
    lab.sh(": >/tmp/hang");
    for _ in 0..5 {
        one_more_kill(lab);
    }
    let hanging = lab.kills().len() - first.len();
    lab.stop_agent();
    assert_eq!(lost(lab, "hook"), hanging as u64);
    lab.wait_for("! pidof sleep");
}

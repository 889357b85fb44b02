//! Jobs that end early for a reason other than a kill. Their peaks say nothing of their needs.

use super::cluster::{once_it_says, record_in_state, submit, summary};
use crate::checks::{assert_contains, assert_json};
use crate::lab::Lab;

pub fn no_smaller_request_after_a_failure(lab: &mut Lab) {
    let options = "--mem=800M";
    let healthy = submit(lab, "user", options, "sleep 3");
    assert_json!(summary(lab, healthy, None), { "advice": [{ "kind": "lower_limit" }] });

    let failed = submit(lab, "user", options, "sleep 3; exit 1");
    record_in_state(lab, failed, "FAILED");
    assert_json!(summary(lab, failed, None), { "kills": 0, "advice": null });

    let cancelled = submit(lab, "user", options, "echo up; sleep 600");
    once_it_says(lab, &format!("cat /home/user/slurm-{cancelled}.out"), "up");
    lab.sh(&format!("scancel {cancelled}"));
    assert_json!(summary(lab, cancelled, None), { "kills": 0, "advice": null });

    // Slurm itself takes this one for a success.
    let script = "sleep 3; ulimit -v 200000; python3 -c 'bytes(400 << 20)'; echo over";
    let refused = submit(lab, "user", options, script);
    record_in_state(lab, refused, "COMPLETED");
    assert_json!(summary(lab, refused, None), { "kills": 0, "advice": null });
    let note = format!("cat /home/user/slurm-{refused}.out.oomwhy");
    let note = once_it_says(lab, &note, "ulimit -v of 195 MiB refused it 400 MiB");
    assert_contains(&note, "--propagate=NONE");
}

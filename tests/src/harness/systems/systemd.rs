//! systemd, which the guest runs anyway.

use super::System;
use crate::checks::{MIB, assert_json};
use crate::lab::Lab;
use crate::scenarios::scenarios;

pub const SYSTEM: System = System {
    name: "systemd",
    set_up,
    begin: |lab| lab.begin(),
    scenarios: ALL,
};

scenarios! {
    service_at_its_limit: Every,
}

fn set_up(lab: &mut Lab) {
    lab.wait_for("systemctl is-active multi-user.target");
}

fn service_at_its_limit(lab: &mut Lab) {
    lab.write(
        "/run/systemd/system/report.service",
        "[Service]\nMemoryMax=64M\nExecStart=hog take=all",
    );
    lab.sh("systemctl start report");
    assert_json!(lab.kill(), {
        "scope": { "level": "unit", "limit_bytes": 64 * MIB },
        "victims": [{ "workload": { "systemd": { "unit": "report.service" } } }],
    });
    lab.wait_for("systemctl show -P Result report | grep -x oom-kill");
}

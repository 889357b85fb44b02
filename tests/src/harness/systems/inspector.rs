//! The inspector under the unit that ships.

use super::service;
use crate::checks::assert_json;
use crate::lab::Lab;
use crate::scenarios::inspector::stall_an_inspector;

pub fn stalled_mount_under_the_shipped_unit(lab: &mut Lab) {
    lab.stop_agent();
    service::set_up(lab, "");
    service::run_agent(
        lab,
        "OOMWHY_ON_EVENT=tee -a /var/tmp/hooked\nOOMWHY_NOTIFY=kill",
    );
    let server = stall_an_inspector(lab);
    lab.sh(
        "systemd-run -u neighbour -p MemoryMax=48M -p OOMPolicy=continue sh -c \
        'hog take=2M sleep=2 take=all & exec hog take=8M hold'",
    );
    let kill = lab.kill();
    assert_json!(kill["top_consumers"][1], { "cmdline": ["hog"] });
    assert!(
        kill["allocations"]["sites"][0]
            .to_string()
            .contains("/bin/hog"),
        "{kill}"
    );
    lab.wait_for("grep -q killer /var/tmp/hooked");
    server.end(lab);
    service::stop_agent(lab);
    lab.sh("cd /etc/systemd/system; rm -r oomwhy.service oomwhy.service.d /etc/default/oomwhy /var/lib/oomwhy
        systemctl stop neighbour; systemctl daemon-reload");
}

//! The .deb, as `cargo xtask dist` makes it.

use crate::checks::{assert_contains, logged_victims, reported_victims};
use crate::lab::Lab;

pub fn deb_reports_a_kill(lab: &mut Lab) {
    // Out of the way of the one that is installed.
    lab.stop_agent();
    lab.sh("rm -f /usr/local/bin/oomwhy /usr/sbin/policy-rc.d; dpkg --install /usr/local/share/oomwhy.deb");
    lab.wait_for("journalctl -u oomwhy | grep watching");
    lab.sh("systemctl is-enabled oomwhy; systemd-run --wait -u packaged -p MemoryMax=32M hog take=all || :");
    lab.wait_for("journalctl -u oomwhy | grep 'OOM kill  hog  in unit packaged.service'");
    lab.catch_up();
    let stored = lab.sh("oomwhy report -o json --since 1h | grep packaged.service");
    let victims = reported_victims(&lab.parse_events(&stored));
    assert_eq!(victims, Vec::from_iter(logged_victims(&lab.kernel_log)));
    assert_contains(
        &lab.sh("dpkg --listfiles oomwhy"),
        "/usr/share/man/man1/oomwhy.1.gz",
    );
    lab.sh("cp /usr/bin/oomwhy /usr/local/bin; dpkg --purge oomwhy; ! systemctl is-active oomwhy");
}

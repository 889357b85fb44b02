//! The packages, as `cargo xtask dist` makes them.

use crate::checks::{assert_contains, logged_victims, reported_victims};
use crate::lab::Lab;

const MANUAL: &str = "/usr/share/man/man1/oomwhy-trace.1.gz";

pub fn deb_reports_a_kill(lab: &mut Lab) {
    let install = "rm -f /usr/sbin/policy-rc.d; dpkg --install /usr/local/share/oomwhy.deb";
    reports_a_kill(lab, "deb", install);
    assert_contains(&lab.sh("dpkg --listfiles oomwhy"), MANUAL);
    // Earlier releases left the settings open to all.
    let upgrade =
        "chmod 644 /etc/default/oomwhy; dpkg --install /usr/local/share/oomwhy.deb >/dev/null";
    assert_eq!(
        lab.sh(&format!("{upgrade}; stat -c %a /etc/default/oomwhy")),
        "640\n"
    );
    remove(lab, "dpkg --purge oomwhy");
}

/// Debian's rpm knows of no package that has /bin/sh.
pub fn rpm_reports_a_kill(lab: &mut Lab) {
    let install = "rpm --install --nodeps /usr/local/share/oomwhy.rpm
        if systemctl is-active oomwhy; then exit 1; fi; systemctl enable --now oomwhy";
    reports_a_kill(lab, "rpm", install);
    assert_contains(&lab.sh("rpm --query --list oomwhy"), MANUAL);
    remove(lab, "rpm --erase oomwhy");
}

fn reports_a_kill(lab: &mut Lab, name: &str, install: &str) {
    // Out of the way of the one that is installed.
    lab.stop_agent();
    lab.sh(&format!("rm -f /usr/local/bin/oomwhy; {install}"));
    assert_eq!(lab.sh("stat -c %a /etc/default/oomwhy"), "600\n");
    assert_contains(&lab.try_sh("kubectl-oomwhy report").stderr, "kubeconfig");
    let journal = "journalctl _SYSTEMD_INVOCATION_ID=$(systemctl show -P InvocationID oomwhy)";
    lab.wait_for(&format!("{journal} | grep watching"));
    lab.sh(&format!(
        "systemctl is-enabled oomwhy; systemd-run --wait -u {name} -p MemoryMax=32M hog take=all || :"
    ));
    lab.wait_for(&format!(
        "{journal} | grep 'OOM kill  hog  in unit {name}.service'"
    ));
    lab.catch_up();
    let stored = lab.sh(&format!(
        "oomwhy report -o json --since 1h | grep {name}.service"
    ));
    let victims = reported_victims(&lab.parse_events(&stored));
    assert_eq!(victims, Vec::from_iter(logged_victims(&lab.kernel_log)));
}

fn remove(lab: &mut Lab, command: &str) {
    lab.sh(&format!(
        "cp /usr/bin/oomwhy /usr/local/bin; {command}; test ! -e /usr/bin/oomwhy; ! systemctl is-active oomwhy"
    ));
}

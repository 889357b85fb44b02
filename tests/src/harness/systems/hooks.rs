//! What a hook may do under the unit that ships, as docs/hooks.md lists it.

use crate::checks::assert_json;
use crate::lab::Lab;

/// Each command runs in the hook. `$pid` is another user's process, which runs without end.
const ALLOWED: [&str; 8] = [
    "[ $(id -u) = 0 ] && [ $(cat /proc/self/oom_score_adj) = 0 ]",
    "cat /home/user/private",
    "cat /proc/$pid/environ /proc/$pid/maps",
    "kill -CONT $pid",
    // As the recipe for a heap dump does.
    "setpriv --reuid 1000 --regid 1000 --clear-groups touch /proc/$pid/root/tmp/request",
    "python3 -c 'import socket as s; own = s.create_server((\"127.0.0.1\", 0)); s.create_connection(own.getsockname())'",
    "logger -t oomwhy --size 64KiB </var/tmp/hook/event",
    "systemd-run --wait -q touch /etc/by-a-hook",
];
const REFUSED: [&str; 8] = [
    "touch /usr/by-a-hook",
    "touch /etc/also-by-a-hook",
    "touch /home/user/by-a-hook",
    "echo 60 >/proc/sys/vm/swappiness",
    "echo max >/sys/fs/cgroup/system.slice/memory.max",
    "nsenter -t 1 -m true",
    // What sudo needs.
    "grep 'NoNewPrivs:.0' /proc/self/status",
    // What a JIT needs.
    "python3 -c 'import mmap; mmap.mmap(-1, 4096, prot=mmap.PROT_WRITE | mmap.PROT_EXEC)'",
];

pub fn hook_under_the_shipped_unit(lab: &mut Lab) {
    lab.stop_agent();
    lab.sh(
        "rm -rf /var/tmp/hook; cd /home/user; : >private; chown user private; chmod 600 private",
    );
    let pid = lab.number(
        "systemd-run -q --collect --unit=bystander --uid=user sleep inf; systemctl show -P MainPID bystander",
    );
    let trials = ALLOWED.iter().chain(&REFUSED).map(|command| {
        format!("if ({command}) >/dev/null; then echo allowed; else echo refused; fi\n")
    });
    let trials = format!("pid={pid}\n{}", trials.collect::<String>());
    lab.write("/var/tmp/hook/trials", &trials);
    lab.write(
        "/var/tmp/hook/run",
        "cd /var/tmp/hook; cat >event; sh trials >partial; mv partial outcomes",
    );
    lab.write(
        "/etc/default/oomwhy",
        "OOMWHY_ON_EVENT=sh /var/tmp/hook/run\nOOMWHY_NOTIFY=kill",
    );
    lab.sh(
        "cp /usr/local/share/deploy/systemd/oomwhy.service /run/systemd/system
        systemctl daemon-reload; systemctl start oomwhy",
    );
    lab.wait_for("journalctl _SYSTEMD_INVOCATION_ID=$(systemctl show -P InvocationID oomwhy) | grep watching");
    lab.sh("systemd-run --wait -u hooked -p MemoryMax=32M hog take=all || :");
    let outcomes = lab.wait_for("cat /var/tmp/hook/outcomes");
    let event = lab.sh("cat /var/tmp/hook/event");
    // Outside the unit nothing is refused, so it is the unit that refuses.
    let outside = lab.sh("rm /tmp/request; sh /var/tmp/hook/trials");
    lab.sh(
        "systemctl stop oomwhy bystander; systemctl reset-failed hooked
        rm -r /run/systemd/system/oomwhy.service /etc/default/oomwhy /var/lib/oomwhy /tmp/request
        rm /etc/*by-a-hook /usr/by-a-hook /home/user/by-a-hook; systemctl daemon-reload",
    );

    assert_json!(lab.parse_events(&event)[0], {
        "type": "kill", "victims": [{ "workload": { "systemd": { "unit": "hooked.service" } } }],
    });
    assert_eq!(outside, "allowed\n".repeat(ALLOWED.len() + REFUSED.len()));
    let commands = ALLOWED.iter().chain(&REFUSED).zip(outcomes.lines());
    let refused = commands.filter(|(_, outcome)| *outcome == "refused");
    assert_eq!(
        refused.map(|(command, _)| *command).collect::<Vec<_>>(),
        REFUSED
    );
}

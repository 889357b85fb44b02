//! The memory of `trace`, from its start until it idles.

use super::{mebibytes, peak, rss_anon};
use crate::checks::number;
use crate::lab::Lab;
use crate::scenarios::scenarios;

scenarios! {
    memory_of_trace: Every,
}

const MAX_IDLE_MIB: f64 = 8.0;
const MAX_PEAK_MIB: f64 = 56.0;
const MAX_PEAK_MIB_ON_6_12: f64 = 36.0;

fn memory_of_trace(lab: &mut Lab) {
    let cpus = lab.guest.possible_cpus();
    assert_eq!(
        lab.sh("cat /sys/devices/system/cpu/possible").trim(),
        format!("0-{}", cpus - 1)
    );
    let max_peak = if lab.guest.name == "6.12" {
        MAX_PEAK_MIB_ON_6_12
    } else {
        MAX_PEAK_MIB
    };
    lab.cgroup("agent", "max");
    // From a disk, so that its own code is charged to it.
    lab.sh("cp /bin/oomwhy /disk; sync; echo 3 >/proc/sys/vm/drop_caches");
    let trace = "/disk/oomwhy trace -o json --source ebpf --stacks off";
    let shows_peak = lab.guest.is_v1() || lab.try_sh("test -e $CG/agent/memory.peak").status == 0;
    let by_probe = (!shows_peak).then(|| {
        let summary = lab.sh(&format!(
            "oomwhy run -o json -- timeout 15 {trace} 2>&1 >/dev/null | tail -n 1"
        ));
        mebibytes(number(&lab.parse_events(&summary)[0]["peak_bytes"]))
    });
    lab.start_agent(&format!("hog in=agent exec {trace}"));
    lab.sh("sleep 10");
    let (idle, peak) = (
        rss_anon(lab, "agent"),
        by_probe.unwrap_or_else(|| peak(lab, "agent")),
    );
    lab.stop_agent();
    println!(
        "        {}: RssAnon {idle:.1} MiB idle, peak {peak:.1} MiB",
        lab.guest.name
    );
    assert!(
        idle <= MAX_IDLE_MIB && peak <= max_peak,
        "it missed its target"
    );
}

//! The commands that need a guest, each timed by its second run.

use crate::lab::Lab;
use crate::scenarios::scenarios;

scenarios! {
    run_beside_time: Every,
    doctor: Every,
    scrape_of_every_series: Every,
}

const MAX_SCRAPE_MS: f64 = 50.0;
const SERIES: u64 = 500;

fn milliseconds(lab: &mut Lab, command: &str) -> f64 {
    let script = format!(
        "for _ in 1 2; do start=$EPOCHREALTIME; {command} >/dev/null 2>&1; end=$EPOCHREALTIME; done
         echo $((${{end/./}} - ${{start/./}}))"
    );
    lab.write("/tmp/timed", &script);
    let ms = lab.number("bash -e /tmp/timed") as f64 / 1000.0;
    println!("        {command}: {ms:.1} ms");
    ms
}

fn run_beside_time(lab: &mut Lab) {
    for wrapper in [
        "busybox time",
        "oomwhy run --",
        "oomwhy run --stacks off --",
        "setpriv --reuid 1000 oomwhy run --",
    ] {
        milliseconds(lab, &format!("{wrapper} true"));
    }
}

fn doctor(lab: &mut Lab) {
    milliseconds(lab, "oomwhy doctor");
}

fn scrape_of_every_series(lab: &mut Lab) {
    let scrape = "busybox wget -qO- http://127.0.0.1:9464/metrics";
    lab.start_agent("oomwhy trace -o json --stacks off --listen 127.0.0.1:9464");
    let empty = milliseconds(lab, scrape);
    for unit in 0..SERIES {
        lab.cgroup(&format!("system.slice/worker-{unit}.service"), "1M");
    }
    lab.sh("cd $CG; for unit in system.slice/worker-*; do hog in=$unit take=all || :; done 2>/dev/null; sleep 5");
    let units = lab.number(&format!(
        "{scrape} | grep -o 'worker-[0-9]*' | sort -u | wc -l"
    ));
    println!("        with {units} workloads:");
    let full = milliseconds(lab, scrape);
    lab.stop_agent();
    lab.sh("rmdir $CG/system.slice/worker-*");
    assert!(units >= SERIES - 1);
    assert!(empty.max(full) <= MAX_SCRAPE_MS, "it missed its target");
}

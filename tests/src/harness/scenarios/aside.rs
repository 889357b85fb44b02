//! An agent whose events are counted in the guest, for scenarios that make very many.

use serde_json::{Value, json};

use crate::checks::{list, logged_victims, number};
use crate::lab::Lab;

/// `then` takes its standard output.
pub fn start_aside(lab: &mut Lab, flags: &str, then: &str) {
    start(lab, "adj=-1000", flags, then);
}

/// The same under the chart's limit, at which the kernel would kill it.
pub fn start_aside_in_64_mib(lab: &mut Lab, flags: &str, then: &str) {
    lab.cgroup("agent", "64M");
    start(lab, "in=agent adj=0", flags, then);
}

fn start(lab: &mut Lab, steps: &str, flags: &str, then: &str) {
    lab.sh(&format!(
        "echo 0 >/proc/sys/vm/oom_dump_tasks; : >/tmp/out; mkfifo /tmp/pipe
         hog {steps} exec oomwhy trace -o json --warn none {flags} >/tmp/pipe 2>>/run/agent.log & echo $! >/tmp/pid
         ({then}) </tmp/pipe >>/tmp/out 2>&1 & echo $! >/tmp/reader"
    ));
    lab.wait_for("test -s /tmp/out");
}

pub fn stop_aside(lab: &mut Lab) -> Tally {
    lab.sh("kill $(cat /tmp/pid); while [ -e /proc/$(cat /tmp/reader) ]; do sleep 0.2; done");
    lab.catch_up();
    let text = lab.sh("hog tally </tmp/out");
    let mut tally: Value = serde_json::from_str(&text).expect("a tally");
    // Samples of stacks give way first, and no kill depends on them.
    (tally["lost"].as_object_mut().expect("the losses")).remove("stacks");
    Tally {
        kills: number(&tally["kills"]),
        tids: list(&tally["tids"]).iter().map(number).collect(),
        with_cmdline: number(&tally["with_cmdline"]),
        lost: tally["lost"].take(),
    }
}

pub struct Tally {
    pub kills: u64,
    pub tids: Vec<u64>,
    pub with_cmdline: u64,
    pub lost: Value,
}

impl Tally {
    pub fn lost(&self, what: &str) -> u64 {
        self.lost[what].as_u64().unwrap_or(0)
    }

    #[track_caller]
    pub fn assert_whole(mut self, lab: &Lab, at_least: usize) {
        self.tids.sort_unstable();
        assert_eq!(self.lost, json!({}));
        assert_eq!(self.tids, Vec::from_iter(logged_victims(&lab.kernel_log)));
        assert_eq!(self.with_cmdline, self.tids.len() as u64);
        assert!(self.tids.len() >= at_least, "{} victims", self.tids.len());
    }
}

/// However slow the host is, it only gives up when no more lines come.
pub fn await_lines(lab: &mut Lab, lines: u64) {
    let mut seen = 0;
    while seen < lines {
        seen = lab.wait_until(&format!("more than {seen} of {lines} lines"), |lab| {
            Some(lab.number("sleep 1; wc -l </tmp/out")).filter(|&now| now > seen)
        });
    }
}

//! What Ray's memory monitor says of a kill. raylet logs it, and the driver gets it in its error.

use serde::{Deserialize, Serialize};

use super::id::leading_id;
use crate::event::{Process, Ray, Workload};
use crate::format::{field, leading_size, whole};

/// Besides its table of workers, a report has at most this many lines before its victims.
const MAX_LINES: usize = 48;
const MAX_VICTIMS: usize = 64;

#[derive(Debug, Default, Clone, Serialize, Deserialize)]
pub struct Report {
    lines: usize,
    /// The node's id and its usage, which no two kills share.
    pub identity: Option<String>,
    pub address: Option<String>,
    /// Bytes in use, and in all. Before Ray 2.56 they are rounded to hundredths of a GiB.
    pub usage: Option<(u64, u64)>,
    pub threshold_bytes: Option<u64>,
    pub victims: Vec<Process>,
}

impl Report {
    pub fn starts_in(line: &str) -> bool {
        line.contains("killed due to the node running low on memory")
            || line.contains("worker(s), kill details:")
    }

    pub fn all_in(log: &str) -> Vec<Self> {
        let (mut reports, mut is_open) = (Vec::<Self>::new(), false);
        for line in log.lines() {
            if Self::starts_in(line) || line.contains("Killing worker with task") {
                reports.push(Self::default());
                is_open = true;
            }
            is_open = is_open && reports.last_mut().is_some_and(|report| report.push(line));
        }
        reports
    }

    /// Returns whether the report may go on.
    pub fn push(&mut self, line: &str) -> bool {
        if let Some((_, rest)) = line.split_once("Memory on the node (") {
            // A second one is another kill's, whose heading was cut.
            if self.identity.is_some() {
                return false;
            }
            self.read_usage(rest);
        }
        self.read_threshold(line);
        let (line, is_last) =
            (line.split_once("Top 10")).map_or((line, false), |parts| (parts.0, true));
        // Since 2.56, in a table of all that were considered; in 2.55, in a list of their own.
        let listed = line.split("Selected to kill:").skip(1);
        let listed = listed.chain(line.split("killing policy: [").skip(1));
        let workers = listed.flat_map(|list| list.split_inclusive("worker ID="));
        let mut workers = workers.peekable();
        while let Some(text) = workers.next().filter(|_| self.victims.len() < MAX_VICTIMS) {
            if text.contains("pid=") {
                let worker_id = workers.peek().and_then(|text| leading_id(text));
                self.victims.push(worker(text, "task name=", worker_id));
            }
        }
        self.lines += usize::from(!line.contains("worker ID="));
        !is_last && self.lines < MAX_LINES
    }

    fn read_usage(&mut self, text: &str) {
        self.address = field(text, "IP: ", &[',', ')']).map(Into::into);
        let (subject, figures) = text
            .rsplit_once("was running was ")
            .unwrap_or_else(|| text.split_once(" was ").unwrap_or((text, "")));
        let figures = figures.split(')').next().unwrap_or_default();
        self.identity = Some(format!("{subject}{figures}"));
        let sizes = figures.split_once('/');
        self.usage = sizes.and_then(|(used, all)| leading_size(used).zip(leading_size(all)));
        // Through 2.54 there is one victim, and it is named here.
        if subject.contains("pid=") {
            let worker_id = after(text, "this worker (ID: ").and_then(leading_id);
            self.victims.push(worker(subject, "name=", worker_id));
        }
    }

    fn read_threshold(&mut self, line: &str) {
        let bytes = |key| field(line, key, &['B'])?.parse::<u64>().ok();
        if let Some(threshold) = bytes("exceeded threshold of ") {
            self.threshold_bytes = Some(threshold);
            self.usage = bytes("Memory usage ").zip(bytes("% of ")).or(self.usage);
        } else if let Some(share) = field(line, "usage threshold of ", &[' ', ';', ',']) {
            let share = share.trim_end_matches('.').parse::<f64>().ok();
            let both = share.zip(self.usage);
            self.threshold_bytes = both.map(|(share, (_, all))| whole(share * all as f64));
        }
    }
}

fn after<'a>(text: &'a str, key: &str) -> Option<&'a str> {
    Some(text.split_once(key)?.1)
}

fn worker(text: &str, name_key: &str, worker_id: Option<String>) -> Process {
    let id = |key| after(text, key).and_then(leading_id);
    let name = field(text, name_key, &[',']);
    // An actor is named for its constructor, after its own name if it has one.
    let actor = name.and_then(|name| name.strip_suffix(".__init__"));
    let (actor_name, class) = actor.and_then(|actor| actor.rsplit_once(':')).unzip();
    let pid = field(text, "pid=", &[',', ')']).and_then(|pid| pid.parse().ok());
    let ray = Ray {
        actor_class: class.or(actor).map(Into::into),
        actor_name: actor_name.map(Into::into),
        task: name.filter(|_| actor.is_none()).map(Into::into),
        component: text.contains("no lease granted").then(|| "IDLE".into()),
        actor_id: id("(Actor(").or_else(|| id("actor ID: ")),
        job_id: id("job ID="),
        worker_id,
        pid,
        ..Ray::default()
    };
    Process {
        ns_pid: pid,
        rss_bytes: field(text, "memory used=", &[',', ')']).and_then(leading_size),
        workload: Some(Workload {
            ray: Some(ray),
            ..Workload::default()
        }),
        ..Process::default()
    }
}

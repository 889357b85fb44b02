//! What Ray's memory monitor tells the driver, and writes to raylet's log.

use super::{Meaning, advice, field, leading_size};
use crate::event::{Advice, Event, KillerKind, Level, Process, Ray, Scope, WarningKind, Workload};
use crate::words::Size;

/// The victims are named this far below the first line at most.
const MAX_LINES: usize = 48;
const MAX_VICTIMS: usize = 64;

/// An `OutOfMemoryError`, which takes several lines.
#[derive(Debug, Default)]
pub struct Message {
    lines: usize,
    /// The node's id and its usage, which no two kills share.
    identity: Option<String>,
    address: Option<String>,
    usage: Option<(u64, u64)>,
    victims: Vec<Process>,
}

impl Message {
    pub fn starts_in(line: &str) -> bool {
        line.contains("killed due to the node running low on memory")
            || line.contains("worker(s), kill details:")
    }

    /// Whether it is only the heading, which Ray prints twice.
    pub fn is_bare(&self) -> bool {
        self.identity.is_none() && self.victims.is_empty()
    }

    /// Returns whether the message may go on.
    pub fn push(&mut self, line: &str) -> bool {
        if let Some((_, report)) = line.split_once("Memory on the node (") {
            // A second report is another kill's, whose heading was cut.
            if self.identity.is_some() {
                return false;
            }
            self.read_report(report);
        }
        if let Some((_, selected)) = line.split_once("Selected to kill:") {
            let selected = selected.split("Top 10").next().unwrap_or_default();
            let workers = selected.split("job ID=").skip(1).take(MAX_VICTIMS);
            self.victims = workers.map(|it| worker(it, "task name=")).collect();
            return false;
        }
        self.lines += 1;
        self.lines < MAX_LINES
    }

    fn read_report(&mut self, report: &str) {
        self.address = field(report, "IP: ", &[',', ')']).map(Into::into);
        let (subject, figures) = report
            .rsplit_once("was running was ")
            .unwrap_or_else(|| report.split_once(" was ").unwrap_or((report, "")));
        let figures = figures.split(')').next().unwrap_or_default();
        self.identity = Some(format!("{subject}{figures}"));
        let sizes = figures.split_once('/');
        self.usage = sizes.and_then(|(used, all)| leading_size(used).zip(leading_size(all)));
        if subject.contains("pid=") {
            self.victims.push(worker(subject, "name="));
        }
    }

    pub fn finish(mut self) -> Event {
        let usage = match self.usage {
            Some((used, all)) => format!("{} of {} in use", Size(used), Size(all)),
            None => "little memory left".into(),
        };
        if self.victims.is_empty() {
            self.victims.push(Process::default());
        }
        let meaning = Meaning {
            node: self.address,
            scope: scope(self.usage),
            summary: format!(
                "Ray's memory monitor killed a worker because its node or container had {usage}. \
                 The kernel killed nothing, and the worker need not be the one that used most."
            ),
            advice: less_at_once(),
        };
        meaning.kill(
            &self.identity.unwrap_or_default(),
            KillerKind::Ray,
            self.victims,
        )
    }
}

fn worker(text: &str, name_key: &str) -> Process {
    let ray = field(text, name_key, &[',']).map(|name| {
        // An actor is named for its constructor, after its own name if it has one.
        let class = name
            .strip_suffix(".__init__")
            .and_then(|it| it.rsplit(':').next());
        Ray {
            actor_class: class.map(Into::into),
            task: class.is_none().then(|| name.into()),
            ..Ray::default()
        }
    });
    Process {
        ns_pid: field(text, "pid=", &[',', ')']).and_then(|it| it.parse().ok()),
        rss_bytes: field(text, "memory used=", &[',', ')']).and_then(leading_size),
        workload: ray.map(|ray| Workload {
            ray: Some(ray),
            ..Workload::default()
        }),
        ..Process::default()
    }
}

/// `RayOutOfMemoryError: More than 95% of the memory on node n1 is used (7.6 / 8.0 GB).`
pub fn refusal(line: &str) -> Option<Event> {
    let (_, message) = line.split_once("RayOutOfMemoryError: More than")?;
    let usage = || {
        let (used, all) = field(message, "is used (", &[')'])?.split_once('/')?;
        leading_size(&format!("{used}GB")).zip(leading_size(all))
    };
    let meaning = Meaning {
        node: field(message, "on node ", &[' ']).map(Into::into),
        scope: scope(usage()),
        summary: "Ray refused to start a task because the node's memory was nearly full. Nothing \
                  was killed, and the task that got the error need not be the one at fault."
            .into(),
        advice: less_at_once(),
    };
    Some(meaning.warning(message, WarningKind::NearLimit, None))
}

/// Ray's node may be a container.
fn scope(usage: Option<(u64, u64)>) -> Scope {
    Scope {
        level: Some(Level::Node),
        usage_bytes: usage.map(|(used, _)| used),
        limit_bytes: usage.map(|(_, all)| all),
        ..Scope::default()
    }
}

fn less_at_once() -> Vec<Advice> {
    vec![
        advice(
            "check",
            "Ray lists the largest processes after its message. Start with the first of them.",
            None,
        ),
        advice(
            "fewer_workers",
            "To run fewer on each node, declare memory= or a higher num_cpus on the task or \
             actor. Ray schedules by what is declared, and enforces neither.",
            None,
        ),
        advice(
            "raise_limit",
            "Or give the node, or its container, more memory.",
            None,
        ),
    ]
}

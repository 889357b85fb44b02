//! Counts events in a bounded number of series, and prints them in Prometheus's text format.

use std::collections::BTreeMap;
use std::fmt::{Display, Write};

use crate::event::{Body, Cause, Event, Lost, Start, WarningKind, Workload};
use crate::format::Harmless;

/// The sets of labels of kills and stalls together.
pub const MAX_SERIES: usize = 500;
/// Stalls leave most of them to kills.
const MAX_STALLS: usize = 100;
/// When all are taken, a series this many seconds without an event gives way to a new one.
const IDLE_SECONDS: i64 = 3600;
const MAX_LABEL_CHARS: usize = 253;
const KILL_LABELS: [&str; 6] = [
    "namespace",
    "workload_kind",
    "workload",
    "container",
    "killer",
    "cause",
];
const STALL_LABELS: [&str; 5] = [
    "namespace",
    "workload_kind",
    "workload",
    "container",
    "kind",
];

#[derive(Default)]
pub struct Registry {
    start: Option<Start>,
    kills: Series,
    stalls: Series,
    node_kills: u64,
    warnings: BTreeMap<String, u64>,
    losses: BTreeMap<String, u64>,
}

/// By the values of their labels.
type Series = BTreeMap<Vec<String>, Tally>;

#[derive(Default)]
struct Tally {
    count: u64,
    last_second: i64,
}

impl Registry {
    pub fn is_tracing(&self) -> bool {
        self.start.is_some()
    }

    pub fn count(&mut self, event: &Event) {
        match &event.body {
            Body::Start(start) => self.start = Some(start.clone()),
            Body::Stop(_) => self.start = None,
            Body::Kill(kill) => {
                let diagnosis = kill.situation.diagnosis.as_ref();
                let cause = diagnosis.map_or(&Cause::Unknown, |diagnosis| &diagnosis.cause);
                let labels = [kill.killer.kind.as_str(), cause.as_str()];
                let room = MAX_SERIES.saturating_sub(self.stalls.len());
                count_in(&mut self.kills, room, event, &labels);
                self.node_kills += 1;
            }
            Body::Warning(warning) => {
                *self.warnings.entry(warning.kind.to_string()).or_default() += 1;
                if matches!(
                    warning.kind,
                    WarningKind::Stalled | WarningKind::StuckVictim
                ) {
                    let room = MAX_STALLS.min(MAX_SERIES.saturating_sub(self.kills.len()));
                    count_in(&mut self.stalls, room, event, &[warning.kind.as_str()]);
                }
            }
            Body::Loss(loss) => {
                *self.losses.entry(loss.what.to_string()).or_default() += loss.count;
            }
            _ => {}
        }
    }

    pub fn render(&self, is_watching_pods: Option<bool>) -> String {
        let mut page = Exposition::default();
        page.family(
            "oomwhy_kills_total",
            "Kills, by the workload of the chosen victim.",
        );
        for (values, tally) in &self.kills {
            page.sample(KILL_LABELS.into_iter().zip(values), tally.count);
        }
        // A counter that is born at 1 shows no increase, so alerts use this.
        page.family(
            "oomwhy_last_kill_timestamp_seconds",
            "When the workload's last kill was.",
        );
        for (values, tally) in &self.kills {
            page.sample(KILL_LABELS.into_iter().zip(values), tally.last_second);
        }
        page.family("oomwhy_node_kills_total", "All kills on this node.");
        page.value(self.node_kills);

        page.family(
            "oomwhy_last_stall_timestamp_seconds",
            "When the workload last began to hang for memory.",
        );
        for (values, tally) in &self.stalls {
            page.sample(STALL_LABELS.into_iter().zip(values), tally.last_second);
        }
        page.family("oomwhy_warnings_total", "Warnings, by kind.");
        for kind in WarningKind::KNOWN {
            page.sample([("kind", kind)], self.warnings.get(*kind).unwrap_or(&0));
        }
        page.family(
            "oomwhy_lost_total",
            "What the agent dropped in order to go on.",
        );
        for what in Lost::KNOWN {
            page.sample([("what", what)], self.losses.get(*what).unwrap_or(&0));
        }
        if let Some(start) = &self.start {
            page.family("oomwhy_info", "The agent's version, and how it sees kills.");
            page.sample(
                [
                    ("version", &*start.version),
                    ("kernel", &start.kernel),
                    ("step", start.step.as_str()),
                ],
                1,
            );
            page.family(
                "oomwhy_hook_attached",
                "The kernel functions and tracepoints that have a probe.",
            );
            for hook in start
                .hooks
                .iter()
                .collect::<std::collections::BTreeSet<_>>()
            {
                page.sample([("hook", hook)], 1);
            }
        }
        if let Some(is_watching) = is_watching_pods {
            page.family(
                "oomwhy_pod_watch_up",
                "Whether the watch of this node's pods is running.",
            );
            page.value(u8::from(is_watching));
        }
        page.text
    }
}

/// The event's series has the labels of its workload, and then the `others`.
fn count_in(series: &mut Series, room: usize, event: &Event, others: &[&str]) {
    let second = event.origin.time.unwrap_or_default().as_second();
    let labels = |of_workload: [&str; 4]| {
        let all = of_workload.iter().chain(others);
        all.map(|label| format!("{label:.MAX_LABEL_CHARS$}"))
            .collect::<Vec<_>>()
    };
    let whose = event.body.workload().map(Workload::metric_labels);
    let mut key = labels(whose.unwrap_or_default().each_ref().map(String::as_str));
    if series.len() >= room && !series.contains_key(&key) {
        series.retain(|_, tally| second - tally.last_second < IDLE_SECONDS);
        if series.len() >= room {
            key = labels(["", "overflow", "", ""]);
        }
    }
    let tally = series.entry(key).or_default();
    tally.count += 1;
    // A kill that was recovered from the kernel's log comes after later ones.
    tally.last_second = tally.last_second.max(second);
}

#[derive(Default)]
struct Exposition {
    text: String,
    name: &'static str,
}

impl Exposition {
    fn family(&mut self, name: &'static str, help: &str) {
        let kind = if name.ends_with("_total") {
            "counter"
        } else {
            "gauge"
        };
        self.name = name;
        let _ = writeln!(self.text, "# HELP {name} {help}\n# TYPE {name} {kind}");
    }

    fn value(&mut self, value: impl Display) {
        let _ = writeln!(self.text, "{} {value}", self.name);
    }

    /// An empty label is written too, so that the agent's own namespace does not take its place.
    fn sample(
        &mut self,
        labels: impl IntoIterator<Item = (&'static str, impl AsRef<str>)>,
        value: impl Display,
    ) {
        let labels = labels.into_iter().map(|(name, text)| {
            let text = Harmless(text.as_ref())
                .to_string()
                .replace('\\', r"\\")
                .replace('"', "\\\"");
            format!("{name}=\"{text}\"")
        });
        let _ = writeln!(
            self.text,
            "{}{{{}}} {value}",
            self.name,
            labels.collect::<Vec<_>>().join(",")
        );
    }
}

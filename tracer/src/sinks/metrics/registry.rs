//! Counts events in a bounded number of series, and prints them in Prometheus's text format.

use std::collections::BTreeMap;
use std::fmt::{Display, Write};

use crate::event::{Body, Cause, Event, Kill, Lost, Start, WarningKind, Workload};
use crate::format::Harmless;

pub const MAX_SERIES: usize = 500;
/// When all are taken, a series this many seconds without a kill gives way to a new one.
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

#[derive(Default)]
pub struct Registry {
    start: Option<Start>,
    kills: BTreeMap<[String; 6], Tally>,
    node_kills: u64,
    warnings: BTreeMap<String, u64>,
    losses: BTreeMap<String, u64>,
}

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
                self.count_kill(kill, event.origin.time.unwrap_or_default().as_second());
            }
            Body::Warning(warning) => {
                *self.warnings.entry(warning.kind.to_string()).or_default() += 1;
            }
            Body::Loss(loss) => {
                *self.losses.entry(loss.what.to_string()).or_default() += loss.count;
            }
            _ => {}
        }
    }

    fn count_kill(&mut self, kill: &Kill, second: i64) {
        let cause = kill
            .situation
            .diagnosis
            .as_ref()
            .map_or(&Cause::Unknown, |diagnosis| &diagnosis.cause);
        let labels = |[namespace, kind, name, container]: [&str; 4]| {
            [
                namespace,
                kind,
                name,
                container,
                kill.killer.kind.as_str(),
                cause.as_str(),
            ]
            .map(|label| format!("{label:.MAX_LABEL_CHARS$}"))
        };
        let workload = kill
            .victims
            .first()
            .and_then(|victim| victim.workload.as_ref());
        let whose = workload.map(Workload::metric_labels).unwrap_or_default();
        let mut key = labels(whose.each_ref().map(String::as_str));
        if self.kills.len() >= MAX_SERIES && !self.kills.contains_key(&key) {
            self.kills
                .retain(|_, tally| second - tally.last_second < IDLE_SECONDS);
            if self.kills.len() >= MAX_SERIES {
                key = labels(["", "overflow", "", ""]);
            }
        }
        let tally = self.kills.entry(key).or_default();
        tally.count += 1;
        // A kill that was recovered from the kernel's log comes after later ones.
        tally.last_second = tally.last_second.max(second);
        self.node_kills += 1;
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

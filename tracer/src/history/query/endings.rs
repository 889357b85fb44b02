//! One answer for a job on many nodes, from the summary that each of them wrote.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;

use super::coverage::Period;
use crate::event::{Body, Event, Slurm, Summary, Workload};
use crate::format::{Harmless, Size, count, workload_name};

const MAX_JOBS: usize = 20_000;
const MAX_STEPS: usize = 1000;
/// How many jobs, steps or nodes are named.
const NAMED: usize = 10;

#[derive(Debug, Default)]
pub struct Endings {
    /// The question is about one step, whose end then counts as the job's.
    is_about_step: bool,
    jobs: BTreeMap<(Option<u64>, Option<String>), Job>,
    has_left_out: bool,
    /// For each node, from the first start of a job there to the last end.
    run_times: BTreeMap<String, Period>,
}

#[derive(Debug, Default)]
struct Job {
    name: String,
    /// The summary with the highest peak, and its node.
    highest: Option<(Box<Summary>, String)>,
    step_peaks: BTreeMap<String, u64>,
    seen_on: BTreeSet<String>,
    ended_on: BTreeSet<String>,
    may_have_kills: bool,
    counted_kills: u64,
}

impl Endings {
    pub fn new(is_about_step: bool) -> Self {
        Self {
            is_about_step,
            ..Self::default()
        }
    }

    pub fn is_empty(&self) -> bool {
        self.jobs.is_empty()
    }

    pub fn add(&mut self, event: &Event) -> Option<()> {
        let workload = match &event.body {
            Body::Kill(kill) => &kill.victims.first()?.workload,
            Body::Warning(warning) => &warning.workload,
            // One with an exit status is of `oomwhy run`, inside the job.
            Body::Summary(summary) if summary.exit_code.or(summary.exit_signal).is_none() => {
                &summary.workload
            }
            _ => return None,
        };
        let (slurm, node) = (
            workload.as_ref()?.slurm.as_ref()?,
            event.origin.node.as_ref()?,
        );
        let key = (
            slurm.job_id.filter(|_| slurm.sluid.is_none()),
            slurm.sluid.clone(),
        );
        if self.jobs.len() == MAX_JOBS && !self.jobs.contains_key(&key) {
            self.has_left_out = true;
            return None;
        }
        let job = self.jobs.entry(key).or_default();
        // A node that only saw a moment of it knows less of its name.
        let name = name(slurm, self.is_about_step);
        if name.len() > job.name.len() {
            job.name = name;
        }
        job.seen_on.insert(node.clone());
        let Body::Summary(summary) = &event.body else {
            return None;
        };
        if let Some(step) = slurm.step.as_ref().filter(|_| !self.is_about_step) {
            if job.step_peaks.len() < MAX_STEPS || job.step_peaks.contains_key(step) {
                let peak = summary.peak_bytes?;
                let highest = job.step_peaks.entry(step.clone()).or_default();
                *highest = peak.max(*highest);
            }
        } else {
            job.ended_on.insert(node.clone());
            let ran = run_time(event.origin.time, summary);
            let all = self.run_times.entry(node.clone()).or_insert(ran);
            (all.from, all.to) = (all.from.min(ran.from), all.to.max(ran.to));
            job.may_have_kills |= summary.kills != Some(0);
            job.counted_kills = job.counted_kills.saturating_add(summary.kills.unwrap_or(0));
            if job.highest.is_none() || job.peak() < summary.peak_bytes {
                job.highest = Some((summary.clone(), node.clone()));
            }
        }
        Some(())
    }

    /// Whether a job that has ended was running on `node` in any of these periods.
    pub fn ran_during(&self, node: &str, periods: &[Period]) -> bool {
        let ran = self.run_times.get(node);
        ran.is_some_and(|ran| periods.iter().any(|period| period.touches(*ran)))
    }

    /// The verdict when no kill's own event was found, if the summaries know of some.
    pub fn counted_kills(&self) -> Option<String> {
        let kills = self
            .jobs
            .values()
            .map(|job| job.counted_kills)
            .fold(0, u64::saturating_add);
        (kills > 0).then(|| {
            format!(
                "oomwhy counted {}, but found no details.",
                count(kills, "kill")
            )
        })
    }

    /// The verdict, if every node that saw a job watched it from start to end and counted no kill.
    pub fn all_clean(&self) -> Option<String> {
        let is_clean = |job: &Job| !job.may_have_kills && job.seen_on == job.ended_on;
        (!self.is_empty() && !self.has_left_out && self.jobs.values().all(is_clean)).then(|| {
            let nodes: BTreeSet<_> = self.jobs.values().flat_map(|job| &job.ended_on).collect();
            let what = match self.jobs.len() {
                1 => "it".into(),
                jobs => count(jobs, "job"),
            };
            let nodes = count(nodes.len(), "node");
            format!("No kill: oomwhy watched {what} from start to end, on {nodes}.")
        })
    }

    /// The jobs with the highest peaks first. A smaller request is advised only with `is_clean`,
    /// which says that they are known to have had no kill.
    pub fn lines(&self, is_clean: bool) -> Vec<String> {
        let mut jobs: Vec<_> = self.jobs.values().collect();
        jobs.sort_by_key(|job| std::cmp::Reverse(job.peak()));
        let mut lines = Vec::new();
        for (index, job) in jobs.iter().take(NAMED).enumerate() {
            lines.extend(job.peak_in_words());
            lines.extend(job.steps_in_words().filter(|_| jobs.len() == 1));
            lines.extend(job.unfinished());
            // What is enough for the largest task of an array is enough for all.
            if let Some((summary, _)) = job.highest.as_ref().filter(|_| index == 0)
                && is_clean
            {
                lines.extend(summary.advice.iter().map(|advice| advice.text.clone()));
            }
        }
        if let Some(more @ 1..) = jobs.len().checked_sub(NAMED) {
            let least = if self.has_left_out { "at least " } else { "" };
            lines.push(format!("And {least}{}.", count(more, "more job")));
        }
        lines
            .iter()
            .map(|line| Harmless(line).to_string())
            .collect()
    }
}

/// What the summary does not say could be any time.
fn run_time(end: Option<Timestamp>, summary: &Summary) -> Period {
    let duration = summary.duration_ms.map(Duration::from_millis);
    let start = (end.zip(duration)).and_then(|(end, duration)| end.checked_sub(duration).ok());
    Period {
        from: start.unwrap_or(Timestamp::MIN),
        to: end.unwrap_or(Timestamp::MAX),
    }
}

fn name(job: &Slurm, with_step: bool) -> String {
    let slurm = Slurm {
        step: job.step.clone().filter(|_| with_step),
        ..job.clone()
    };
    let workload = Workload {
        slurm: Some(slurm),
        ..Workload::default()
    };
    workload_name(&workload).unwrap_or_default()
}

impl Job {
    fn peak(&self) -> Option<u64> {
        self.highest.as_ref()?.0.peak_bytes
    }

    fn peak_in_words(&self) -> Option<String> {
        let (summary, node) = self.highest.as_ref()?;
        let slurm = summary.workload.as_ref()?.slurm.as_ref()?;
        let request = slurm.memory_request_bytes.filter(|_| slurm.step.is_none());
        let room = (request.map(|bytes| format!(", of the {} that it asked for", Size(bytes))))
            .or((summary.scope.limit_bytes).map(|bytes| format!(", of its {} limit", Size(bytes))));
        let parts = [
            Some(match summary.peak_bytes {
                Some(peak) => format!("{} peaked at {} on {node}", self.name, Size(peak)),
                None => format!("{} has no exact peak on {node}", self.name),
            }),
            (self.ended_on.len() > 1)
                .then(|| format!(" (the highest of {} nodes)", self.ended_on.len())),
            room.filter(|_| summary.peak_bytes.is_some()),
            (summary.peak_working_set_bytes.zip(summary.peak_cache_bytes)).map(|(rest, cache)| {
                let (rest, cache) = (Size(rest), Size(cache));
                format!(". It had up to {cache} of page cache, and up to {rest} without it")
            }),
        ];
        Some(parts.into_iter().flatten().collect::<String>() + ".")
    }

    fn steps_in_words(&self) -> Option<String> {
        let mut steps: Vec<_> = self.step_peaks.iter().collect();
        steps.sort_by_key(|(_, peak)| std::cmp::Reverse(*peak));
        let steps = steps
            .iter()
            .map(|(step, peak)| format!("{} in step {step}", Size(**peak)));
        Some(format!("Peaks: {}.", some_of(steps)?))
    }

    fn unfinished(&self) -> Option<String> {
        let nodes = some_of(self.seen_on.difference(&self.ended_on).cloned())?;
        Some(format!(
            "{} has no end on record on {nodes}: it is still there, or the node or its agent went down.",
            self.name
        ))
    }
}

fn some_of(mut items: impl Iterator<Item = String>) -> Option<String> {
    let mut named: Vec<_> = items.by_ref().take(NAMED).collect();
    if let more @ 1.. = items.count() {
        named.push(format!("and {more} more"));
    }
    (!named.is_empty()).then(|| named.join(", "))
}

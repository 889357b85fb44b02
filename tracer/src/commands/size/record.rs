//! All that a history says of one workload, in well under 1 KiB.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::latest_jobs::LatestJobs;
use super::timeline::{Trend, Watched};
use crate::event::{Advice, Manifest, Summary, Usage, Workload};

const DAY: i64 = 86_400;
/// The lists in a record at their longest, its place in the table, and the allocator's share.
const OVERHEAD_BYTES: usize = 280;

/// Times are in seconds since 1970, and 0 where an event has none.
#[derive(Default)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent facts")]
pub struct Record {
    /// A `Description` as JSON, which takes a fraction of the room.
    description: Box<str>,
    described_at: i64,
    has_manifest: bool,
    /// Some event of it has passed the filters.
    pub is_selected: bool,
    last_seen: i64,
    pub limit: Option<u64>,
    pub request: Option<u64>,
    pub peak: Option<u64>,
    /// Some run has had no high-water mark, so a spike may be missing from `peak`.
    pub is_only_sampled: bool,
    pub watched: Watched,
    /// A Slurm job has both `usage` events and summaries, which must not be added up.
    of_usage: Runs,
    of_summaries: Runs,
    latest_jobs: LatestJobs,
    trend: Trend,
    last_growth: Option<i64>,
    pub has_stalled: bool,
    /// A process of it failed for memory that it did not get, and that its peak therefore lacks.
    pub was_refused: bool,
    pub kills: u64,
    /// The kill at the highest limit of its own.
    pub worst_kill: Option<Box<OwnKill>>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Description {
    pub workload: Workload,
    pub manifest: Option<Manifest>,
}

impl Description {
    /// Without the details of one run, which are long and say nothing of the others.
    pub fn new(mut workload: Workload, manifest: Option<Manifest>) -> Self {
        workload.ray = None;
        if let Some(pod) = workload.kubernetes.as_mut().filter(|pod| pod.pod.is_some()) {
            (pod.pod_uid, pod.qos_class, pod.restart_count) = (String::new(), None, None);
            workload.container = None;
        }
        if let Some(job) = &mut workload.slurm {
            (job.step, job.task, job.rank) = (None, None, None);
        }
        Self { workload, manifest }
    }
}

#[derive(Default)]
struct Runs {
    whole: u64,
    failed: u64,
    /// Summed over runs, also over those at the same time.
    total_ms: u64,
}

pub struct OwnKill {
    pub limit: u64,
    /// What its diagnosis said about the limit.
    pub advice: Option<Advice>,
}

impl Record {
    pub fn bytes(&self) -> usize {
        let advice = (self.worst_kill.as_ref()).and_then(|kill| kill.advice.as_ref());
        let of_advice = advice.map_or(0, |advice| {
            let texts = advice
                .command
                .iter()
                .chain(&advice.fragment)
                .chain([&advice.text]);
            size_of::<OwnKill>() + texts.map(String::len).sum::<usize>()
        });
        size_of::<Self>() + OVERHEAD_BYTES + self.description.len() + of_advice
    }

    /// The latest event says what it is called and what it asks for.
    pub fn describe(&mut self, time: i64, description: &Description, limit: Option<u64>) {
        self.last_seen = self.last_seen.max(time);
        if time < self.described_at {
            return;
        }
        let Workload {
            kubernetes, slurm, ..
        } = &description.workload;
        let pod = kubernetes.as_ref().filter(|_| slurm.is_none());
        self.described_at = time;
        self.limit = limit.or(pod.and_then(|pod| pod.memory_limit_bytes));
        self.request = (slurm.as_ref().and_then(|job| job.memory_request_bytes))
            .or(pod.and_then(|pod| pod.memory_request_bytes));
        if description.manifest.is_some() || !self.has_manifest {
            self.has_manifest = description.manifest.is_some();
            self.description = serde_json::to_string(description)
                .unwrap_or_default()
                .as_str()
                .into();
        }
    }

    /// Puts records that are otherwise equal in the same order on every run.
    pub fn sort_key(&self) -> &str {
        &self.description
    }

    pub fn description(&self) -> Description {
        serde_json::from_str(&self.description).unwrap_or_default()
    }

    pub fn add_usage(&mut self, time: Option<Timestamp>, usage: &Usage) {
        let seconds = time.map_or(0, Timestamp::as_second);
        let swap = usage.scope.swap_usage_bytes.unwrap_or(0);
        let peak = usage.peak_working_set_bytes.max(usage.working_set_bytes);
        self.peak = self.peak.max(peak.map(|peak| peak.saturating_add(swap)));
        self.is_only_sampled |= usage.peak_bytes.is_none();
        if let Some(runs @ 1..) = usage.failed_runs {
            self.of_usage.fail(runs);
        } else {
            self.add_time(time, usage.observed_ms);
            self.of_usage.add(usage.whole_runs, usage.observed_ms);
        }
        if let Some(working_set) = usage.working_set_bytes {
            self.trend.add(seconds, working_set);
        }
        if usage.growing == Some(true) || usage.time_to_limit_ms.is_some() {
            self.note_growth(seconds);
        }
    }

    pub fn add_summary(&mut self, time: Option<Timestamp>, summary: &Summary) {
        let peak = peak_of(summary);
        self.peak = self.peak.max(peak);
        self.is_only_sampled |= summary.peak_bytes.is_none();
        if summary.failed == Some(true) {
            self.of_summaries.fail(1);
        } else {
            self.add_time(time, summary.duration_ms);
            // Only a job that was seen to start has a duration.
            let whole = summary.duration_ms.and(peak).map(|_| 1);
            self.of_summaries.add(whole, summary.duration_ms);
        }
        // The kills have events of their own, unless those were lost.
        self.kills = self.kills.max(summary.kills.unwrap_or(0).min(1));
    }

    /// For the end of a Slurm job on one of its nodes.
    pub fn note_end(&mut self, workload: &Workload, has_failed: bool) {
        if let Some(id) = workload.slurm.as_ref().and_then(|job| job.job_id) {
            self.latest_jobs.add(id, has_failed);
        }
    }

    fn add_time(&mut self, end: Option<Timestamp>, length_ms: Option<u64>) {
        if let Some((end, length_ms)) = end.zip(length_ms) {
            self.watched.add(end.as_millisecond(), length_ms);
        }
    }

    pub fn note_growth(&mut self, time: i64) {
        self.last_growth = self.last_growth.max(Some(time));
    }

    pub fn is_growing(&self) -> bool {
        self.last_growth
            .is_some_and(|time| time + DAY >= self.last_seen)
            || self.trend.is_rising()
    }

    pub fn whole_runs(&self) -> u64 {
        if self.latest_jobs.have_all_failed() {
            return 0;
        }
        self.of_usage.whole.max(self.of_summaries.whole)
    }

    pub fn failed_runs(&self) -> u64 {
        self.of_usage.failed.max(self.of_summaries.failed)
    }

    /// How many runs of it there are at a time, on average, while there are any.
    pub fn replicas(&self) -> u64 {
        let (total, watched) = (
            self.of_usage.total_ms.max(self.of_summaries.total_ms),
            self.watched.ms(),
        );
        total
            .saturating_add(watched / 2)
            .checked_div(watched)
            .unwrap_or(1)
            .max(1)
    }

    pub fn last_seen(&self) -> Option<Timestamp> {
        Timestamp::from_second(self.last_seen)
            .ok()
            .filter(|_| self.last_seen > 0)
    }
}

impl Runs {
    /// Their time is left out, or a crash loop would add up to a day.
    fn fail(&mut self, runs: u64) {
        self.failed = self.failed.saturating_add(runs);
    }

    fn add(&mut self, whole: Option<u64>, ms: Option<u64>) {
        self.whole = self.whole.saturating_add(whole.unwrap_or(0));
        self.total_ms = self.total_ms.saturating_add(ms.unwrap_or(0));
    }
}

/// The highest sample, or more where the kernel's mark is more than page cache accounts for.
pub fn peak_of(summary: &Summary) -> Option<u64> {
    let cache = summary.peak_cache_bytes.unwrap_or(0);
    let by_mark = summary.peak_bytes.map(|mark| mark.saturating_sub(cache));
    summary.peak_working_set_bytes.max(by_mark)
}

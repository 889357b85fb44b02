//! All that a history says of one workload, in about 1 KiB.

use jiff::Timestamp;

use super::aliases::Naming;
use super::description::{Description, write_description};
use super::evidence::{DAY_MS, ENOUGH_RUNS, SizeEvidence};
use super::gaps::Nodes;
use super::heaps::Heaps;
use super::limits::{PastLimits, Sighting};
use super::timeline::{SizeTrend, Watched};
use super::troubles::{Trouble, Troubles};
use crate::event::{Advice, Ending, Manifest, Summary, Usage, Workload};

const DAY: i64 = 86_400;
/// The lists in a record at their longest, its place in the table, and the allocator's share.
const OVERHEAD_BYTES: usize = 400;

/// Times are in seconds since 1970, and 0 where an event has none.
#[derive(Default)]
pub struct Record {
    description: Box<[u8]>,
    described_at: i64,
    has_manifest: bool,
    /// Some event of it has passed the filters.
    pub is_selected: bool,
    pub naming: Naming,
    pub nodes: Nodes,
    pub first_seen: Option<i64>,
    last_seen: i64,
    pub limit: Option<u64>,
    pub request: Option<u64>,
    limits: PastLimits,
    pub peak: Option<u64>,
    pub cache_in_use: Option<u64>,
    /// Set if it has a runtime that sizes its heap from the limit.
    pub heaps: Option<Box<Heaps>>,
    /// Some run has had no high-water mark, so a spike may be missing from `peak`.
    pub is_only_sampled: bool,
    pub watched: Watched,
    /// A Slurm job has both `usage` events and summaries, which must not be added up.
    of_usage: Runs,
    of_summaries: Runs,
    pub evidence: SizeEvidence,
    trend: SizeTrend,
    last_growth: Option<i64>,
    pub troubles: Troubles,
    /// When it was last killed, failed, or came close to its limit.
    last_close_call: i64,
    pub kills: u64,
    /// The kill at the highest limit of its own.
    pub worst_kill: Option<Box<OwnKill>>,
}

#[derive(Default)]
struct Runs {
    whole: u64,
    failed: u64,
    /// Summed over runs, also over those at the same time.
    total_ms: u64,
    /// When the latest ones that ended well began, earliest first.
    latest_starts: [i64; ENOUGH_RUNS],
}

#[derive(Clone)]
pub struct OwnKill {
    pub limit: u64,
    /// What its diagnosis said about the limit.
    pub advice: Option<Advice>,
}

impl Record {
    pub fn bytes(&self) -> usize {
        let of_kill = (self.worst_kill.as_ref()).and_then(|kill| kill.advice.as_ref());
        let of_heap = self
            .heaps
            .iter()
            .flat_map(|it| &it.failure)
            .map(|it| &it.advice);
        let of_advice = of_heap.chain(of_kill).map(|advice| {
            let texts = advice
                .command
                .iter()
                .chain(&advice.fragment)
                .chain([&advice.text]);
            size_of::<OwnKill>() + texts.map(String::len).sum::<usize>()
        });
        size_of::<Self>()
            + OVERHEAD_BYTES
            + self.description.len()
            + of_advice.sum::<usize>()
            + self.heaps.as_deref().map_or(0, size_of_val)
    }

    /// The latest event says what it is called and what it asks for.
    pub fn describe(
        &mut self,
        time: i64,
        workload: &Workload,
        manifest: Option<&Manifest>,
        limit: Option<u64>,
    ) {
        self.last_seen = self.last_seen.max(time);
        self.note_seen(time);
        if time < self.described_at {
            return;
        }
        let pod = (workload.kubernetes.as_ref()).filter(|_| workload.slurm.is_none());
        self.described_at = time;
        self.limit = limit.or(pod.and_then(|pod| pod.memory_limit_bytes));
        self.request = request_of(workload);
        if manifest.is_some() || !self.has_manifest {
            self.has_manifest = manifest.is_some();
            self.description = write_description(workload, manifest);
        }
    }

    /// Call it after the last event.
    pub fn settle_limit(&mut self) {
        if let Some(raised) = self.limits.raised(self.limit) {
            (self.limit, self.request) = (raised.limit, raised.request);
        }
    }

    /// Puts records that are otherwise equal in the same order on every run.
    pub fn sort_key(&self) -> &[u8] {
        &self.description
    }

    pub fn description(&self) -> Description {
        serde_json::from_slice(&self.description).unwrap_or_default()
    }

    /// `workload` is the event's own.
    pub fn add_usage(&mut self, time: Option<Timestamp>, usage: &Usage, workload: &Workload) {
        let seconds = time.map_or(0, Timestamp::as_second);
        let swap = usage.scope.swap_usage_bytes.unwrap_or(0);
        let peak = usage.peak_working_set_bytes.max(usage.working_set_bytes);
        self.add_peak(
            seconds,
            peak.map(|peak| peak.saturating_add(swap)),
            usage.scope.limit_bytes,
        );
        self.cache_in_use = self.cache_in_use.max(usage.peak_cache_in_use_bytes);
        if let Some(runtime) = usage.runtimes.iter().flatten().next() {
            self.heaps.get_or_insert_default().add_usage(usage, runtime);
        }
        self.is_only_sampled |= usage.peak_bytes.is_none();
        let span = self.span(time, usage.observed_ms, usage.period_ms);
        let ended_since = span.filter(|_| usage.ending.is_some());
        self.limits.add(Sighting {
            time: seconds,
            since: ended_since.map_or(seconds, |(start, _)| start / 1000),
            limit: usage.scope.limit_bytes,
            request: request_of(workload),
        });
        if let Some(runs @ 1..) = usage.failed_runs {
            self.of_usage.fail(runs);
            self.note_close_call(seconds);
        } else {
            self.of_usage.add(usage.whole_runs, span, &mut self.watched);
            match usage.ending {
                Some(Ending::Completed) => self.of_usage.note_good(usage.whole_runs, span),
                None | Some(Ending::Stopped) => {}
                Some(_) => self.troubles.add(Trouble::UnknownEnding),
            }
            let job_id = workload.slurm.as_ref().and_then(|job| job.job_id);
            self.evidence.add(span, usage, job_id);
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
        self.add_peak(
            time.map_or(0, Timestamp::as_second),
            peak,
            summary.scope.limit_bytes,
        );
        self.is_only_sampled |= summary.peak_bytes.is_none();
        // Only a job that was seen to start has a duration.
        let span = self.span(time, summary.duration_ms, None);
        if summary.failed == Some(true) {
            self.of_summaries.fail(1);
            self.note_close_call(time.map_or(0, Timestamp::as_second));
        } else {
            let whole = span.and(peak).map(|_| 1);
            self.of_summaries.add(whole, span, &mut self.watched);
            self.of_summaries.note_good(whole, span);
        }
        // The kills have events of their own, unless those were lost.
        self.kills = self.kills.max(summary.kills.unwrap_or(0).min(1));
    }

    /// `limit` is the one that it had then.
    pub fn add_peak(&mut self, time: i64, peak: Option<u64>, limit: Option<u64>) {
        self.peak = self.peak.max(peak);
        if peak
            .zip(limit)
            .is_some_and(|(peak, limit)| is_close(peak, limit))
        {
            self.note_close_call(time);
        }
    }

    pub fn add_kills(&mut self, time: i64, count: u64, own: Option<OwnKill>) {
        self.kills = self.kills.saturating_add(count);
        self.note_close_call(time);
        if let Some(own) = own
            .filter(|own| (self.worst_kill.as_ref()).is_none_or(|worst| worst.limit <= own.limit))
        {
            self.worst_kill = Some(Box::new(own));
        }
    }

    /// Takes in the record that has the same workload under fewer names. Unless that has the same
    /// limit, it may be of another container in the pod, and only its trouble counts.
    pub fn absorb(&mut self, vague: &Self) {
        let has_same_limit = vague.limit == self.limit;
        let own = vague
            .worst_kill
            .as_deref()
            .filter(|_| has_same_limit)
            .cloned();
        self.add_kills(vague.last_close_call, vague.kills, own);
        if has_same_limit {
            self.peak = self.peak.max(vague.peak);
            self.cache_in_use = self.cache_in_use.max(vague.cache_in_use);
        }
        if let Some(heaps) = &vague.heaps {
            self.heaps.get_or_insert_default().absorb(heaps);
        }
        self.of_usage.fail(vague.failed_runs());
        self.last_growth = self.last_growth.max(vague.last_growth);
        self.troubles.add_all(vague.troubles);
        self.is_selected |= vague.is_selected;
    }

    /// The start and the length in milliseconds of what an event at `end` covers.
    fn span(
        &mut self,
        end: Option<Timestamp>,
        length_ms: Option<u64>,
        period_ms: Option<u64>,
    ) -> Option<(i64, u64)> {
        let start = end?
            .as_millisecond()
            .saturating_sub_unsigned(period_ms.max(length_ms)?);
        self.note_seen(start / 1000);
        Some((start, length_ms?))
    }

    fn note_close_call(&mut self, time: i64) {
        self.last_close_call = self.last_close_call.max(time);
    }

    fn note_seen(&mut self, time: i64) {
        self.first_seen = Some(self.first_seen.map_or(time, |first| first.min(time)));
    }

    /// Whether anything says that its peak may not be its need.
    pub fn has_trouble(&self) -> bool {
        self.kills > 0 || self.failed_runs() > 0 || !self.troubles.is_empty() || self.is_growing()
    }

    /// Whether it was killed, and has since stayed clear of its limit.
    pub fn has_recovered(&self) -> bool {
        self.kills > 0 && self.has_run_well_since(self.last_close_call)
    }

    /// For a day, or for three runs.
    fn has_run_well_since(&self, time: i64) -> bool {
        let has_enough_runs = |runs: &Runs| runs.latest_starts[0] > time;
        self.watched.ms_after(time.saturating_mul(1000)) >= DAY_MS
            || has_enough_runs(&self.of_usage)
            || has_enough_runs(&self.of_summaries)
    }

    /// The advice on a heap that was full at the size that it still has.
    pub fn for_full_heap(&self) -> Option<&Advice> {
        let failure = self.heaps.as_ref()?.open_failure()?;
        (!self.has_run_well_since(failure.time)).then_some(&failure.advice)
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

    fn add(&mut self, whole: Option<u64>, span_ms: Option<(i64, u64)>, watched: &mut Watched) {
        self.whole = self.whole.saturating_add(whole.unwrap_or(0));
        let Some((start, length)) = span_ms else {
            return;
        };
        watched.add(start, length);
        self.total_ms = self.total_ms.saturating_add(length);
    }

    fn note_good(&mut self, whole: Option<u64>, span_ms: Option<(i64, u64)>) {
        let Some((whole, (start, _))) = whole.zip(span_ms) else {
            return;
        };
        for _ in 0..whole.min(ENOUGH_RUNS as u64) {
            self.latest_starts[0] = self.latest_starts[0].max(start / 1000);
            self.latest_starts.sort_unstable();
        }
    }
}

fn request_of(workload: &Workload) -> Option<u64> {
    match &workload.slurm {
        Some(job) => job.memory_request_bytes,
        None => workload.kubernetes.as_ref()?.memory_request_bytes,
    }
}

/// Whether a peak is within a tenth of a limit.
pub fn is_close(peak: u64, limit: u64) -> bool {
    peak.saturating_add(peak / 10) > limit
}

/// The highest sample, or more where the kernel's mark is more than page cache accounts for.
pub fn peak_of(summary: &Summary) -> Option<u64> {
    let cache = summary.peak_cache_bytes.unwrap_or(0);
    let by_mark = summary.peak_bytes.map(|mark| mark.saturating_sub(cache));
    summary.peak_working_set_bytes.max(by_mark)
}

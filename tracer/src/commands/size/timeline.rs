//! When a workload was watched, and how its working set moved. Both stay small however long the
//! history is.

use crate::format::MIB;

const MAX_SPANS: usize = 4;
const MAX_BUCKETS: usize = 8;
const SHORTEST_BUCKET: i64 = 3600;
/// A smaller rise is noise, whatever its share.
const SMALLEST_RISE: u64 = 8 * MIB;

/// The time during which at least one run was watched. Ten replicas don't make an hour ten hours.
#[derive(Default)]
pub struct Watched {
    /// In milliseconds, oldest first, and apart from each other.
    spans: Vec<(i64, i64)>,
    earlier: Option<Earlier>,
}

/// The spans before the latest few are kept only as their sum.
#[derive(Clone, Copy)]
struct Earlier {
    start: i64,
    end: i64,
    sum_ms: u64,
}

impl Watched {
    pub fn add(&mut self, start_ms: i64, length_ms: u64) {
        let known_until = self.earlier.map_or(i64::MIN, |earlier| earlier.end);
        let mut span = (
            start_ms.max(known_until),
            start_ms.saturating_add_unsigned(length_ms),
        );
        if span.0 >= span.1 {
            return;
        }
        self.spans.retain(|&(start, end)| {
            let is_apart = end < span.0 || span.1 < start;
            if !is_apart {
                span = (start.min(span.0), end.max(span.1));
            }
            is_apart
        });
        self.spans.reserve_exact(1);
        (self.spans).insert(self.spans.partition_point(|other| *other < span), span);
        if self.spans.len() > MAX_SPANS {
            let (start, end) = self.spans.remove(0);
            let earlier = self.earlier.get_or_insert(Earlier {
                start,
                end,
                sum_ms: 0,
            });
            (earlier.end, earlier.sum_ms) = (end, earlier.sum_ms + end.abs_diff(start));
        }
    }

    pub fn ms(&self) -> u64 {
        self.ms_after(i64::MIN)
    }

    /// Where that is not known exactly, the least that it can be.
    pub fn ms_after(&self, time_ms: i64) -> u64 {
        let lengths =
            (self.spans.iter()).map(|&(start, end)| end.max(time_ms).abs_diff(start.max(time_ms)));
        let earlier = self.earlier.map_or(0, |earlier| {
            (earlier.sum_ms).saturating_sub(time_ms.max(earlier.start).abs_diff(earlier.start))
        });
        earlier + lengths.sum::<u64>()
    }
}

/// The highest working set in each of a few equal stretches of time. It shows a leak that is too
/// slow for one agent to see, or that outlasts the agent's restarts.
#[derive(Default)]
pub struct SizeTrend {
    /// How often the stretches have been doubled.
    doublings: u8,
    /// The number of a stretch, and its highest working set in MiB. Oldest first.
    highs: Vec<(i32, u32)>,
}

impl SizeTrend {
    pub fn add(&mut self, time: i64, working_set: u64) {
        let bucket = i32::try_from((time / SHORTEST_BUCKET) >> self.doublings).unwrap_or(0);
        let mebibytes = u32::try_from(working_set / MIB).unwrap_or(u32::MAX);
        match self.highs.binary_search_by_key(&bucket, |high| high.0) {
            Ok(index) => self.highs[index].1 = self.highs[index].1.max(mebibytes),
            Err(index) => {
                self.highs.reserve_exact(1);
                self.highs.insert(index, (bucket, mebibytes));
            }
        }
        while self.highs.len() > MAX_BUCKETS {
            self.doublings += 1;
            self.highs.iter_mut().for_each(|high| high.0 >>= 1);
            self.highs.dedup_by(|later, earlier| {
                let is_same = later.0 == earlier.0;
                if is_same {
                    earlier.1 = earlier.1.max(later.1);
                }
                is_same
            });
        }
    }

    /// Whether the latest stretch is the highest, and a tenth above all of the first half.
    pub fn is_rising(&self) -> bool {
        let highest = |highs: &[(i32, u32)]| highs.iter().map(|high| u64::from(high.1)).max();
        let Some((&(_, last), before)) = self.highs.split_last() else {
            return false;
        };
        let (last, first_half) = (u64::from(last), &self.highs[..self.highs.len() / 2]);
        highest(before) < Some(last)
            && highest(first_half)
                .is_some_and(|early| last >= early + (early / 10).max(SMALLEST_RISE / MIB))
    }
}

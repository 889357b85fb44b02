//! The highest working set of a run, with the spikes that fell between samples.
//!
//! The kernel's high-water mark misses nothing, but counts page cache. So whenever it has risen,
//! the cache that was there at the time is taken off. Where that is unclear, too much is counted
//! rather than too little.

/// Usage within this share of a level is at that level.
const SLACK: u64 = 16;

#[derive(Debug, Clone, Copy, Default)]
pub struct PeakSample {
    pub usage: u64,
    pub working_set: u64,
    pub high_water_mark: Option<u64>,
}

impl PeakSample {
    fn cache(self) -> u64 {
        self.usage.saturating_sub(self.working_set)
    }

    fn is_at(self, level: u64) -> bool {
        self.usage >= level - level / SLACK
    }
}

#[derive(Debug, Clone, Default)]
pub struct Peak {
    /// `None` before the first sample of a cgroup whose past is unknown.
    pub last: Option<PeakSample>,
    pub working_set: u64,
}

impl Peak {
    /// The past of a cgroup that `is_new` is known to be empty.
    pub fn new(is_new: bool) -> Self {
        Self {
            last: is_new.then(PeakSample::default),
            working_set: 0,
        }
    }

    pub fn high_water_mark(&self) -> Option<u64> {
        self.last?.high_water_mark
    }

    pub fn add(&mut self, now: PeakSample, limit: Option<u64>) {
        let risen = (now.high_water_mark).filter(|&mark| Some(mark) > self.high_water_mark());
        let before = self.last.replace(now).unwrap_or(now);
        // In a cgroup that is full of cache the mark can't rise. A spike leaves a hole in the cache.
        let has_made_room =
            |&limit: &u64| before.is_at(limit) && now.cache() + limit / SLACK < before.cache();
        let spike = risen.max(limit.filter(has_made_room)).map(|top| {
            let cache = if now.is_at(top) {
                now.cache()
            } else {
                now.cache().min(before.cache())
            };
            top.saturating_sub(cache)
        });
        self.working_set = (self.working_set.max(now.working_set)).max(spike.unwrap_or(0));
    }

    /// Takes the mark that the probes read when the cgroup was removed.
    pub fn end(&mut self, high_water_mark: u64) {
        let cache = self.last.map_or(0, PeakSample::cache);
        let last = PeakSample {
            usage: cache,
            working_set: 0,
            high_water_mark: Some(high_water_mark),
        };
        self.add(last, None);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each sample is a working set, the cache and the mark, under a limit of 1000.
    fn peak(samples: &[[u64; 3]]) -> Peak {
        let mut peak = Peak::new(true);
        for &[working_set, cache, mark] in samples {
            let sample = PeakSample {
                usage: working_set + cache,
                working_set,
                high_water_mark: Some(mark),
            };
            peak.add(sample, Some(1000));
        }
        peak
    }

    #[test]
    fn page_cache_is_left_out() {
        let samples = [
            [50, 0, 50],
            [50, 600, 650],
            [50, 950, 1000],
            [50, 950, 1000],
        ];
        assert_eq!(peak(&samples).working_set, 50);
    }

    #[test]
    fn a_spike_between_samples_counts() {
        assert_eq!(peak(&[[50, 200, 250], [50, 200, 700]]).working_set, 500);
        assert_eq!(peak(&[[50, 0, 50], [50, 200, 500]]).working_set, 500);
    }

    #[test]
    fn so_does_one_in_a_cgroup_that_is_full_of_cache() {
        assert_eq!(peak(&[[50, 950, 1000], [50, 400, 1000]]).working_set, 600);
    }

    #[test]
    fn so_does_one_just_before_the_end() {
        let mut peak = peak(&[[50, 200, 250]]);
        peak.end(900);
        assert_eq!((peak.working_set, peak.high_water_mark()), (700, Some(900)));
    }
}
